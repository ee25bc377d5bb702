"""The choice of each token, greedy or sampled, and the row that takes it."""
