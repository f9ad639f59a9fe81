"""Builds of joind beside Polars and DuckDB, which read the same files."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import floors
import peers
from measures import Results, cold_seconds, command_seconds, job_seconds, take_turns
from report import header, ratio, row, titled
from server import builds_among, servers
from workload import Join

PEERS = ["polars", "duckdb"]


def peer_seconds(peer: str, name: str, folder: Path, out: Path) -> float:
    out.unlink(missing_ok=True)
    os.sync()
    return peers.measure(peer, name, folder, "", out)[0]


def measure(
    folder: Path, name: str, join: Join, runs: int, builds: dict[str, str], rivals: list[str], ways: list[str]
) -> dict[tuple[str, str], float]:
    """Seconds by build and way, and by peer and "files"."""
    out, job, inputs = folder / f"out.{join.output}", join.job(), join.paths(folder)
    results = Results(name, out)
    with servers(folder, builds) as started:
        from_files: dict[tuple[str, str], Callable[[], float]] = {}
        for build, server in started.items():
            from_files[build, "cold"] = partial(cold_seconds, server, job, inputs, out)
            if "command" in ways:
                from_files[build, "command"] = partial(command_seconds, server.binary, job, inputs, out)
        from_files |= {(peer, "files"): partial(peer_seconds, peer, name, folder, out) for peer in rivals}
        times = take_turns(runs, from_files, results)
        for server in started.values():
            for file in join.files:
                server.upload(*file.split(".", 1))
        warm = {(build, "warm"): partial(job_seconds, server, job, out) for build, server in started.items()}
        return times | take_turns(runs, warm, results)


def run(folder: Path, joins: dict[str, Join], runs: int, only: str, names: list[str], ways: list[str]) -> None:
    """`ways` has "cold", "warm", and perhaps "command". Each build has a row, and is no peer of the others."""
    builds, rivals = builds_among(names), [peer for peer in PEERS if peer in names]
    header("work", *ways, *rivals, *(f"{way} lead" for way in ways), "receiving", "cold over it")
    leads: dict[tuple[str, str], dict[str, float]] = {}
    for name, join in ((name, join) for name, join in joins.items() if re.search(only, name)):
        times = measure(folder, name, join, runs, builds, rivals, ways)
        receiving = min(floors.loopback(join.paths(folder).values()) for _ in range(runs))
        theirs = [times[peer, "files"] for peer in rivals]
        # Without a peer, the leads are over the last build.
        best = {way: min(theirs, default=times[list(builds)[-1], way]) for way in ways}
        for build in builds:
            own = {way: times[build, way] for way in ways}
            for way in ways:
                leads.setdefault((build, way), {})[name] = best[way] / own[way]
            ratios = [ratio(leads[build, way][name]) for way in ways]
            over = floors.over_receiving(own["cold"], receiving, best["cold"])
            row(titled(name, build), *own.values(), *theirs, *ratios, receiving, over)
    if leads:
        print("\nA * marks work whose inputs take longer to receive than the fastest peer takes in all.")
        header("leads", "geometric mean", "worst", "on")
    for (build, way), lines in leads.items():
        worst, name = min((lead, name) for name, lead in lines.items())
        row(titled(way, build), ratio(geometric_mean(lines.values())), ratio(worst), name)
