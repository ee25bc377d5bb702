"""The kinds of task, one file a kind."""
