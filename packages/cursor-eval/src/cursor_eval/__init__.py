"""The operation-cursor diagnostic: strict JSON evaluation of a language model."""

from cursor_eval.api import freeze, merge, plan, report, run, verify, write_board

__all__ = ["freeze", "merge", "plan", "report", "run", "verify", "write_board"]
