"""kdqn doctor: the mistakes that configuration can make, and their fixes."""
