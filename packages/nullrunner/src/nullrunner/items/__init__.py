"""Two-class items, and how a table's rows become them."""
