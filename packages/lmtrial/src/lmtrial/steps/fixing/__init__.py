"""The commands that fix something in a trial's history: a plan, a time or a set of labels."""
