"""From a user's file to rows, and from rows to two-class items."""
