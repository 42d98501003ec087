"""The kdqn daemon and command line."""
