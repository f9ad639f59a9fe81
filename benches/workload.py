"""One piece of work from files to a file, as a job, as DuckDB's SQL, and for Polars."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl


@dataclass(frozen=True)
class Reader:
    """How the peers read a file whose dialect they do not detect."""

    duckdb_options: str
    polars: Callable[[Path], pl.LazyFrame]


@dataclass(frozen=True)
class Join:
    files: list[str]
    spec: dict[str, object]
    sql: str
    polars: Callable[..., pl.LazyFrame]
    """It takes a frame for each file."""
    output: str = "csv"
    is_sorted: bool = False
    readers: dict[str, Reader] = field(default_factory=dict)

    @property
    def tables(self) -> dict[str, str]:
        return {file.partition(".")[0]: file for file in self.files}

    def paths(self, folder: Path) -> dict[str, Path]:
        return {table: folder / file for table, file in self.tables.items()}

    def job(self) -> dict[str, object]:
        return {"from": next(iter(self.tables)), "keep_order": False, "output": {"format": self.output}, **self.spec}


def on(left: str, right: str) -> list[dict[str, str]]:
    return [{"left": left, "right": right}]


def computed(**expressions: str) -> list[dict[str, str]]:
    return [{"expr": expression, "as": name} for name, expression in expressions.items()]


def descending(column: str) -> dict[str, object]:
    return {"column": column, "desc": True}
