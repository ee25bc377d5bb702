"""A test or a run: its steps, its folder, its study and its verification."""
