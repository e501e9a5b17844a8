"""A column of a log."""

from dataclasses import dataclass

from coec_spark import sql

EXACT_BELOW = {"float": 2**24, "double": 2**53}  # larger whole numbers lose digits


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
    def may_be_number(self) -> bool:
        return self.is_text or self.is_number or self.type == "boolean"

    @property
    def is_whole(self) -> bool:
        return self.type == "boolean" or self.type.endswith("int")

    @property
    def is_time(self) -> bool:
        return self.type.startswith(("timestamp", "date"))

    @property
    def as_text(self) -> str:
        """As Spark writes it, but that the float 7.0 is the same id, or context, as the integer."""
        text = f"cast({self.sql} as string)"
        if self.type == "timestamp":  # Sail's cast ignores the session's zone
            fraction = f"regexp_extract({text}, '[.][0-9]+', 0)"
            return f"concat(from_unixtime(unix_seconds({self.sql})), {fraction})"
        if self.type not in EXACT_BELOW:
            return text
        size = f"abs(cast({self.sql} as double))"
        is_whole = f"{size} % 1 = 0 and {size} < {sql.real(EXACT_BELOW[self.type])}"
        return sql.case(
            [
                (is_whole, f"cast(cast({self.sql} as bigint) as string)"),
                (f"{size} = double('inf')", f"if({self.sql} < 0, '-Infinity', 'Infinity')"),
                (f"isnan({size}) or ({size} >= 1e-3 and {size} < 1e7)", text),
            ],
            _scientific(text, size),
        )


def _scientific(text: str, size: str) -> str:
    """Java's 1.0E-4, from a number in any notation: Sail writes 0.0001."""
    digits = f"regexp_replace({text}, '^-?[0.]*|[0.]*([eE].*)?$|[.]', '')"
    mantissa = f"regexp_replace(regexp_replace({digits}, '^(.)', '$1.'), '[.]$', '.0')"
    exponent = f"cast(round(log10({size}) - log10(try_cast({mantissa} as double))) as int)"
    return f"concat(if({text} like '-%', '-', ''), {mantissa}, 'E', cast({exponent} as string))"
