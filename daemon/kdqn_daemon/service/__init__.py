"""The daemon's processes, sockets and periodic work."""
