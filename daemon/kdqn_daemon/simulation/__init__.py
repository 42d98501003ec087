"""Fleets, traces, replays, rival rules and their metrics."""
