"""A compiled copy of the replay, which makes training fast. Its way in is kernel.run."""
