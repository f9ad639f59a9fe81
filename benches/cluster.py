"""q5 on a scheduler and two executors, beside the embedded engine on the same server."""

import filecmp
import os
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from server import Server, free_port
from speed import job_seconds
from tables import QUERIES


def start(stack: ExitStack, log: Path, *arguments: object) -> None:
    command = [os.environ["JOIND_BIN"], *map(str, arguments)]
    process = stack.enter_context(subprocess.Popen(command, stderr=stack.enter_context(log.open("w"))))
    stack.callback(process.kill)


def run(folder: Path, runs: int) -> None:
    work = folder / "cluster"
    with ExitStack() as stack:
        work.mkdir(exist_ok=True)
        stack.callback(shutil.rmtree, work)
        address = f"127.0.0.1:{free_port()}"
        start(stack, work / "scheduler.log", "scheduler", "--listen", address)
        url, logs = f"http://{address}", [work / f"executor{n}.log" for n in (1, 2)]
        for log in logs:
            flags = ["--work-dir", log.with_suffix(""), "--task-port", free_port(), "--memory-limit", "4GiB"]
            start(
                stack, log, "executor", "--scheduler", url, "--slots", 1, "--listen", f"127.0.0.1:{free_port()}", *flags
            )
        server = stack.enter_context(Server(folder, "--cluster", url, "--storage", str(work / "shared")))
        for table in QUERIES["q5"].tables:
            server.upload(table)
        print("\n| q5 | embedded, s | cluster, s | on the cluster |\n|" + " --- |" * 4)
        for ordered in (True, False):
            times = []
            for engine in ("embedded", "cluster"):
                spec = QUERIES["q5"].spec(engine=engine, keep_order=ordered)
                times.append(median(job_seconds(server, spec, work / f"{engine}.csv") for _ in range(runs)))
            assert not ordered or filecmp.cmp(work / "embedded.csv", work / "cluster.csv", shallow=False)
            reason = server.run(spec)["engine_reason"].split("; ")[1]
            print(f"| keep_order {ordered} | {times[0]:.1f} | {times[1]:.1f} | {reason} |", flush=True)
        tasks = [log.read_text().count("task ended") for log in logs]
        print(f"\nIn order, both engines gave the same bytes. The executors ran {tasks[0]} and {tasks[1]} tasks.")
