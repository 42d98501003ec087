"""The HTTP API, and its client. It serves the actions that the commands call."""
