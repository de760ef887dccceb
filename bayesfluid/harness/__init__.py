"""Live runs through lm-eval and Inspect, and the files that other tools exchange."""
