"""The processor time of a job at two sizes, of which one is ten times the other."""

import re
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import duckdb

from growth_jobs import CASES, Case
from measures import Results, duckdb_seconds
from ordinary_tables import made_once
from report import header, ratio, row, titled
from server import Server, builds_among, curl


@dataclass(frozen=True)
class Cost:
    seconds: float
    spilled_bytes: int
    has_ended: bool

    def marked(self, text: str) -> str:
        return text if self.has_ended else f"over {text}"


def measure(server: Server, spec: object, runs: int, time_limit: int, out: Path) -> Cost:
    """A job past the limit runs on until its server ends. Slow jobs vary little, so they are repeated less."""
    times: list[float] = []
    repeats_end = time.monotonic() + time_limit / 6
    while not times or (len(times) < runs and time.monotonic() < repeats_end):
        before = server.busy()
        job = server.wait_for(spec, time_limit)
        times.append(server.busy() - before)
        if job["status"] in ("queued", "running"):
            return Cost(times[-1], job["spilled_bytes"], has_ended=False)
        assert job["status"] == "succeeded", job["error"]
        if len(times) == 1:
            curl("-o", out, server.url + job["result"]["url"])
    return Cost(median(times), job["spilled_bytes"], has_ended=True)


def costs(
    work: Path, name: str, case: Case, size: int, builds: dict[str, str], runs: int, time_limit: int
) -> list[Cost]:
    folder = made_once(work / f"growth-{name}-{size}", lambda folder: case.write(folder, size))
    out, job = work / "out.csv", case.job(size)
    results = Results(f"{name} at {size}", out, is_sorted="order_by" in job)
    with duckdb.connect() as base:
        duckdb_seconds(base, case.sql.format(folder), out)
    results.check("DuckDB")
    measured = []
    for build, binary in builds.items():
        with Server(folder, *case.flags, binary=binary) as server:
            for path in folder.glob("*.csv"):
                server.upload(path.stem)
            measured.append(measure(server, job, runs, time_limit, out))
        if measured[-1].has_ended:
            results.check(build)
    return measured


def run(work: Path, scale: float, runs: int, only: str, names: list[str], time_limit: int) -> None:
    builds = builds_among(names)
    header("job", "size", "CPU at a tenth, s", "CPU, s", "growth", "spilled, MiB")
    for name, case in ((name, case) for name, case in CASES.items() if re.search(only, name)):
        tenth = max(round(case.size * scale / 10), 1)
        at_sizes = (costs(work, name, case, size, builds, runs, time_limit) for size in (tenth, 10 * tenth))
        for build, small, large in zip(builds, *at_sizes, strict=True):
            times = [cost.marked(f"{cost.seconds:.3f}") for cost in (small, large)]
            growth = large.marked(ratio(large.seconds / small.seconds)) if small.has_ended else ""
            row(titled(name, build), f"{10 * tenth:,}", *times, growth, large.spilled_bytes >> 20)
