"""spark-submit jobs/build_training_set.py CONFIG ...: `coec training-set` on a cluster."""

from coec_spark.cli.app import main

if __name__ == "__main__":
    main("training-set")
