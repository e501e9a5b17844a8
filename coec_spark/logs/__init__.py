"""The only reader of logs: from files and tables to clean facts."""
