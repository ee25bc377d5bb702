"""A whole run: its tests, its folder, what it publishes, and its verification."""
