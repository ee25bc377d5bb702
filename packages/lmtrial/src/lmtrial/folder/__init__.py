"""A trial's folder: what lies where, and the order in which it was written."""
