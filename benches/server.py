"""A joind process on loopback, and a small client for it."""

import http.client
import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def status(pid: int, field: str) -> int:
    """A size from /proc, in MiB."""
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) // 1024


def busy(pid: int) -> float:
    """Seconds of processor time so far, in the program and in the kernel."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def curl(*arguments: object) -> str:
    command = ["curl", "-sSf", "--noproxy", "*", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Server:
    def __init__(
        self,
        folder: Path,
        *flags: str,
        binary: str | None = None,
        cores: int | None = None,
        keeps_indexes: bool = False,
    ) -> None:
        self.keeps_indexes = keeps_indexes
        self.cores = sorted(os.sched_getaffinity(0))[:cores]
        self.binary = binary or os.environ["JOIND_BIN"]
        self.folder, self.data, self.flags = folder, folder / "data", flags
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self) -> Self:
        shutil.rmtree(self.data, ignore_errors=True)
        command = [self.binary, "--listen", f"127.0.0.1:{self.port}", "--data-dir", str(self.data)]
        # The peers build their hash tables in every run, so joind must too.
        command += [] if self.keeps_indexes or self.binary != os.environ["JOIND_BIN"] else ["--no-kept-indexes"]
        pinned = ["taskset", "--cpu-list", ",".join(map(str, self.cores))]
        self.process = subprocess.Popen([*pinned, *command, *self.flags], stderr=subprocess.DEVNULL)
        curl("--retry", 20, "--retry-connrefused", "--retry-delay", 1, "--no-show-error", f"{self.url}/readyz")
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.data)

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port)

    def call(self, method: str, path: str, body: object = None, link: http.client.HTTPConnection | None = None) -> Any:
        link = link or self.connect()
        link.request(method, path, body if isinstance(body, bytes | None) else json.dumps(body))
        answer = link.getresponse()
        content = answer.read()
        assert answer.status < 300, content
        return json.loads(content) if answer.getheader("content-type") == "application/json" else content

    def upload(self, name: str, suffix: str = "csv") -> None:
        curl("-T", self.folder / f"{name}.{suffix}", f"{self.url}/v1/datasets/{name}")

    def wait_for(self, spec: object) -> dict[str, Any]:
        """Submits a job, and returns it once it has ended."""
        job: dict[str, Any] = self.call("POST", "/v1/jobs?wait=60", spec)
        while job["status"] in ("queued", "running"):
            job = self.call("GET", f"/v1/jobs/{job['id']}?wait=60")
        return job

    def run(self, spec: object) -> dict[str, Any]:
        job = self.wait_for(spec)
        assert job["status"] == "succeeded", job["error"]
        return job

    def add_connection(self, name: str, url: str) -> None:
        command = [self.binary, "connections", "add", name, url, "--write", "--data-dir", str(self.data)]
        subprocess.run(command, check=True, capture_output=True)

    def busy(self) -> float:
        return busy(self.process.pid)

    def peak(self) -> int:
        return status(self.process.pid, "VmHWM")
