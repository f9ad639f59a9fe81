"""A joind process on loopback, and a small client for it."""

import ctypes
import http.client
import json
import math
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

OWN_BUILD = "joind"


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def status(pid: int, field: str) -> int:
    """A size from /proc, in MiB."""
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) // 1024


def busy(pid: int) -> float:
    """Seconds of processor time so far, in the program and in the kernel. /proc has them only to a hundredth."""
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


def curl(*arguments: object) -> str:
    command = ["curl", "-sSf", "--noproxy", "*", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Refusal(Exception):
    def __init__(self, problem: bytes) -> None:
        super().__init__(problem)
        self.detail = str(json.loads(problem)["detail"])


class Server:
    def __init__(
        self,
        folder: Path,
        *flags: str,
        binary: str | None = None,
        cores: int | None = None,
        keeps_indexes: bool = False,
        data: str = "data",
    ) -> None:
        self.keeps_indexes = keeps_indexes
        self.cores = sorted(os.sched_getaffinity(0))[:cores]
        self.binary = binary or os.environ["JOIND_BIN"]
        self.folder, self.data, self.flags = folder, folder / data, flags
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self) -> Self:
        shutil.rmtree(self.data, ignore_errors=True)
        command = [self.binary, "--listen", f"127.0.0.1:{self.port}", "--data-dir", str(self.data)]
        # The peers build their hash tables in every run, so joind must too.
        if not self.keeps_indexes and b"--no-kept-indexes" in subprocess.check_output([self.binary, "--help"]):
            command.append("--no-kept-indexes")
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
        if answer.status >= 300:
            raise Refusal(content)
        return json.loads(content) if answer.getheader("content-type") == "application/json" else content

    def upload(self, name: str, suffix: str = "csv") -> None:
        curl("-T", self.folder / f"{name}.{suffix}", f"{self.url}/v1/datasets/{name}")

    def wait_for(self, spec: object, seconds: float = math.inf) -> dict[str, Any]:
        """Submits a job, and returns it once it has ended, or as it is after so many seconds."""
        deadline = time.monotonic() + seconds
        job: dict[str, Any] = self.call("POST", f"/v1/jobs?wait={math.ceil(min(seconds, 60))}", spec)
        while job["status"] in ("queued", "running") and (left := deadline - time.monotonic()) > 0:
            job = self.call("GET", f"/v1/jobs/{job['id']}?wait={math.ceil(min(left, 60))}")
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

    def forget_peak(self) -> None:
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")


def builds_among(peers: list[str]) -> dict[str, str]:
    """The binary under test, and those that paths among the peers name, by their titles."""
    return {OWN_BUILD: os.environ["JOIND_BIN"]} | {peer: peer for peer in peers if "/" in peer}


@contextmanager
def servers(folder: Path, builds: dict[str, str], *flags: str) -> Iterator[dict[str, Server]]:
    """A server of each build, all up at once so that they can take turns."""
    with ExitStack() as stack:
        yield {
            build: stack.enter_context(Server(folder, *flags, binary=binary, data=f"data{n}"))
            for n, (build, binary) in enumerate(builds.items())
        }
