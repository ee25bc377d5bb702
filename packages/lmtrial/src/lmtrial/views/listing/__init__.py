"""The list of questions on the page: what it holds, and how that is packed."""
