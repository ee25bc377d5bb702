"""What is stored, by version. A released module never changes what it reads."""
