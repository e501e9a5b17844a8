"""An archive of Spark's classes, ready parsed, which starts a local JVM seconds sooner."""

import hashlib
import os
import subprocess
from contextlib import suppress
from pathlib import Path

from py4j.protocol import Py4JError
from pyspark import SparkContext
from pyspark.find_spark_home import _find_spark_home

_RECORD = "-XX:+RecordDynamicDumpInfo"
_JAVA = b'version "17.'  # 21 rejects the archive of Spark's class path
_KEPT = 3  # archives, as each pair of Java and Spark has its own


class ClassArchive:
    """A cache: whatever fails here, the command goes on without it."""

    def __init__(self, java: Path) -> None:
        self.java = java.resolve()
        self.wanted: Path | None = None

    def options(self, may_record: bool) -> list[str]:
        """Saving takes seconds, so it waits for a sign that the cache outlives a command."""
        with suppress(OSError, RuntimeError):  # the latter, for a user with no home
            file = self._file()
            for saved in file.parent.glob(f"{file.name}-*.jsa"):
                if saved == _sized(file, saved):
                    return [f'"-XX:SharedArchiveFile={saved.as_posix()}"']
                saved.unlink()
            lasting = os.access(file.parent, os.W_OK)
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if may_record and lasting:
                probe = subprocess.run([self.java, _RECORD, "-version"], capture_output=True)
                self.wanted = file if _JAVA in probe.stderr and not probe.returncode else None
        return [_RECORD] if self.wanted else []

    def save(self) -> None:
        if not self.wanted:
            return
        partial = self.wanted.with_suffix(f".{os.getpid()}")
        with suppress(OSError, Py4JError):
            _dump(partial)
            partial.rename(_sized(self.wanted, partial))
            for old in sorted(self.wanted.parent.iterdir(), key=os.path.getmtime)[:-_KEPT]:
                old.unlink()

    def _file(self) -> Path:
        parts = (self.java, Path(_find_spark_home(), "jars"))
        versions = str([(str(part), part.stat().st_mtime) for part in parts])
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "coec-spark")
        return cache / hashlib.sha256(versions.encode()).hexdigest()[:16]


def _sized(file: Path, content: Path) -> Path:
    """The name says how long the archive should be, as one that is cut short crashes the JVM."""
    return file.with_name(f"{file.name}-{content.stat().st_size}.jsa")


def _dump(file: Path) -> None:
    """`jcmd VM.cds dynamic_dump`, which a JRE has no command for."""
    gateway = SparkContext._gateway
    assert gateway
    java, javax = gateway.jvm.java, gateway.jvm.javax
    if any(map(os.path.isdir, java.lang.System.getProperty("java.class.path").split(os.pathsep))):
        raise OSError("a folder on the class path would end the JVM")

    def array(kind: object, *values: object) -> object:
        made = gateway.new_array(kind, len(values))
        for index, value in enumerate(values):
            made[index] = value
        return made

    # The server's own class is not exported, so the call goes through its interface.
    methods = java.lang.Class.forName("javax.management.MBeanServer").getMethods()
    invoke = next(method for method in methods if method.getName() == "invoke")
    call = (
        javax.management.ObjectName("com.sun.management:type=DiagnosticCommand"),
        "vmCds",
        array(java.lang.Object, array(java.lang.String, "dynamic_dump", f'"{file}"')),
        array(java.lang.String, "[Ljava.lang.String;"),
    )
    server = java.lang.management.ManagementFactory.getPlatformMBeanServer()
    invoke.invoke(server, array(java.lang.Object, *call))
