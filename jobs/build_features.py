"""spark-submit jobs/build_features.py CONFIG ...: `coec features` on a cluster."""

from coec_spark.cli.app import main

if __name__ == "__main__":
    main("features")
