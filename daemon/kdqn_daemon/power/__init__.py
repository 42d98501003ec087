"""Which hosts to put to sleep, and which to wake."""
