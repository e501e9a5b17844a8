"""Shops with known truth. Nothing here is shared with the estimators."""
