"""From the stored rows of one model on one task to their scores and figures."""
