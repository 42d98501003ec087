"""The part of nova-kdqn that runs inside Nova."""
