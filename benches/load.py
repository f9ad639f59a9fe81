"""The service under load: polls beside busy workers, many small jobs, and a long list."""

import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles

from server import Server, status, timed
from tables import QUERIES

CLIENTS, JOBS, LISTED = 64, 10_000, 100_000


def polls(server: Server) -> None:
    for table in QUERIES["q5"].tables:
        server.upload(table)
    ids = [server.call("POST", "/v1/jobs", QUERIES["q5"].spec())["id"] for _ in range(8)]
    link, times = server.connect(), []
    while server.call("GET", f"/v1/jobs/{ids[-1]}", link=link)["status"] == "queued":
        times.append(timed(lambda: server.call("GET", f"/v1/jobs/{ids[0]}", link=link)))
        time.sleep(0.005)
    print(f"\nPolls with every worker on q5: p99 {quantiles(times, n=100)[98] * 1e3:.1f} ms, of {len(times)}.")


def small_jobs(server: Server) -> None:
    for name in ("a", "b"):
        server.call(
            "PUT", f"/v1/datasets/{name}", (f"id,{name}\n" + "".join(f"{n},{name}{n}\n" for n in range(100))).encode()
        )

    def join(_: int) -> None:
        job = server.run({"from": "a", "joins": [{"dataset": "b", "on": "id"}]})
        assert server.call("GET", job["result"]["url"]).count(b"\n") == 101

    with ThreadPoolExecutor(CLIENTS) as pool:
        for part in range(1, 5):
            seconds = timed(lambda: list(pool.map(join, range(JOBS // 4))))
            files, resident = len(os.listdir(f"/proc/{server.process.pid}/fd")), status(server.process.pid, "VmRSS")
            print(
                f"After {part * JOBS // 4} small jobs, none failed: {JOBS / 4 / seconds:.0f} a second, {resident} MiB, {files} open files."
            )


def long_list(server: Server) -> None:
    with closing(sqlite3.connect(server.data / "catalog.sqlite", timeout=30)) as catalog, catalog:
        for copy in range(LISTED // JOBS - 1):
            insert = "INSERT INTO jobs (id, workspace, status, body) SELECT id || ?, workspace, status, body FROM jobs LIMIT ?"
            catalog.execute(insert, [f"-{copy}", JOBS])
    for query in ("", "?status=failed", "?status=succeeded&cursor=500"):
        seconds = median(timed(lambda query=query: server.call("GET", f"/v1/jobs{query}")) for _ in range(20))  # type: ignore[misc]
        print(f"GET /v1/jobs{query} among {LISTED} jobs: {seconds * 1e3:.1f} ms.")


def run(folder: Path) -> None:
    with Server(folder) as server:
        polls(server)
    with Server(folder) as server:
        small_jobs(server)
        long_list(server)
