"""A real joind on loopback, for tests whose files and clients come from other programs."""

import os
import socket
import subprocess
import time

import pytest
import requests

BINARY = os.path.abspath(os.environ["JOIND_BIN"])
# Every client here talks to loopback alone.
os.environ["no_proxy"] = "*"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(is_ready, seconds=60):
    deadline = time.monotonic() + seconds
    while not is_ready():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    def __init__(self, folder, *flags):
        self.data = folder / "data"
        self.log = folder / "log"
        self.flags = flags
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = requests.Session()
        self.http.trust_env = False

    def __enter__(self):
        command = [BINARY, "serve", "--listen", f"127.0.0.1:{self.port}", "--data-dir", self.data, *self.flags]
        with open(self.log, "ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(lambda: self.process.poll() is not None or is_listening(self.port))
        assert self.call("GET", "/readyz").ok
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.__exit__()
        self.__enter__()

    def command(self, *words):
        """Runs one of joind's commands on this server's data directory."""
        done = subprocess.run([BINARY, *words, "--data-dir", self.data], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def call(self, method, path, **options):
        return self.http.request(method, self.url + path, timeout=300, **options)

    def put(self, body, name="t", **read):
        return self.call("PUT", f"/v1/datasets/{name}", params=read, data=body)

    def upload(self, body, name="t", **read):
        return checked(self.put(body, name, **read)).json()

    def append(self, body, name="t", **read):
        return self.call("POST", f"/v1/datasets/{name}/rows", params=read, data=body)

    def content(self, name="t", **output):
        return checked(self.call("GET", f"/v1/datasets/{name}/content", params=output)).content

    def ended(self, job):
        while job["status"] in ("queued", "running"):
            job = checked(self.call("GET", f"/v1/jobs/{job['id']}?wait=30")).json()
        return job

    def run(self, spec):
        """The job once it has ended, or where it is refused, only its error."""
        answer = self.call("POST", "/v1/jobs", json=spec)
        return self.ended(answer.json()) if answer.ok else {"error": answer.json()}

    def result(self, spec):
        job = self.run(spec)
        assert not job["error"], job["error"]
        return checked(self.call("GET", job["result"]["url"])).content


def checked(answer):
    assert answer.ok, answer.text
    return answer


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("joind")) as running:
        yield running
    assert "panicked" not in running.log.read_text()
