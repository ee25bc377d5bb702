"""lm-eval's tasks: their definitions, their requests as a table, and their own scoring code.

lm-eval is imported only inside functions, so that a trial of its tasks is planned and verified without it.
"""
