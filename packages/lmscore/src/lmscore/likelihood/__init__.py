"""The candidate-likelihood protocol, on the six cases of its contract or on anyone's own."""
