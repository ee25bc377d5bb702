"""The engine. It sees token ids, never text; `calls`, `shape` and `prefixes` load without torch."""
