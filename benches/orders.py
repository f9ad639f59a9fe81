"""What the order of a job's joins costs: TPC-H on uploaded datasets, beside DuckDB on its own database."""

import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import duckdb

from measures import Results, duckdb_seconds, job_seconds, take_turns
from ordinary_tables import made_once
from report import header, ratio, row, titled
from server import builds_among, servers
from tpch_jobs import QUERIES, TABLES


def make(work: Path, scale: float) -> Path:
    def write(folder: Path) -> None:
        generator = Path(sys.executable).with_name("tpchgen-cli")
        subprocess.run([str(generator), "parquet", f"-s{scale}", f"--output-dir={folder}"], check=True)
        with duckdb.connect(folder / "duck.db") as base:
            for table in TABLES.values():
                base.execute(f"CREATE TABLE {table} AS FROM '{folder}/{table}.parquet'")

    return made_once(work / f"orders-{scale}", write)


def run(folder: Path, runs: int, only: str, names: list[str]) -> None:
    queries = {name: query for name, query in QUERIES.items() if re.search(only, name)}
    if not queries:
        return
    header("query", "each order", "quickest", "slowest", "DuckDB", "slowest's lead", "slowest over quickest")
    out = folder / "out.csv"
    leads: dict[str, list[float]] = {}
    with servers(folder, builds_among(names)) as started, duckdb.connect(folder / "duck.db") as base:
        for server in started.values():
            for table in TABLES.values():
                server.upload(table, "parquet")
        for name, query in queries.items():
            measures = {
                (build, order): partial(job_seconds, server, query.job(order), out)
                for order in query.orders
                for build, server in started.items()
            }
            measures["DuckDB", ""] = partial(duckdb_seconds, base, query.sql(), out)
            times = take_turns(runs, measures, Results(name, out, is_sorted=True), warms_up=True)
            for build in started:
                own, peer = [times[build, order] for order in query.orders], times["DuckDB", ""]
                each = ", ".join(f"`{order}` {times[build, order]:.3f}" for order in query.orders)
                quickest, slowest = min(own), max(own)
                leads.setdefault(build, []).append(peer / slowest)
                row(
                    titled(name, build),
                    each,
                    quickest,
                    slowest,
                    peer,
                    *map(ratio, (peer / slowest, slowest / quickest)),
                )
    for build, lines in leads.items():
        print(f"\nGeometric mean of the leads of {build} in its slowest orders: {ratio(geometric_mean(lines))}")
