"""Where a task's templates run: without access to the machine, and within a budget."""
