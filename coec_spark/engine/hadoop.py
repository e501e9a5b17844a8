"""Spark's own file client for fsspec. It has the user's keys, roles, endpoints and encryption."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from fsspec.spec import AbstractBufferedFile, AbstractFileSystem
from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from coec_spark.uris import split

_ERRORS = {
    "FileNotFoundException": FileNotFoundError,
    "FileAlreadyExistsException|AlreadyBeingCreatedException": FileExistsError,
    "AccessDeniedException|AccessControlException": PermissionError,
}


@contextmanager
def _as_os_errors() -> Iterator[None]:
    try:
        yield
    except Py4JJavaError as error:
        message = str(error.java_exception.toString()).splitlines()[0]
        kinds = (kind for names, kind in _ERRORS.items() if re.search(names, message))
        raise next(kinds, OSError)(message) from None


def has_client(spark: SparkSession, scheme: str) -> bool:
    """Whether the driver has the jars for a scheme."""
    session: Any = spark
    try:
        session._jvm.org.apache.hadoop.fs.FileSystem.getFileSystemClass(scheme, _settings(spark))
    except Py4JJavaError:
        return False
    return True


def _settings(spark: Any) -> Any:
    """Those that Spark reads with: core-site.xml, `spark.hadoop.*` and the session's own."""
    return spark._jsparkSession.sessionState().newHadoopConf()


class HadoopFiles(AbstractFileSystem):  # type: ignore[misc]
    """One bucket, container or cluster. Paths are absolute within it."""

    root_marker, cachable = "/", False

    def __init__(self, location: str, spark: SparkSession) -> None:
        super().__init__()
        session: Any = spark
        self.java, self._settings = session._jvm, _settings(spark)
        self.java_path = self.java.org.apache.hadoop.fs.Path
        with _as_os_errors():
            self.client = self.java_path(f"{split(location)[0]}/").getFileSystem(self._settings)

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return "/" + split(path)[1].strip("/")

    @_as_os_errors()
    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return _described(self.client.getFileStatus(self.java_path(path)))

    def exists(self, path: str, **_: Any) -> bool:
        """fsspec's own takes any failure of the store for a missing file."""
        try:
            return bool(self.info(path))
        except FileNotFoundError:
            return False

    @_as_os_errors()
    def ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        entries = list(map(_described, self.client.listStatus(self.java_path(path))))
        return entries if detail else [entry["name"] for entry in entries]

    @_as_os_errors()
    def makedirs(self, path: str, exist_ok: bool = True) -> None:
        self.client.mkdirs(self.java_path(path))

    @_as_os_errors()
    def mv(self, path: str, target: str) -> None:
        """A rename replaces nothing, and deleting the target first could lose the only copy."""
        client, old, new = self.client, self.java_path(path), self.java_path(target)
        if client.exists(new) or not client.rename(old, new):
            copy = self.java.org.apache.hadoop.fs.FileUtil.copy
            copy(client, old, client, new, True, True, self._settings)

    @_as_os_errors()
    def rm(self, path: str, recursive: bool = False) -> None:
        self.client.delete(self.java_path(path), recursive)

    def _open(self, path: str, mode: str, **options: Any) -> "_File":
        return _File(self, path, mode, **options)


def _described(status: Any) -> dict[str, Any]:
    return {
        "name": status.getPath().toUri().getPath(),
        "type": "directory" if status.isDirectory() else "file",
        "size": status.getLen(),
        "mtime": status.getModificationTime(),
    }


class _File(AbstractBufferedFile):  # type: ignore[misc]
    @_as_os_errors()
    def _fetch_range(self, start: int, end: int) -> bytes:
        java, length = self.fs.java, min(end, self.size) - start
        with closing(self.fs.client.open(self.fs.java_path(self.path))) as stream:
            stream.seek(start)
            return bytes(java.org.apache.commons.io.IOUtils.toByteArray(stream, length))

    @_as_os_errors()
    def _initiate_upload(self) -> None:
        self._stream = self.fs.client.create(self.fs.java_path(self.path), self.mode != "xb")

    @_as_os_errors()
    def _upload_chunk(self, final: bool = False) -> None:
        self._stream.write(self.buffer.getvalue())
        if final:
            self._stream.close()
