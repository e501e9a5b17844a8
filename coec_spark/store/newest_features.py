"""The feature tables that an output now serves, whichever config published them."""

from collections.abc import Iterator

from pyspark.sql import DataFrame

from coec_spark.sql import escape_glob
from coec_spark.store import snapshots as s
from coec_spark.store.publisher import Publisher


def newest_features(publisher: Publisher) -> Iterator[DataFrame]:
    """One for each key. Nothing is listed or read until they are taken."""
    store, spark = publisher.store, publisher.storage.spark
    for table in map(s.features, store.names("features")):
        folders = (s.snapshot(table, as_of) for as_of in reversed(store.dates(table)))
        if newest := next((each for each in folders if store.exists(each, s.SUCCESS)), None):
            yield spark.read.parquet(escape_glob(store.uri(newest)))
