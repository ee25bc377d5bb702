"""From stored rows to accuracies and verdicts. `run` and `verify` call the same functions."""
