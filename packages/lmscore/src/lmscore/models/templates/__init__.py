"""What is learnt from a chat template, and set in it. `chat.py` renders it."""
