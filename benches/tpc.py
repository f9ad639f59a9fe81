"""The queries of TPC-H and TPC-DS as SQL on uploaded datasets, beside DuckDB on its own database."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import duckdb

import orders
import tpc_oracle
from measures import duckdb_seconds, job_seconds, take_turns
from ordinary_tables import made_once
from report import header, ratio, row, titled
from server import Refusal, Server, builds_among, servers

LIMIT_MIB, BOUND_MIB = 256, 384


@dataclass(frozen=True)
class Options:
    runs: int
    only: str
    peers: list[str]
    time_limit: int
    shows_steps: bool


@dataclass(frozen=True)
class Outcome:
    verdict: str
    detail: str = ""
    job: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.verdict}: {' '.join(self.detail.split())}".replace("|", "\\|") if self.detail else self.verdict


def check(server: Server, base: duckdb.DuckDBPyConnection, sql: str, time_limit: int) -> Outcome:
    try:
        job = server.wait_for(tpc_oracle.job(sql), time_limit)
    except Refusal as refusal:
        return Outcome("refused", refusal.detail)
    content = server.call("GET", job["result"]["url"]) if job["status"] == "succeeded" else None
    server.call("DELETE", f"/v1/jobs/{job['id']}")
    if content is None:
        return Outcome("failed", job["error"]["detail"]) if job["error"] else Outcome("too slow")
    difference = tpc_oracle.difference(base, sql, content)
    return Outcome("wrong" if difference else "right", difference or "", job)


def upload(server: Server) -> None:
    for table in tpc_oracle.tables(server.folder):
        server.upload(table, "parquet")


def picked(folder: Path, only: str, ending: str = "") -> dict[str, str]:
    return {name + ending: sql for name, sql in tpc_oracle.queries(folder).items() if re.search(only, name + ending)}


def print_steps(title: str, job: dict[str, Any]) -> None:
    columns = ["input", "runtime_filters", "estimated_rows", "rows", "seconds"]
    header(title, *columns)
    for step in job["steps"]:
        row(step["operator"], *("" if step.get(column) is None else step[column] for column in columns))


def speed(folder: Path, options: Options) -> None:
    """Each query's first run is checked and not timed."""
    if not (queries := picked(folder, options.only)):
        return
    header("query", "joind", "DuckDB", "speedup", "result")
    builds = builds_among(options.peers)
    outcomes: dict[tuple[str, str], Outcome] = {}
    speedups: dict[str, dict[str, float]] = {build: {} for build in builds}
    with servers(folder, builds) as started, tpc_oracle.connect(folder) as base:
        for server in started.values():
            upload(server)
        for name, sql in queries.items():
            measures: dict[str, Callable[[], float]] = {}
            for build, server in started.items():
                outcomes[name, build] = check(server, base, sql, options.time_limit)
                if outcomes[name, build].job:
                    measures[build] = partial(job_seconds, server, tpc_oracle.job(sql))
            measures["DuckDB"] = partial(duckdb_seconds, base, sql, folder / "out.csv")
            times = take_turns(options.runs, measures)
            for build in builds:
                if outcomes[name, build].verdict == "right":
                    speedups[build][name] = times["DuckDB"] / times[build]
                speedup = ratio(speedups[build][name]) if name in speedups[build] else ""
                row(titled(name, build), times.get(build, ""), times["DuckDB"], speedup, outcomes[name, build])
    for build, own in speedups.items():
        verdicts = Counter(outcomes[name, build].verdict for name in queries)
        print(f"\n{build}: {', '.join(f'{count} {verdict}' for verdict, count in verdicts.most_common())}.")
        if own:
            least, name = min((speedup, name) for name, speedup in own.items())
            mean = geometric_mean(own.values())
            print(f"The speedups of the right ones: geometric mean {ratio(mean)}, least {ratio(least)} on {name}.")
    for (name, build), outcome in outcomes.items():
        if options.shows_steps and outcome.job:
            print_steps(titled(name, build), outcome.job)


def memory(folder: Path, options: Options) -> None:
    """A query's peak has what the server still holds of earlier work."""
    if not (queries := picked(folder, options.only, f" at {LIMIT_MIB}MiB")):
        return
    header("work", "seconds", "spilled, MiB", "peak, MiB", "bound, MiB", "result")
    outcomes = {}
    with Server(folder, "--memory-limit", f"{LIMIT_MIB}MiB") as server, tpc_oracle.connect(folder) as base:
        upload(server)
        row("uploads", "", "", server.peak(), BOUND_MIB, "")
        for name, sql in queries.items():
            server.forget_peak()
            outcome = outcomes[name] = check(server, base, sql, options.time_limit)
            figures: tuple[object, object] = ("", "")
            if outcome.job:
                times = take_turns(options.runs, {name: partial(job_seconds, server, tpc_oracle.job(sql))})
                figures = (times[name], outcome.job["spilled_bytes"] >> 20)
            row(name, *figures, server.peak(), BOUND_MIB, outcome)
    for name, outcome in outcomes.items():
        if options.shows_steps and outcome.job:
            print_steps(name, outcome.job)


def tpch(work: Path, scale: float, options: Options) -> None:
    folder = orders.make(work, scale)
    tpc_oracle.export("tpch", folder)
    speed(folder, options)
    memory(folder, options)


def tpcds(work: Path, scale: float, options: Options) -> None:
    speed(made_once(work / f"tpcds-{scale}", partial(tpc_oracle.export, "tpcds", scale=scale)), options)
