"""Tasks whose table holds the requests that lm-eval built: their keys, their entries and their calls."""
