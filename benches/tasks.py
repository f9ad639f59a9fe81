"""Whole tasks: very many groups, and what `changes` and `otherwise` add to a join."""

import re
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

from measures import Results, duckdb_seconds, job_seconds, take_turns
from ordinary_tables import amounts, days, made_once, pick, save
from report import header, ratio, row, titled
from server import Server, builds_among, servers

LIMIT = "256MiB"
GROUPS = {
    "from": "visits",
    "group_by": ["visitor"],
    "select": ["visitor", {"expr": "count(*)", "as": "visits"}, {"expr": "sum(amount)", "as": "spent"}],
}
GROUPS_SQL = "SELECT visitor, count(*) AS visits, sum(amount) AS spent FROM visits GROUP BY visitor"


def write_versions(folder: Path, rng: np.random.Generator, rows: int) -> None:
    """Two versions of a table of customers, in different orders. A tenth have a new email, and another tenth a new balance."""
    ids = pl.Series(rng.permutation(rows))
    old = pl.DataFrame(
        {
            "id": ids,
            "email": "user" + ids.cast(str) + "@example.com",
            "phone": "+47 " + (ids + 40_000_000).cast(str),
            "city": pick(rng, ["Oslo", "Zürich", "Lund", "Riga"], rows),
            "since": days(rng, rows),
            "balance": amounts(rng, rows),
        }
    )
    new = old.with_columns(
        email=pl.when(pl.col("id") % 10 == 0).then("new." + pl.col("email")).otherwise("email"),
        balance=pl.when(pl.col("id") % 10 == 1).then(pl.col("balance") + 1).otherwise("balance"),
    )
    old.write_csv(folder / "old.csv", float_precision=2)
    new.sample(fraction=1, shuffle=True, seed=1).write_csv(folder / "new.csv", float_precision=2)


def make(work: Path, rows: int) -> Path:
    """`rows` is the count of groups. They have twice as many rows, and each version of the customers half as many."""

    def write(folder: Path) -> None:
        rng = np.random.default_rng(1)
        visitors = rng.permutation(np.repeat(rng.choice(10**10, rows, replace=False), 2))
        save(folder, "visits", visitor=visitors, amount=amounts(rng, 2 * rows))
        write_versions(folder, rng, rows // 2)
        with duckdb.connect(folder / "duck.db") as base:
            exact = "types = {'amount': 'DECIMAL(5, 2)'}"
            base.execute(f"CREATE TABLE visits AS FROM read_csv('{folder}/visits.csv', {exact})")

    return made_once(work / f"tasks-{rows}", write)


def groups(folder: Path, started: dict[str, Server], keeps_order: bool, runs: int) -> None:
    title, out = f"groups at {LIMIT}" + (", in order" if keeps_order else ""), folder / "out.csv"
    job = GROUPS | {"keep_order": keeps_order}
    with duckdb.connect(folder / "duck.db", config={"preserve_insertion_order": False, "memory_limit": LIMIT}) as base:
        measures = {build: partial(job_seconds, server, job, out) for build, server in started.items()}
        measures["DuckDB"] = partial(duckdb_seconds, base, GROUPS_SQL, out)
        times = take_turns(runs, measures, Results(title, out), warms_up=True)
    for build, server in started.items():
        own, peer = times[build], times["DuckDB"]
        row(titled(title, build), f"{own:.3f} ({server.peak()})", peer, ratio(peer / own))


def beside_plain(
    title: str, started: dict[str, Server], join: dict[str, object], added: dict[str, object], runs: int
) -> None:
    measures = {
        (build, kind): partial(job_seconds, server, {"from": "old", "joins": [{"dataset": "new", **fields}]})
        for kind, fields in (("plain", join), ("added", join | added))
        for build, server in started.items()
    }
    times = take_turns(runs, measures, warms_up=True)
    for build in started:
        seconds, plain = times[build, "added"], times[build, "plain"]
        row(titled(title, build), seconds, plain, ratio(seconds / plain))


def run(folder: Path, runs: int, only: str, names: list[str]) -> None:
    builds = builds_among(names)
    if re.search(only, "groups"):
        header("task", "joind", "DuckDB", "lead")
        with servers(folder, builds, "--memory-limit", LIMIT) as started:
            for server in started.values():
                server.upload("visits")
            for keeps_order in (False, True):
                groups(folder, started, keeps_order, runs)
    options: list[tuple[str, dict[str, object], dict[str, object]]] = [
        ("changes", {"type": "full", "on": "id"}, {"changes": "changed"}),
        ("otherwise", {"type": "left", "on": "email"}, {"otherwise": [{"on": "phone"}], "rule": "how"}),
        (
            "otherwise, twice",
            {"type": "left", "on": "email"},
            {"otherwise": [{"on": ["id", "email"]}, {"on": "phone"}]},
        ),
    ]
    if options := [option for option in options if re.search(only, option[0])]:
        header("option", "with it", "the plain join", "ratio")
        with servers(folder, builds) as started:
            for server in started.values():
                server.upload("old")
                server.upload("new")
            for title, join, added in options:
                beside_plain(title, started, join, added, runs)
