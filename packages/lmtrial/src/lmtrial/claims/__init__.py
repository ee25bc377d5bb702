"""Claims: what each compares, its verdict and its power, and its standing in the history of the trial."""
