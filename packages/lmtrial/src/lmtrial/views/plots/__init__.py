"""Where the marks of each plot stand. The templates draw them."""
