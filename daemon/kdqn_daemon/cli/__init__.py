"""The kdqn command: a thin file for each command."""
