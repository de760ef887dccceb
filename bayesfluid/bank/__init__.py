"""The item bank: its file, its item curves, other tools' parameters, and a simulator."""
