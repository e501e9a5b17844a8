"""The model and its estimators: NumPy and SciPy on bounded counts, with no Spark."""
