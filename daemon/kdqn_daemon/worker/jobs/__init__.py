"""What the worker does, a file for each job. worker/schedule.py says when each runs."""
