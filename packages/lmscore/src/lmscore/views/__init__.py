"""Results for people: the terminal and the page. Nothing here decides a number."""
