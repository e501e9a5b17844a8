"""The jobs, as orders of stages: run, update, training set and evaluation."""
