"""Joins that are far larger than the memory limit."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import peers
import tables
from server import Server, curl, timed

LIMIT = "256MiB"


def case(title: str, folder: Path, left: str, right: str, jobs: int = 1) -> None:
    """Peak memory covers the uploads, the jobs and a download. Row order is kept."""
    spec = {"from": left, "joins": [{"dataset": right, "on": "id3"}]}
    with Server(folder, "--memory-limit", LIMIT) as server, ThreadPoolExecutor(jobs) as pool:
        uploads = sum(timed(lambda name=name: server.upload(name)) for name in (left, right))  # type: ignore[misc]
        done: list[dict[str, Any]] = []
        before = server.busy()
        seconds = timed(lambda: done.extend(pool.map(server.run, [spec] * jobs)))
        times = f"{uploads:.1f} | {seconds:.1f} | {server.busy() - before:.1f}"
        curl("-o", os.devnull, server.url + done[0]["result"]["url"])
        rows, spilled = done[0]["result"]["rows"], done[0]["spilled_bytes"] >> 20
        print(f"| {title} | {rows} | {times} | {server.peak()} | {spilled} |", flush=True)


def run(folder: Path, rows: int, only: str) -> None:
    print(f"\n| at {LIMIT} | rows | uploads, s | job, s | CPU, s | peak, MiB | spilled, MiB |\n|" + " --- |" * 7)
    cases = [
        ("q5", "x", "big", 1),
        ("skew left", "skewed", "big", 1),
        ("skew right", "big", "skewed", 1),
        ("four at once", "x", "big", 4),
    ]
    for title, left, right, jobs in cases:
        if re.search(only, title):
            case(title, folder, left, right, jobs)
    if re.search(only, "DuckDB"):
        seconds, peak = peers.measure("duckdb", "q5", folder, "csv", folder / "out.csv", LIMIT)
        print(f"| DuckDB, q5 from the CSV files | | | {seconds:.1f} | | {peak} | |", flush=True)
    if re.search(only, "ten times"):
        case("q5, ten times the rows", tables.make(folder.parent, rows * 10, only_q5=True), "x", "big")
