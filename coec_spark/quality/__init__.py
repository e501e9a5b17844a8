"""Finds broken days: `rows` and `actions` say what is watched, and `judge` compares the days."""
