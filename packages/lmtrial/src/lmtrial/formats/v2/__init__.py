"""The second version of what a folder stores. Locks and records of runs are still those of the first."""
