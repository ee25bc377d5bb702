"""The rules that give each row its mark, one in each file. `catalog` lists them."""
