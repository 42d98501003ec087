"""How much room a cloud has left, and why a server found none."""
