"""`python -m coec_spark` is the `coec` command."""

from coec_spark.cli.app import main

main()
