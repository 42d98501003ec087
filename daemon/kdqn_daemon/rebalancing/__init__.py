"""Which running servers to move, and where. Nothing here calls a cloud or a database."""
