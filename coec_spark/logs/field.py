"""A column of a log."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Field:
    """How the config spells it, the SQL that gets it, and its type."""

    label: str
    sql: str
    type: str

    @property
    def is_text(self) -> bool:
        return self.type.startswith(("string", "varchar", "char", "void"))

    @property
    def is_number(self) -> bool:
        return self.type.startswith(("decimal", "double", "float")) or self.type.endswith("int")

    @property
    def is_time(self) -> bool:
        return self.type.startswith(("timestamp", "date"))

    @property
    def as_text(self) -> str:
        return f"cast({self.sql} as string)"
