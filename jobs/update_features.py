"""spark-submit jobs/update_features.py CONFIG ...: `coec update` on a cluster."""

from coec_spark.cli.app import main

if __name__ == "__main__":
    main("update")
