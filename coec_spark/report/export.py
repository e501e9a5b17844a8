"""The newest features, written for other systems. Rows stream, so memory does not grow."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb

from coec_spark.errors import ConfigError, suggest
from coec_spark.report import opensearch, redis
from coec_spark.report.published import FeatureTable, Published, quoted, run_sql, text

# The formats, each with the numbers of columns that its key may have, the usual one first.
_KEY_WIDTHS = {"opensearch-judgments": (2,), "opensearch-bulk": (1, 2)}
_FORMATS = ("csv", "jsonl", "redis", *_KEY_WIDTHS)
# Text that a spreadsheet would run gets a ' in front. So does text that starts with one, so that
# stripping one always restores the value.
_FORMULA = r"^(\s*[=+\-@]|[\t\r''])"


@dataclass(frozen=True, kw_only=True)
class Export:
    published: Published
    key: str | None
    action: str | None
    half_life: str | None
    by: Sequence[str]
    where: str | None
    index: str | None  # OpenSearch's, or the prefix of Redis's keys

    def write(self, form: str, to: Path) -> dict[Path, int]:
        """The rows written to each file."""
        if form not in _FORMATS:
            raise ConfigError(f"--format: there is no {form!r}; {suggest(form, _FORMATS)}")
        if self.by[1:] and form != "opensearch-bulk":
            raise ConfigError("--by: only opensearch-bulk takes several")
        if form in _KEY_WIDTHS:
            (table,) = self._tables([self._key_for(form)])
            return _write_parts(to, self._requests(form, table))
        tables = self._tables([self.key] if self.key else list(self.published.config.keys))
        if form == "redis":
            with _replacing(to) as partial, partial.open("wb") as file:
                return {to: redis.write_commands(file, tables, self.index or "coec")}
        if to.suffix and tables[1:]:
            keys = [table.key for table in tables]
            raise ConfigError(f"--key: one file holds one key of {keys}; or give --to a folder")
        is_file = bool(self.key or to.suffix)
        paths = [to if is_file else to / f"{table.key}.{form}" for table in tables]
        return {p: _write_rows(table, form, p) for p, table in zip(paths, tables, strict=True)}

    def _key_for(self, form: str) -> str:
        keys = self.published.config.keys
        fitting = [n for width in _KEY_WIDTHS[form] for n in keys if len(keys[n].columns) == width]
        if not fitting or (self.key in keys and self.key not in fitting):
            shape = "a document id, or " * (1 in _KEY_WIDTHS[form]) + "a query and a document id"
            raise ConfigError(f"--key: {form} needs a key whose columns are {shape}")
        return self.key or fitting[0]

    def _requests(self, form: str, table: FeatureTable) -> Iterable[opensearch.Part]:
        if form == "opensearch-judgments":
            return opensearch.judgments(table)
        features = [table.by, *(self._table(table.key, by).by for by in self.by[1:])]
        return opensearch.bulk(table, list(dict.fromkeys(features)), self.index)

    def _table(self, key: str, by: str | None) -> FeatureTable:
        return self.published.table(key, self.action, self.half_life, by)

    def _tables(self, keys: list[str]) -> list[FeatureTable]:
        """`where` applies to each table that has its columns, and must apply to one."""
        tables = [self._table(key, next(iter(self.by), None)) for key in keys]
        if not (where := self.where):
            return tables
        faults = []

        def filtered(rows: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
            try:
                return rows.filter(where)
            except duckdb.Error as error:
                faults.append(str(error).splitlines()[0])
                return rows

        tables = [replace(table, rows=filtered(table.rows)) for table in tables]
        if len(faults) == len(tables):
            raise ConfigError(f"--where: {faults[0]}")
        return [replace(t, fallbacks=[(n, filtered(f)) for n, f in t.fallbacks]) for t in tables]


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the path's place only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _write_rows(table: FeatureTable, form: str, path: Path) -> int:
    with _replacing(path) as partial:
        if form == "jsonl":
            run_sql(table.rows, f"copy rows to {text(str(partial))} (format json)")
        else:
            cells = (
                f"regexp_replace({quoted(name)}, '{_FORMULA}', '''\\1') as {quoted(name)}"
                if kind == "VARCHAR"
                else quoted(name)
                for name, kind in zip(table.rows.columns, map(str, table.rows.types), strict=True)
            )
            table.rows.project(", ".join(cells)).to_csv(str(partial), header=True)
    return table.rows.shape[0]


def _write_parts(to: Path, parts: Iterable[opensearch.Part]) -> dict[Path, int]:
    """To `x.json`, `x.part2.json` and so on. An earlier export's further parts are removed."""
    written = {}
    for number, (body, rows) in enumerate(parts, 1):
        path = to.with_stem(f"{to.stem}.part{number}") if number > 1 else to
        with _replacing(path) as partial:
            partial.write_text(body, encoding="utf-8")
        written[path] = rows
    part = rf"{re.escape(to.stem)}\.part\d+{re.escape(to.suffix)}"
    for path in set(to.parent.iterdir()) - set(written):
        if re.fullmatch(part, path.name):
            path.unlink()
    return written
