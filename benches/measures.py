"""The ways to time joind, and to take turns among rivals whose results must agree."""

import json
import os
import subprocess
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import median
from typing import TypeVar

import duckdb
import polars as pl

from server import Server, curl, timed

Who = TypeVar("Who")


def fingerprint(path: Path, is_sorted: bool = False) -> tuple[int, int]:
    """The count of rows, and a hash of them all that ignores how numbers and times are spelled.

    Their order counts only with `is_sorted`.
    """
    if path.suffix == ".csv":
        frame = pl.scan_csv(path, null_values=["\\N", ""], try_parse_dates=True)
    else:
        frame = pl.scan_parquet(path)
    if is_sorted:
        frame = frame.with_row_index("_row")
    cells = [
        (pl.col(n).cast(pl.Float64) * 1e6).round().cast(pl.Int64) if t.is_numeric() else pl.col(n).cast(pl.String)
        for n, t in frame.collect_schema().items()
    ]
    row = pl.struct(cell.alias(str(n)) for n, cell in enumerate(cells))
    count, total = frame.select(pl.len(), (row.hash() % 2**32).sum().alias("sum")).collect(engine="streaming").row(0)
    return count, total


class Results:
    """The file that all rivals write in turn. Each must write the same rows, and with `is_sorted` in the same order."""

    def __init__(self, title: str, out: Path, is_sorted: bool = False) -> None:
        self.title, self.out, self.is_sorted = title, out, is_sorted
        self.seen: dict[object, tuple[int, int]] = {}

    def check(self, who: object) -> None:
        self.seen[who] = fingerprint(self.out, self.is_sorted)
        self.out.unlink()
        assert len(set(self.seen.values())) == 1, f"the results of {self.title} differ: {self.seen}"


def take_turns(
    runs: int, measures: Mapping[Who, Callable[[], float]], results: Results | None = None, warms_up: bool = False
) -> dict[Who, float]:
    """The median of each. Taking turns spreads the machine's slow moments over all of them."""
    times: dict[Who, list[float]] = {who: [] for who in measures}
    for run in range(runs + warms_up):
        for who, measure in measures.items():
            times[who].append(measure())
            if results and run == 0:
                results.check(who)
    return {who: median(seconds[-runs:]) for who, seconds in times.items()}


def job_seconds(server: Server, spec: object, out: Path | None = None) -> float:
    jobs = []
    os.sync()
    seconds = timed(lambda: jobs.append(server.run(spec)))
    if out:
        curl("-o", out, server.url + jobs[0]["result"]["url"])
    server.call("DELETE", f"/v1/jobs/{jobs[0]['id']}")
    return seconds


def file_seconds(work: Callable[[], object], out: Path) -> float:
    """Times work that writes `out`, which pays neither for removing the last one nor for writing it back."""
    out.unlink(missing_ok=True)
    os.sync()
    return timed(work)


def cold_seconds(server: Server, spec: object, inputs: dict[str, Path], out: Path) -> float:
    files = [f"-F{table}=@{path}" for table, path in inputs.items()]
    call = ["--form-string", f"spec={json.dumps(spec)}", *files, "-o", out, f"{server.url}/v1/join"]
    return file_seconds(partial(curl, *call), out)


def join_command(binary: str, *arguments: object) -> None:
    ended = subprocess.run([binary, "join", *map(str, arguments)], capture_output=True, text=True, check=False)
    assert ended.returncode == 0, ended.stderr


def command_seconds(binary: str, spec: object, inputs: dict[str, Path], out: Path) -> float:
    file = out.with_name("spec.json")
    file.write_text(json.dumps(spec))
    return file_seconds(partial(join_command, binary, *inputs.values(), "--spec", file, "-o", out), out)


def duckdb_seconds(base: duckdb.DuckDBPyConnection, sql: str, out: Path) -> float:
    return file_seconds(partial(base.execute, f"COPY ({sql}) TO '{out}'"), out)
