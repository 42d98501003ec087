"""Reads the cloud into a History."""
