"""joind beside Polars and DuckDB on ten ordinary joins, and what uploads cost."""

import os
import re
from functools import partial
from pathlib import Path
from statistics import median

import comparison
import floors
from measures import job_seconds
from ordinary_joins import JOINS
from server import Server, timed
from workload import Join


def warm_seconds(server: Server, join: Join, runs: int) -> float:
    for file in join.files:
        server.upload(*file.split(".", 1))
    return median(job_seconds(server, join.job()) for _ in range(runs))


def uploads(folder: Path, runs: int) -> None:
    print("\n| upload | MB/s | synced copy, MB/s | over the copy | stored, over the file |\n|" + " --- |" * 5)
    with Server(folder) as server:
        for file in ("events.jsonl", "lineitem.csv", "lineitem.parquet"):
            name, suffix = file.split(".")
            size, own, copies = (folder / file).stat().st_size, [], []
            for _ in range(runs):
                copies.append(floors.synced_copy(folder / file))
                os.sync()
                own.append(timed(partial(server.upload, name, suffix)))
                stored = server.call("GET", f"/v1/datasets/{name}")["bytes"]
                server.call("DELETE", f"/v1/datasets/{name}")
            rate, disk = size / 1e6 / median(own), size / 1e6 / median(copies)
            print(f"| {file} | {rate:.0f} | {disk:.0f} | {rate / disk:.2f}× | {stored / size:.2f}× |", flush=True)


def cores(folder: Path, runs: int, only: str) -> None:
    """The server is held to one core and then to two. Only jobs are timed, so no client competes with it."""
    print("\n| job | one core | two | gain |\n|" + " --- |" * 4)
    for name, join in ((name, join) for name, join in JOINS.items() if re.search(only, name)):
        seconds = []
        for count in (1, 2):
            with Server(folder, cores=count) as server:
                seconds.append(warm_seconds(server, join, runs))
        print(f"| {name} | {seconds[0]:.2f} | {seconds[1]:.2f} | {seconds[0] / seconds[1]:.2f}× |", flush=True)


def run(folder: Path, runs: int, only: str, names: list[str]) -> None:
    comparison.run(folder, JOINS, runs, only, names, ["cold", "warm"])
    if re.search(only, "uploads"):
        uploads(folder, runs)
