"""A location is a path on this machine, or a URI such as `s3a://bucket/x` or `dbfs:/x`."""

import re
from pathlib import Path

_ROOT = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+:(?://[^/]*|(?=/)))?")


def split(location: str) -> tuple[str, str]:
    """The scheme with any bucket or host, and the path. A plain path has an empty root."""
    root = _ROOT.findall(location)[0]
    return root, location[len(root) :]


def scheme(location: str) -> str:
    return split(location)[0].partition(":")[0].lower()


def absolute(location: str | Path) -> str:
    """A URI stays as it is."""
    return str(location) if scheme(str(location)) else str(Path(location).absolute())
