"""Pure functions that find an answer in a text. A rule with a permanent id depends on each, so none may change."""
