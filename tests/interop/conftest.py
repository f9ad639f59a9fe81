"""A real joind on loopback, for tests whose files and clients come from other programs."""

import itertools
import json
import os
import random
import socket
import subprocess
import time

import pyarrow.dataset as ds
import pyarrow.fs
import pytest
import requests

BINARY = os.path.abspath(os.environ["JOIND_BIN"])
# Every client here talks to loopback alone.
os.environ["no_proxy"] = "*"
# Below those that the system hands out and above those of tests/it, so that no other suite takes one meanwhile.
PORTS = itertools.cycle(random.sample(range(31_000, 32_768), k=1_768))


def free_port():
    return next(port for port in PORTS if not is_listening(port))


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


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s3")
    credentials = [{"accessKey": "test", "secretKey": "hush"}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {role: free_port() for role in ("s3", "filer", "master", "volume")}
    command = ["weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.config=s3.json"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=50", "-s3.port.iceberg=0"]
    for role, port in ports.items():
        command += [f"-{role}.port={port}", f"-{role}.port.grpc={free_port()}"]
    with open(folder / "log", "w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, env={"PATH": os.environ["PATH"]})
    try:
        wait_until(lambda: is_listening(ports["filer"]) and is_listening(ports["s3"]))
        with requests.Session() as http:
            http.trust_env = False
            wait_until(lambda: http.put(f"http://127.0.0.1:{ports['filer']}/buckets/tables/ready", data=b"x").ok)
        yield ports["s3"]
    finally:
        process.kill()
        process.wait()


class Lake:
    """A server with the connection `lake`, and pyarrow's view of what that leads to."""

    def __init__(self, server, url, files):
        self.server = server
        self.files = files
        server.command("connections", "add", "lake", url, "--write")

    def write(self, path, content):
        if self.files.base_fs.type_name == "local":
            self.files.create_dir(os.path.dirname(path) or ".")
        with self.files.open_output_stream(path, compression=None) as out:
            out.write(content)

    def copy(self, local, folder):
        for file in local.rglob("*"):
            if file.is_file():
                self.write(f"{folder}/{file.relative_to(local)}", file.read_bytes())

    def contents(self, folder):
        return {path: self.files.open_input_stream(path, compression=None).read() for path in self.paths(folder)}

    def paths(self, folder):
        found = self.files.get_file_info(pyarrow.fs.FileSelector(folder, recursive=True, allow_not_found=True))
        return sorted(file.path for file in found if file.is_file)

    def rows(self, folder):
        table = ds.dataset(folder, filesystem=self.files, partitioning="hive").to_table()
        return sorted(tuple(row.values()) for row in table.to_pylist())


def bucket_url(prefix, port):
    return f"s3://test:hush@tables/{prefix}?endpoint=http://127.0.0.1:{port}&region=us-east-1"


def bucket_files(prefix, port):
    endpoint = f"http://127.0.0.1:{port}"
    s3 = pyarrow.fs.S3FileSystem(access_key="test", secret_key="hush", endpoint_override=endpoint, region="us-east-1")
    return pyarrow.fs.SubTreeFileSystem(f"tables/{prefix}", s3)


@pytest.fixture(params=["file", "s3"])
def lake(request, tmp_path):
    with Server(tmp_path) as server:
        if request.param == "file":
            (root := tmp_path / "the lake").mkdir()
            yield Lake(server, root.as_uri(), pyarrow.fs.SubTreeFileSystem(str(root), pyarrow.fs.LocalFileSystem()))
            return
        port = request.getfixturevalue("s3_port")
        yield Lake(server, bucket_url(tmp_path.name, port), bucket_files(tmp_path.name, port))
