"""Reading files as people save them."""
