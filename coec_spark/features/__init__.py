"""Counting and scoring: DataFrame in, DataFrame out."""
