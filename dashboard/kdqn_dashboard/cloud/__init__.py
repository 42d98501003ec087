"""The hosts as tiles, and the servers of each."""
