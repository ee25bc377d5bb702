"""What `lmtrial export` writes, other than the figure."""
