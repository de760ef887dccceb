"""The `compare`, `curve` and `backtest` commands."""
