"""Jobs whose cost must grow no faster than their inputs and results, with their tables and DuckDB's SQL."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from ordinary_tables import amounts, save
from workload import computed, descending, on

SMALL_LIMIT = ("--memory-limit", "64MiB")


@dataclass(frozen=True)
class Case:
    size: int
    """The larger of the two sizes, at scale 1."""
    write: Callable[[Path, int], None]
    """It writes CSV files of a size, each of which becomes a dataset."""
    job: Callable[[int], dict[str, object]]
    sql: str
    """It reads the files from the folder `{0}`."""
    flags: tuple[str, ...] = ()


def labels(prefix: str, numbers: np.ndarray) -> pl.Series:
    """They have one width at every size, so that the bytes grow as the rows do."""
    return prefix + pl.Series(numbers).cast(str).str.zfill(7)


def write_people(folder: Path, rows: int) -> None:
    """Rows of 28 bytes, in teams of four. Half of the people follow a team that does not exist."""
    rng = np.random.default_rng(1)
    teams = max(rows // 4, 1)
    columns = {
        "name": labels("p ", rng.permutation(rows)),
        "team": labels("t", rng.permutation(rows) % teams),
        "follows": labels("t", rng.integers(0, 2 * teams, rows)),
    }
    save(folder, "people", **columns)


def write_visits(folder: Path, rows: int) -> None:
    """A visitor has ten visits on average."""
    rng = np.random.default_rng(1)
    columns = {
        "visitor": labels("v", rng.integers(0, max(rows // 10, 1), rows)),
        "page": labels("/page/", rng.integers(0, rows, rows)),
        "shop": rng.integers(0, 1000, rows),
        "at": rng.permutation(rows),
    }
    save(folder, "visits", **columns)


def write_wide(folder: Path, columns: int, rows: int = 300, name: str = "wide") -> None:
    cells = amounts(np.random.default_rng(1), rows * columns).reshape(columns, rows)
    save(folder, name, id=np.arange(rows), **{f"c{n}": column for n, column in enumerate(cells)})


def write_parts(folder: Path, columns: int) -> None:
    """At 5,000 columns there are 150 narrow tables."""
    write_wide(folder, columns, rows=3, name="part000")
    for n in range(1, max(columns * 3 // 100, 1) + 1):
        write_wide(folder, 1, rows=3, name=f"part{n:03}")


def write_cell(folder: Path, pieces: int) -> None:
    save(folder, "cells", id=[1], cell=["|".join(labels("x", np.arange(pieces)))])


def self_join(**join: object) -> dict[str, object]:
    return {
        "from": {"dataset": "people", "as": "a"},
        "joins": [{"dataset": "people", "as": "b", **join}],
        "select": ["a.name", "a.follows", {"column": "b.name", "as": "other"}],
        "distinct": True,
        "order_by": ["other", "name"],
    }


CASES = {
    "self-join": Case(
        1_000_000,
        write_people,
        lambda _: self_join(on="team"),
        """SELECT DISTINCT a.name, a.follows, b.name AS other
        FROM '{0}/people.csv' a JOIN '{0}/people.csv' b USING (team) ORDER BY other, a.name""",
        SMALL_LIMIT,
    ),
    "otherwise": Case(
        1_000_000,
        write_people,
        lambda _: self_join(on=on("follows", "team"), otherwise=[{"on": on("a.team", "team")}], multiple="first"),
        """WITH people AS (SELECT *, row_number() OVER () AS n FROM '{0}/people.csv'),
            firsts AS (SELECT team, arg_min(name, n) AS name FROM people GROUP BY team)
        SELECT DISTINCT a.name, a.follows, coalesce(b.name, c.name) AS other
        FROM people a LEFT JOIN firsts b ON a.follows = b.team JOIN firsts c ON a.team = c.team
        ORDER BY other, a.name""",
        SMALL_LIMIT,
    ),
    "count-distinct": Case(
        2_000_000,
        write_visits,
        lambda _: {
            "from": "visits",
            "group_by": ["visitor"],
            "select": ["visitor", *computed(pages="count(DISTINCT page)", shops="count(DISTINCT shop)")],
        },
        "SELECT visitor, count(DISTINCT page), count(DISTINCT shop) FROM '{0}/visits.csv' GROUP BY visitor",
        SMALL_LIMIT,
    ),
    "distinct-on": Case(
        2_000_000,
        write_visits,
        lambda _: {"from": "visits", "order_by": [descending("at")], "distinct_on": ["visitor"]},
        """SELECT DISTINCT ON (visitor) * FROM '{0}/visits.csv' ORDER BY "at" DESC""",
        SMALL_LIMIT,
    ),
    # With all its columns, the result itself would grow a hundred times.
    "union": Case(
        5000,
        write_parts,
        lambda _: {"from": {"union": ["part*"]}, "select": ["id", "c0"]},
        "SELECT id, c0 FROM read_csv('{0}/part*.csv', union_by_name = true)",
    ),
    "sums": Case(
        5000,
        write_wide,
        lambda size: {
            "from": "wide",
            "group_by": [],
            "select": computed(**{f"s{n}": f"sum(c{n})" for n in range(size)}),
        },
        "SELECT sum(COLUMNS(* EXCLUDE id)) FROM '{0}/wide.csv'",
    ),
    "unnest": Case(
        200_000,
        write_cell,
        lambda _: {
            "from": {"dataset": "cells", "unnest": {"column": "cell", "as": "piece", "split": "|"}},
            "select": ["piece", *computed(start="left(cell, 3)")],
        },
        """SELECT unnest(pieces), start FROM (
            SELECT string_split(cell, '|') AS pieces, left(cell, 3) AS start
            FROM read_csv('{0}/cells.csv', delim = ',', max_line_size = 30000000))""",
    ),
}
