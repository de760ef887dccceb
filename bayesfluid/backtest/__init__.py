"""Compare ways of shortening a benchmark on held-out models."""
