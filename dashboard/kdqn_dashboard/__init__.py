"""Pages for Horizon. They run in its Python, and need only what it has and the kdqn API."""
