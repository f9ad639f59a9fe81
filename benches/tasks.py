"""Whole tasks: TPC-H's queries with groups, very many groups, and what `changes` and `otherwise` add to a join."""

import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median

import duckdb
import numpy as np
import polars as pl

import tpch_jobs
from ordinary_tables import amounts, days, pick, save
from server import Server, timed
from speed import fingerprint, job_seconds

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
    folder = work / f"tasks-{rows}"
    if (folder / "done").exists():
        return folder
    generator = Path(sys.executable).with_name("tpchgen-cli")
    subprocess.run([str(generator), "parquet", f"-s{rows / 10_000_000}", f"--output-dir={folder}"], check=True)
    rng = np.random.default_rng(1)
    visitors = rng.permutation(np.repeat(rng.choice(10**10, rows, replace=False), 2))
    save(folder, "visits", visitor=visitors, amount=amounts(rng, 2 * rows))
    write_versions(folder, rng, rows // 2)
    with duckdb.connect(folder / "duck.db") as base:
        for table in tpch_jobs.TABLES:
            base.execute(f"CREATE OR REPLACE TABLE {table} AS FROM '{folder}/{table}.parquet'")
        exact = "types = {'amount': 'DECIMAL(5, 2)'}"
        base.execute(f"CREATE OR REPLACE TABLE visits AS FROM read_csv('{folder}/visits.csv', {exact})")
    (folder / "done").touch()
    return folder


def take_turns(runs: int, *measures: Callable[[], float]) -> list[float]:
    """The median of each, after one run that is not counted."""
    rounds = [[measure() for measure in measures] for _ in range(runs + 1)]
    return [median(times) for times in zip(*rounds[1:], strict=True)]


def beside_duckdb(title: str, server: Server, job: object, sql: str, runs: int, limit: str | None = None) -> None:
    own, theirs = server.folder / "out.csv", server.folder / "duck.csv"
    settings = {"preserve_insertion_order": "false"} | ({"memory_limit": limit} if limit else {})
    with duckdb.connect(server.folder / "duck.db", config={**settings}) as base:
        seconds, peer = take_turns(
            runs,
            lambda: job_seconds(server, job, own),
            lambda: timed(lambda: base.execute(f"COPY ({sql}) TO '{theirs}'")),
        )
    assert fingerprint(own) == fingerprint(theirs), f"the results of {title} differ"
    print(f"| {title} | {seconds:.2f} ({server.peak()}) | {peer:.2f} | {peer / seconds:.2f}× |", flush=True)


def beside_plain(title: str, server: Server, join: dict[str, object], added: dict[str, object], runs: int) -> None:
    def measure(fields: dict[str, object]) -> Callable[[], float]:
        return lambda: job_seconds(server, {"from": "old", "joins": [{"dataset": "new", **fields}]})

    plain, seconds = take_turns(runs, measure(join), measure(join | added))
    print(f"| {title} | {seconds:.2f} | {plain:.2f} | {seconds / plain:.2f}× |", flush=True)


def run(folder: Path, runs: int, only: str) -> None:
    print("\n| task | joind | DuckDB | lead |\n|" + " --- |" * 4)
    if queries := [name for name in tpch_jobs.QUERIES if re.search(only, name)]:
        with Server(folder) as server:
            for table in tpch_jobs.TABLES:
                server.upload(table, "parquet")
            for name in queries:
                beside_duckdb(f"TPC-H {name}", server, *tpch_jobs.QUERIES[name], runs)
    if re.search(only, "groups"):
        with Server(folder, "--memory-limit", LIMIT) as server:
            server.upload("visits")
            for keeps_order in (False, True):
                title = f"groups at {LIMIT}" + (", in order" if keeps_order else "")
                beside_duckdb(title, server, GROUPS | {"keep_order": keeps_order}, GROUPS_SQL, runs, LIMIT)
    print("\n| option | with it | the plain join | ratio |\n|" + " --- |" * 4)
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
        with Server(folder) as server:
            server.upload("old")
            server.upload("new")
            for title, join, added in options:
                beside_plain(title, server, join, added, runs)
