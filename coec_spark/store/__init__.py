"""The only writer: snapshots, commits, state and catalog tables."""
