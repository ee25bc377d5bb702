"""The working types. They have no version, and nothing here reads or writes a file."""
