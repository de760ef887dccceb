"""Make banks, and grow them on one scale."""
