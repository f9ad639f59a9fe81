"""Whether a result of a TPC query is DuckDB's, but for what SQL leaves open. tests/interop uses this too."""

import csv
import io
import math
import re
import subprocess
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path

import duckdb

Row = Sequence[object]

NULL = "\\N"
LIMIT = re.compile(r"\s+LIMIT \d+\s*$", re.IGNORECASE)
# Ties are followed this far past a limit.
FURTHER_ROWS = 10_000


def export(suite: str, folder: Path, scale: float | None = None) -> None:
    """Writes the queries, and with a scale the tables."""
    here = Path(__file__).parent
    command = [here.parent / ".ci/tpc-python", here / "tpc_export.py", suite, folder, *([scale] if scale else [])]
    subprocess.run(list(map(str, command)), check=True)


def queries(folder: Path) -> dict[str, str]:
    return {path.stem: path.read_text() for path in sorted(folder.glob("Q*.sql"), key=lambda path: int(path.stem[1:]))}


def tables(folder: Path) -> list[str]:
    return sorted(path.stem for path in folder.glob("*.parquet"))


def connect(folder: Path) -> duckdb.DuckDBPyConnection:
    """A database of the folder's tables, which divides integers and orders nulls as PostgreSQL does."""
    base = duckdb.connect(folder / "duck.db")
    for table in tables(folder):
        base.execute(f"CREATE TABLE IF NOT EXISTS {table} AS FROM '{folder}/{table}.parquet'")
    base.execute("SET integer_division = true; SET default_null_order = 'nulls_last_on_asc_first_on_desc'")
    return base


def job(sql: str) -> dict[str, object]:
    return {"sql": sql, "output": {"header": False, "null": NULL}}


def is_same(cell: str, expected: object, slack: float) -> bool:
    if expected is None or cell == NULL:
        return expected is None and cell == NULL
    if isinstance(expected, float):
        return math.isclose(float(cell), expected, rel_tol=1e-9, abs_tol=slack)
    return Decimal(cell) == expected if isinstance(expected, int | Decimal) else cell == str(expected)


def slack_of(column: Row) -> float:
    """DuckDB divides decimals as floats. Where it then rounds to hundredths, an exact half may go the other way."""
    floats = [cell for cell in column if isinstance(cell, float)]
    is_rounded = all(round(cell, 2) == cell for cell in floats) and any(round(cell, 1) != cell for cell in floats)
    return 0.0101 if is_rounded else 1e-9


def ties(base: duckdb.DuckDBPyConnection, sql: str, width: int, count: int) -> Iterator[list[Row]]:
    """The runs of rows that the query's order does not tell apart.

    The ties are broken in two opposite ways. A run ends wherever both have given the same rows.
    """

    def broken(direction: str) -> list[Row]:
        keys = "".join(f", {position + 1} {direction}" for position in range(width))
        return list(base.execute(f"{LIMIT.sub('', sql)}{keys} LIMIT {count + FURTHER_ROWS}").fetchall())

    def steady(row: Row) -> Row:
        return tuple(f"{cell:.9g}" if isinstance(cell, float) else cell for cell in row)

    run: list[Row] = []
    balance: Counter[Row] = Counter()
    for up, down in zip(broken("ASC"), broken("DESC"), strict=True):
        run.append(up)
        for row, step in ((steady(up), 1), (steady(down), -1)):
            balance[row] += step
            if not balance[row]:
                del balance[row]
        if not balance:
            yield run
            run = []
    yield run


def difference(base: duckdb.DuckDBPyConnection, sql: str, content: bytes) -> str | None:
    """`content` is the result of `job`. Each query has an order, or one row."""
    rows = list(csv.reader(io.StringIO(content.decode())))
    expected = base.execute(sql).fetchall()
    if len(rows) != len(expected):
        return f"{len(rows)} rows for {len(expected)}"
    slacks = [slack_of(column) for column in zip(*expected, strict=True)]

    def matches(row: list[str], other: Row) -> bool:
        return len(row) == len(other) and all(map(is_same, row, other, slacks))

    if all(map(matches, rows, expected)):
        return None
    runs = ties(base, sql, len(slacks), len(rows))
    candidates: list[Row] = [] if "ORDER BY" in sql.upper() else list(expected)
    for position, row in enumerate(rows):
        candidates = candidates or next(runs)
        found = next((other for other in candidates if matches(row, other)), None)
        if found is None:
            return f"row {position + 1} is {row}, and not {expected[position]}"
        candidates.remove(found)
    return None
