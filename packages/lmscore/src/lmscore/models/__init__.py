"""A model before its weights load: its files, their hashes, its tokenizer and chat template."""
