"""The command line of both model packages. Nothing here decides a number."""
