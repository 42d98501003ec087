"""Which host: clusters, features, the predictor, goals and ranking. No I/O but model files."""
