"""Losses, lift and diversity on a bounded sample of held-out rows: NumPy, with no Spark."""
