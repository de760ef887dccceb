"""Measure one model against a bank: its posterior, the choice of items, stopping, and the result."""
