"""What was fixed beforehand: the lock, its gates and its deviations."""
