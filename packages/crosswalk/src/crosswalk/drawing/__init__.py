"""Results for people: the terminal, the figure and the page. Nothing here decides a number."""
