"""spark-submit jobs/estimate_curve.py CONFIG ...: `coec curve` on a cluster."""

from coec_spark.cli.app import main

if __name__ == "__main__":
    main("curve")
