"""The published descriptions of what is stored. Each format is read by the module of its name."""
