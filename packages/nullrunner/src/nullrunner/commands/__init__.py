"""The flags of the command line. Nothing here decides a number."""
