"""A scheduler and executors of one core each: from bucket to bucket, and q5 beside the embedded engine."""

import filecmp
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

from bucket import BUCKET, Bucket
from measures import job_seconds
from server import Server, busy, free_port, status
from tables import QUERIES

TPCH_PARTS = 8
LAKE_JOB = {
    "from": {"connection": "lake", "path": "lineitem/"},
    "joins": [
        {"connection": "lake", "path": "orders/", "as": "o", "on": [{"left": "l_orderkey", "right": "o_orderkey"}]}
    ],
    "keep_order": False,
    "output": {"format": "parquet", "partition_by": ["l_shipmode"]},
    "send_to": {"connection": "lake", "path": "joined/", "mode": "replace"},
}


class Roles:
    """The scheduler and the executors, which end with `stack`."""

    def __init__(self, stack: ExitStack, work: Path) -> None:
        self.stack, self.work = stack, work
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        self.scheduler = self.start([], "scheduler", "--listen", address)
        self.executors: list[int] = []

    def start(self, prefix: list[str], *arguments: object) -> int:
        command = [*prefix, os.environ["JOIND_BIN"], *map(str, arguments)]
        process = self.stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        self.stack.callback(process.kill)
        return process.pid

    def add_executor(self) -> None:
        core = sorted(os.sched_getaffinity(0))[len(self.executors)]
        flags = ["--scheduler", self.url, "--listen", f"127.0.0.1:{free_port()}", "--task-port", free_port()]
        flags += ["--slots", 1, "--memory-limit", "4GiB", "--work-dir", self.work / f"executor{core}"]
        self.executors.append(self.start(["taskset", "--cpu-list", str(core)], "executor", *flags))


def make_tpch(folder: Path, scale: float) -> Path:
    tpch = folder / "tpch"
    generator = Path(sys.executable).with_name("tpchgen-cli")
    flags = [f"-s{scale}", f"--parts={TPCH_PARTS}", "--tables=lineitem,orders", f"--output-dir={tpch}"]
    subprocess.run([str(generator), "parquet", *flags], check=True)
    return tpch


def print_line(name: str, server: Server, spec: object, groups: list[list[int]], runs: int) -> dict[str, Any]:
    """The median time after one run that is not counted, and the mean processor time of each group of processes."""
    job = server.run(spec)
    before = [sum(map(busy, group)) for group in groups]
    times = []
    for _ in range(runs):
        server.call("DELETE", f"/v1/jobs/{job['id']}")
        start = time.perf_counter()
        job = server.run(spec)
        times.append(time.perf_counter() - start)
    used = [(sum(map(busy, group)) - start) / runs for group, start in zip(groups, before, strict=True)]
    cells = " | ".join(f"{seconds:.2f}" for seconds in [median(times), *used])
    print(f"| {name} | {cells} | {used[0] / sum(used[:-1]):.1%} |", flush=True)
    return job


def bucket_to_bucket(folder: Path, scale: float, runs: int) -> None:
    with ExitStack() as stack:
        work = Path(stack.enter_context(TemporaryDirectory(dir=folder)))
        bucket = stack.enter_context(Bucket(work / "bucket"))
        stack.enter_context(mock.patch.dict(os.environ, bucket.variables))
        parts = list(make_tpch(work, scale).glob("*/*.parquet"))
        for part in parts:
            bucket.put(part, f"lake/{part.parent.name}/{part.name}")
        roles = Roles(stack, work)
        server = stack.enter_context(Server(work, "--cluster", roles.url, "--storage", f"s3://{BUCKET}/joind"))
        server.add_connection("lake", f"s3://{BUCKET}/lake")
        groups = [[server.process.pid], [roles.scheduler], roles.executors, [bucket.process.pid]]
        print("\n| engine | s | CPU, s: service | scheduler | executors | SeaweedFS | the service's share |")
        print("|" + " --- |" * 7)
        rows = print_line("embedded", server, LAKE_JOB | {"engine": "embedded"}, groups, runs)["result"]["rows"]
        for name in ("one executor", "two executors"):
            roles.add_executor()
            job = print_line(name, server, LAKE_JOB | {"engine": "cluster"}, groups, runs)
            assert job["result"]["rows"] == rows
        size = sum(part.stat().st_size for part in parts) >> 20
        print(f"\n{size} MiB gave {rows:,} rows in {job['result']['bytes'] >> 20} MiB; {job['engine_reason']}.")
        print(f"The scheduler's peak was {status(roles.scheduler, 'VmHWM')} MiB.")


def q5(folder: Path, runs: int) -> None:
    with ExitStack() as stack:
        work = Path(stack.enter_context(TemporaryDirectory(dir=folder)))
        roles = Roles(stack, work)
        roles.add_executor()
        roles.add_executor()
        server = stack.enter_context(Server(folder, "--cluster", roles.url, "--storage", str(work / "shared")))
        for table in QUERIES["q5"].tables:
            server.upload(table)
        print("\n| q5 | embedded, s | cluster, s | ratio | on the cluster |\n|" + " --- |" * 5)
        for ordered in (True, False):
            times = []
            for engine in ("embedded", "cluster"):
                spec = QUERIES["q5"].spec(engine=engine, keep_order=ordered)
                times.append(median(job_seconds(server, spec, work / f"{engine}.csv") for _ in range(runs)))
            assert not ordered or filecmp.cmp(work / "embedded.csv", work / "cluster.csv", shallow=False)
            reason = server.run(spec)["engine_reason"].split("; ")[1]
            cells = f"{times[0]:.2f} | {times[1]:.2f} | {times[1] / times[0]:.1f}× | {reason}"
            print(f"| keep_order {ordered} | {cells} |", flush=True)


def run(folder: Path, scale: float, runs: int, only: str) -> None:
    if re.search(only, "bucket"):
        bucket_to_bucket(folder, scale, runs)
    if re.search(only, "q5"):
        q5(folder, runs)
