"""Settings for an engine that a command starts on this machine. The user's own win."""

import os
from itertools import accumulate
from pathlib import Path

from fsspec.implementations.local import LocalFileSystem

from coec_spark.config import Config
from coec_spark.uris import scheme

SAIL = {
    "RUST_LOG": "error",
    "SAIL_PARQUET__COMPRESSION": "snappy",
    "SAIL_PARQUET__DICTIONARY_ENABLED": "false",  # sums rarely repeat
}
SMALL_BYTES = 4 << 20  # up to here, generating code and planning take longer than computing

_CGROUP, _LIMITS = Path("/sys/fs/cgroup"), ("memory.max", "memory/memory.limit_in_bytes")
_MEMORY_OPTIONS = (
    "-XX:+IgnoreUnrecognizedVMOptions",
    "-XX:+UseParallelGC",
    "-XX:+UseTransparentHugePages",
    "-XX:MetaspaceSize=512m",  # or loading Spark's classes sets off full collections
    "-XX:MaxTenuringThreshold=1",  # what outlives one collection is materialized, and stays
)


def local_mode(own_memory: bool, small: bool) -> dict[str, str]:
    cores = os.cpu_count() or 1
    java = list(_MEMORY_OPTIONS)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.ui.explainMode": "simple",
        "spark.sql.shuffle.partitions": str(2 * cores),
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",
        "spark.shuffle.compress": "false",
        "spark.shuffle.checksum.enabled": "false",
        "spark.shuffle.file.buffer": "256k",
        "spark.sql.codegen.useIdInClassName": "false",  # similar stages then share compiled code
        "spark.hadoop.parquet.block.size": str(16 << 20),
        "spark.hadoop.parquet.enable.dictionary": "false",
    }
    if small:
        settings |= {
            "spark.sql.shuffle.partitions": "2",
            "spark.sql.adaptive.enabled": "false",
            "spark.sql.codegen.wholeStage": "false",
        }
    if own_memory:
        megabytes = max(min(_memory() // 4 >> 20, 2048 * max(cores, 2)), 1024)
        java += [f"-Xms{megabytes // 2}m", f"-Xmn{megabytes // 5}m"]
        settings |= {
            "spark.driver.memory": f"{megabytes}m",
            # Hash tables outside the heap are never copied by the garbage collector.
            "spark.memory.offHeap.enabled": "true",
            "spark.memory.offHeap.size": f"{megabytes}m",
        }
    return settings | {"spark.driver.defaultJavaOptions": " ".join(java)}


def _memory() -> int:
    """The machine's bytes, or the container's: past those, the kernel kills the JVM."""
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = (file.read_text().strip() for name in _LIMITS for file in _CGROUP.glob(name))
    return min([machine, *(int(limit) for limit in limits if limit != "max")])


def is_small(config: Config, *others: str) -> bool:
    """Whether the sources, the stored state and the `others` are a few megabytes on this disk."""
    sources = config.sources.values()
    paths = [path for source in sources for path in source.path]
    paths += [*others, f"{config.output.path}/_state"]
    if any(source.table for source in sources) or any(map(scheme, paths)):
        return False
    disk = LocalFileSystem()
    sizes = (
        file["size"]
        for path in paths
        for root in disk.glob(path) or [path]
        for _, _, files in disk.walk(root, detail=True)
        for file in files.values()
    )
    return all(total <= SMALL_BYTES for total in accumulate(sizes))
