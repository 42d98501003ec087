"""Plans to approve, and the progress of maintenance."""
