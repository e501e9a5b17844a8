"""The newest complete snapshot, opened with Spark."""

from collections.abc import Iterator
from datetime import date

import pyarrow.dataset
from pyspark.sql import DataFrame, SparkSession

from coec_spark import columns as c
from coec_spark.config import Config
from coec_spark.curve.model import Model
from coec_spark.errors import ConfigError, suggest
from coec_spark.pipeline.snapshot import Snapshot
from coec_spark.sql import escape_glob
from coec_spark.store import snapshots as s
from coec_spark.store.snapshots import Snapshots, snapshot


class Newest:
    """With `until`, the newest that is not later."""

    def __init__(self, spark: SparkSession, config: Config, until: date | None = None) -> None:
        self.spark, self.config, self.until = spark, config, until
        self.store = Snapshots(config.output.path, spark)

    def features(self, key: str) -> DataFrame:
        if key not in self.config.keys:
            raise ConfigError(f"there is no key {key!r}; {suggest(key, self.config.keys)}")
        return self._read(s.features(key), self.store.newest(s.features(key), self._as_of))

    def tables(self) -> Iterator[DataFrame]:
        """Each key's, whichever config published it. Nothing is read until they are taken."""
        for table in map(s.features, self.store.names("features")):
            dates = (
                d for d in reversed(self.store.dates(table)) if self.store.is_complete(table, d)
            )
            if newest := next(dates, None):
                yield self._read(table, newest)

    def model(self) -> Model:
        return self._model(s.CURVE, self.store.newest(s.CURVE, self.until))

    def snapshot(self) -> Snapshot:
        config, store, as_of = self.config, self.store, self._as_of
        folder = store.path(snapshot(s.DEFAULTS, as_of))
        defaults = pyarrow.dataset.dataset(folder, filesystem=store.files).to_table().to_pandas()
        features = {
            key: self._read(s.features(key), as_of)
            for key in config.keys
            if store.is_complete(s.features(key), as_of)
        }
        for key, section in config.keys.items():
            needed = {*section.columns, *c.features(config)}
            if key not in features or not needed <= set(features[key].columns):
                raise ConfigError(
                    f"the snapshot of {as_of} was built with another config; run again"
                )
        fallback = {
            name: self._read(s.fallback(name), as_of)
            for key in config.keys
            for name in config.fallbacks(key)
            if store.is_complete(s.fallback(name), as_of)
        }
        model = self._model(s.DEFAULTS, as_of)
        return Snapshot(
            as_of=as_of, features=features, fallback=fallback, defaults=defaults, model=model
        )

    @property
    def _as_of(self) -> date:
        """`defaults` is placed after the other tables of its date."""
        return self.store.newest(s.DEFAULTS, self.until)

    def _read(self, table: str, as_of: date) -> DataFrame:
        return self.spark.read.parquet(escape_glob(self.store.uri(snapshot(table, as_of))))

    def _model(self, table: str, as_of: date) -> Model:
        return Model.from_json(self.store.read_json(snapshot(table, as_of), s.MODEL_FILE))
