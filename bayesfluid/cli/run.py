"""The commands that drive other tools: `run`."""
