"""What other clients cost a small job, how soon work stops, and what a long series of appends costs."""

import gzip
import json
import os
import resource
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from server import Server, curl, timed

SLOW_CLIENTS = 500
# Each slow client moves this many bytes a second.
SLOW_RATE = 2000
SAMPLES = 200
APPENDS = 5000
SMALL_JOIN = {"from": "a", "joins": [{"dataset": "b", "on": "id"}]}


def table(column: str, rows: int, width: int = 8) -> bytes:
    return (f"id,{column}\n" + "".join(f"{n},{f'{column}{n}':x<{width}}\n" for n in range(rows))).encode()


def milliseconds(work: Callable[[], object], samples: int = SAMPLES) -> float:
    return median(timed(work) for _ in range(samples)) * 1e3


def request(server: Server, head: str) -> socket.socket:
    link = socket.socket()
    link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    link.connect(("127.0.0.1", server.port))
    link.sendall(f"{head}\r\nHost: localhost\r\n\r\n".encode())
    return link


@contextmanager
def slow_clients(server: Server, downloads: list[str]) -> Iterator[None]:
    """Uploads and downloads that trickle until the block ends."""
    row = b"1," + b"x" * (SLOW_RATE - 3) + b"\n"
    has_ended = threading.Event()
    with ExitStack() as links:
        heads = (f"PUT /v1/datasets/slow{n} HTTP/1.1\r\nContent-Length: {10**9}" for n in range(SLOW_CLIENTS))
        uploaders = [links.enter_context(request(server, head)) for head in heads]
        heads = (f"GET {downloads[n % len(downloads)]} HTTP/1.1" for n in range(SLOW_CLIENTS))
        downloaders = [links.enter_context(request(server, head)) for head in heads]

        def trickle() -> None:
            while not has_ended.is_set():
                for uploader, downloader in zip(uploaders, downloaders, strict=True):
                    uploader.sendall(row)
                    assert downloader.recv(SLOW_RATE), "the server closed a download"
                    time.sleep(1 / SLOW_CLIENTS)

        thread = threading.Thread(target=trickle)
        thread.start()
        # Every download has started, and the work on those that are made on the spot is done or waits.
        time.sleep(20)
        yield
        assert thread.is_alive()
        has_ended.set()
        thread.join()


def beside_slow_clients(server: Server) -> None:
    for name in ("a", "b"):
        (server.folder / f"{name}.csv").write_bytes(table(name, 100))
        server.upload(name)
    server.call("PUT", "/v1/datasets/large", table("text", 100_000, 90))
    downloads = [server.run({"from": "large"})["result"]["url"], "/v1/datasets/large/content"]
    form = [f"-Fa=@{server.folder}/a.csv", f"-Fb=@{server.folder}/b.csv", "-Fon=id", "-o", os.devnull]

    def measure(title: str) -> None:
        job = milliseconds(lambda: server.call("GET", server.run(SMALL_JOIN)["result"]["url"]))
        call = median(float(curl(*form, "-w%{time_total}", f"{server.url}/v1/join")) for _ in range(SAMPLES)) * 1e3
        print(f"{title}: a small job {job:.1f} ms, a one-call join {call:.1f} ms, peak {server.peak()} MiB.")

    measure("\nIdle")
    with slow_clients(server, downloads):
        measure(f"Beside {SLOW_CLIENTS} slow uploads and {SLOW_CLIENTS} slow downloads")


def seconds_until_idle(server: Server) -> float:
    """Work gives its memory back as its last thread ends."""

    def wait() -> None:
        while b"joind_memory_reserved_bytes 0\n" not in server.call("GET", "/metrics"):
            time.sleep(0.005)

    return timed(wait)


def stops(server: Server) -> None:
    server.call("PUT", "/v1/datasets/a", table("a", 200, 10_000))
    server.call("PUT", "/v1/datasets/b", table("b", 3000, 9_000))
    server.call("PUT", "/v1/datasets/many", table("key", 5_000_000))
    server.call("PUT", "/v1/datasets/other", table("KEY", 5_000_000))
    report = {"from": "many", "joins": [{"dataset": "other", "on": [{"left": "key", "right": "KEY"}]}], "report": True}
    jobs = {
        "levenshtein": {"from": "a", "joins": [{"dataset": "b", "condition": "levenshtein(a.a, b.b) < 0"}]},
        "a pattern": {"from": "a", "joins": [{"dataset": "b", "condition": "regexp_like(a.a, '(x+x+)+y' || b.id)"}]},
        "a report": report,
    }
    for title, spec in jobs.items():
        slowest = 0.0
        for delay in (0.2, 0.5, 1, 2, 3):
            job = server.call("POST", "/v1/jobs", spec)
            time.sleep(delay)
            if server.call("GET", f"/v1/jobs/{job['id']}")["status"] == "running":
                start = time.perf_counter()
                server.call("POST", f"/v1/jobs/{job['id']}/cancel")
                seconds_until_idle(server)
                slowest = max(slowest, time.perf_counter() - start)
        print(f"Cancelling {title}: stopped within {slowest:.2f} s.")

    spec_part = (
        f"--B\r\nContent-Disposition: form-data; name=spec\r\n\r\n{json.dumps(jobs['levenshtein'])}\r\n--B--\r\n"
    )
    head = (
        f"POST /v1/join HTTP/1.1\r\nContent-Type: multipart/form-data; boundary=B\r\nContent-Length: {len(spec_part)}"
    )
    with request(server, head) as link:
        link.sendall(spec_part.encode())
        time.sleep(1)
    print(f"Hanging up on a one-call join: stopped within {seconds_until_idle(server):.2f} s.")

    newlines = server.folder / "newlines.gz"
    newlines.write_bytes(gzip.compress(b"\n" * 10**8) * 50)
    answer = curl(
        "--no-fail",
        "-T",
        newlines,
        "-o",
        os.devnull,
        "-w%{http_code} in %{time_total} s",
        f"{server.url}/v1/datasets/t",
    )
    newlines.unlink()
    print(f"5 GB of gzipped newlines: {answer}.")


def appends(server: Server) -> None:
    header, *rows = table("a", APPENDS + 1).splitlines(keepends=True)
    server.call("PUT", "/v1/datasets/b", table("b", APPENDS))
    server.call("PUT", "/v1/datasets/whole", header + b"".join(rows))
    server.call("PUT", "/v1/datasets/a", header + rows[0])
    times = []
    for row in rows[1:]:
        start = time.perf_counter()
        server.call("POST", "/v1/datasets/a/rows", header + row)
        times.append((time.perf_counter() - start) * 1e3)
    print(
        f"Appends of one row: {median(times[25:75]):.1f} ms at the 50th, {median(times[-50:]):.1f} ms at the {APPENDS}th."
    )
    time.sleep(2)
    appended = milliseconds(lambda: server.run(SMALL_JOIN))
    whole = milliseconds(lambda: server.run({**SMALL_JOIN, "from": "whole"}))
    print(f"A join on that table: {appended:.1f} ms, and on the same rows uploaded whole {whole:.1f} ms.")


def run(folder: Path) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with Server(folder, "--memory-limit", "256MiB") as server:
        beside_slow_clients(server)
    with Server(folder) as server:
        stops(server)
    with Server(folder) as server:
        appends(server)
