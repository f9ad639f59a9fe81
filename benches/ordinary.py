"""joind beside Polars and DuckDB on ten ordinary joins, and what uploads cost."""

import json
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import peers
from ordinary_joins import JOINS, Join
from server import Server, curl, timed
from speed import fingerprint, floor, job_seconds

PEERS = ["polars", "duckdb"]


def cold_seconds(server: Server, join: Join, out: Path) -> float:
    files = [f"-F{table}=@{server.folder}/{file}" for table, file in join.tables.items()]
    out.unlink(missing_ok=True)
    os.sync()
    call = ["--form-string", f"spec={json.dumps(join.job())}", *files, "-o", out, f"{server.url}/v1/join"]
    return timed(partial(curl, *call))


def warm_seconds(server: Server, join: Join, runs: int) -> float:
    for file in join.files:
        server.upload(*file.split(".", 1))
    return median(job_seconds(server, join.job()) for _ in range(runs))


def peer_seconds(peer: str, name: str, folder: Path, out: Path) -> float:
    out.unlink(missing_ok=True)
    os.sync()
    return peers.measure(peer, name, folder, "", out)[0]


def compare(folder: Path, runs: int, only: str, names: list[str]) -> None:
    print("| work | cold | warm |", *(f"{peer} |" for peer in names), "cold lead | warm lead |")
    print("|" + " --- |" * (len(names) + 5))
    leads = []
    for name, join in ((name, join) for name, join in JOINS.items() if re.search(only, name)):
        out = folder / f"out.{join.output}"
        rivals: dict[str, Callable[[], float]] = {
            peer: partial(peer_seconds, peer, name, folder, out) for peer in names
        }
        with Server(folder) as server:
            times: dict[str, list[float]] = {}
            results = set()
            # Taking turns spreads the machine's slow moments over all of them.
            for run in range(runs):
                for who, measure in ({"joind": partial(cold_seconds, server, join, out)} | rivals).items():
                    times.setdefault(who, []).append(measure())
                    if run == 0 and rivals:
                        results.add(fingerprint(out))
            assert len(results) <= 1, f"the results of {name} differ: {results}"
            warm = warm_seconds(server, join, runs)
        cold, *others = (median(seconds) for seconds in times.values())
        best = min(others, default=cold)
        leads.append(best / cold)
        cells = [f"{seconds:.2f}" for seconds in (cold, warm, *others)] + [f"{best / own:.2f}×" for own in (cold, warm)]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    if leads:
        print(f"\nGeometric mean of the cold leads: {geometric_mean(leads):.2f}×")


def uploads(folder: Path, runs: int) -> None:
    print("\n| upload | MB/s | synced copy, MB/s | over the copy | stored, over the file |\n|" + " --- |" * 5)
    with Server(folder) as server:
        for file in ("events.jsonl", "lineitem.csv", "lineitem.parquet"):
            name, suffix = file.split(".")
            size, own, copies = (folder / file).stat().st_size, [], []
            for _ in range(runs):
                copies.append(floor([], folder / file, synced=True))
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
    compare(folder, runs, only, [peer for peer in PEERS if peer in names])
    if re.search(only, "uploads"):
        uploads(folder, runs)
