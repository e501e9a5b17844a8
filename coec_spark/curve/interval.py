"""The 90% interval of a gamma distribution, in SQL that Spark and DuckDB both run."""

from coec_spark import sql

Z = 1.6448536269514722  # standard deviations on each side of a 90% interval


def low(mean: str, shape: str) -> str:
    return f"{mean} * power(greatest({_cube_root('-', shape)}, 0e0), 3)"


def high(mean: str, shape: str) -> str:
    return f"{mean} * power(greatest({_cube_root('+', shape)}, 1e0), 3)"


def widened(shape: str, variance: str) -> str:
    """The shape after an independent error, whose variance is relative to the squared mean."""
    return f"(1e0 / (1e0 / ({shape}) + {variance}))"


def _cube_root(sign: str, shape: str) -> str:
    """By Wilson and Hilferty, the cube root of a gamma variable is nearly normal."""
    return f"1e0 - 1e0 / (9 * ({shape})) {sign} {sql.real(Z)} / (3 * sqrt({shape}))"
