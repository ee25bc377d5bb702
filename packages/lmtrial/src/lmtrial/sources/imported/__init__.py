"""Answers that another tool made: their files, the rows in them, and the question that each row answers."""
