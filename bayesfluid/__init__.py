"""Measure language models with Bayesian item response theory."""
