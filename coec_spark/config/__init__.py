"""The settings: their shape (`sections`), their agreement (`checks`) and the whole (`Config`)."""

from coec_spark.config.whole import Config

__all__ = ["Config"]
