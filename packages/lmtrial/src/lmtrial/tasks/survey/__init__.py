"""What the names of a benchmark's files and columns say of it."""
