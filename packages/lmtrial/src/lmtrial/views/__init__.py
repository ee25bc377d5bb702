"""Results for people: the terminal, the page and the exports. Nothing here decides a number."""
