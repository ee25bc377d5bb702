"""The first version of what a folder stores. It is released, so these types and digests never change."""
