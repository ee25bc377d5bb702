"""When two questions are the same one, though they are saved, worded or ordered in another way."""
