"""The kinds of task, one in each file: what a model is asked, and what it gives back. `catalog` lists them."""
