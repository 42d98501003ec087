"""Training the predictor, and deciding whether a candidate is better."""
