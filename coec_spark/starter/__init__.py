"""`coec init`: a config that is guessed from logs. Names propose, and values decide."""
