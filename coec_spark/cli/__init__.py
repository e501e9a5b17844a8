"""Arguments, the session, progress and exit codes: the only code that prints."""
