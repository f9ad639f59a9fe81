"""Writes to SeaweedFS that are cut short at every step, and S3 servers that are unlike it."""

import http.client
import itertools
import math
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pyarrow as pa
import pytest

from conftest import Lake, Server, bucket_files, bucket_url, wait_until
from test_folders import at, sending
from test_typed import parquet


@contextmanager
def serving(answer):
    """A server on loopback. `answer` takes a request and its body, and gives a status, headers and a body, or None."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            if answered := answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0)))):
                status, headers, body = answered
                self.send_response_only(status)
                for name, value in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port
        server.shutdown()


class Proxy:
    """Stands before SeaweedFS. Each request that changes the bucket is a step."""

    def __init__(self, port):
        self.port = port
        self.plan()

    def plan(self, step=math.inf, refusals=0):
        """So many steps from this one on are refused. With none, this one is made and never answered."""
        self.step, self.refusals, self.steps = step, refusals, 0
        self.reached, self.released = threading.Event(), threading.Event()

    def answer(self, request, body):
        is_step = request.command not in ("GET", "HEAD")
        self.steps += is_step
        if is_step and self.step <= self.steps < self.step + self.refusals:
            self.reached.set()
            return 403, {}, b""
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as link:
            link.request(request.command, request.path, body, dict(request.headers))
            response = link.getresponse()
            headers = {name: value for name, value in response.getheaders() if name != "Transfer-Encoding"}
            answered = response.status, headers, response.read()
        if is_step and self.steps == self.step:
            released = self.released
            self.reached.set()
            released.wait()
            return None
        return answered


@pytest.fixture
def proxied(s3_port, tmp_path):
    """A writer whose requests pass a proxy, and a second server that reads the same prefix directly."""
    proxy = Proxy(s3_port)
    (tmp_path / "reader").mkdir()
    with serving(proxy.answer) as port, Server(tmp_path) as writer, Server(tmp_path / "reader") as reader:
        writer.command("connections", "add", "lake", bucket_url(tmp_path.name, port), "--write")
        yield writer, proxy, Lake(reader, bucket_url(tmp_path.name, s3_port), bucket_files(tmp_path.name, s3_port))


class Write:
    """One write to a target of its own, with the rows that it has before and after."""

    def __init__(self, lake, name, kind, mode):
        self.lake, self.folder, self.is_file = lake, name, kind == "file"
        self.path = f"{name}/k=a/0.parquet" if self.is_file else f"{name}/"
        self.old = [] if mode == "create" else [1] if self.is_file else [1, 2]
        for n, k in zip(self.old, "ab", strict=False):
            lake.write(f"{name}/k={k}/0.parquet", parquet({"n": [n]}))
        if self.is_file:
            self.spec = sending([{"n": 3}, {"n": 4}], self.path, mode)
        else:
            self.spec = sending([{"n": 3, "k": "a"}, {"n": 4, "k": "b"}], self.path, mode, partition_by=["k"])
            if self.old:
                lake.write(f"{name}/_SUCCESS", b"")
        self.new = (self.old if mode == "append" else []) + [3, 4]

    def seen(self):
        """The rows that joind sees. pyarrow must see the old or the new ones too, or be refused."""
        paths = self.lake.paths(self.folder)
        try:
            assert ([row[0] for row in self.lake.rows(self.folder)] if paths else []) in (self.old, self.new)
        except (pa.ArrowInvalid, OSError) as error:
            assert "incomplete" in str(error) and f"{self.folder}/_SUCCESS" not in paths
        answer = self.lake.server.call("POST", "/v1/join", json={"from": at(self.path)})
        assert answer.ok or "There is no" in answer.text or "no finished parts" in answer.text, answer.text
        rows = sorted(row["n"] for row in answer.json()) if answer.ok else []
        assert rows in (self.old, self.new)
        return rows

    def check_end(self, writer, job):
        """A failed job is submitted again, as its error advises."""
        if job["error"]:
            assert not writer.run(self.spec)["error"]
        assert self.seen() == self.new == [row[0] for row in self.lake.rows(self.folder)]
        paths = self.lake.paths(self.folder)
        assert self.is_file or f"{self.folder}/_SUCCESS" in paths
        assert not any("_joind" in path for path in paths)


WRITES = [("file", "create"), ("file", "replace"), ("folder", "create"), ("folder", "replace"), ("folder", "append")]


def crash_at(step, writer, proxy, start):
    """Returns the job that `start` gives, and whether it came to that step and the writer was killed there."""
    proxy.plan(step)
    job = start()
    has_ended = lambda: writer.call("GET", f"/v1/jobs/{job['id']}").json()["finished_at"]
    wait_until(lambda: proxy.reached.is_set() or has_ended())
    if proxy.reached.is_set():
        writer.__exit__()
        proxy.released.set()
    return job, proxy.reached.is_set()


def run_with_crashes(step, crashes, writer, proxy, write):
    """Returns whether the write has such a step. Later attempts crash at their first."""
    job, has_step = crash_at(step, writer, proxy, lambda: writer.call("POST", "/v1/jobs", json=write.spec).json())
    is_down = has_step
    for _ in range(crashes - 1):
        if is_down:
            write.seen()
            _, is_down = crash_at(1, writer, proxy, lambda: writer.__enter__() and job)
    proxy.plan()
    if is_down:
        write.seen()
        writer.__enter__()
    job = writer.ended(job)
    assert crashes == 3 or not job["error"], job["error"]
    write.check_end(writer, job)
    return has_step


@pytest.mark.parametrize(("kind", "mode"), WRITES)
def test_a_kill_at_any_step_leaves_the_old_rows_or_the_new(proxied, kind, mode):
    """An append is killed three times, since only there a second job would double the rows."""
    writer, proxy, lake = proxied
    for step in itertools.count(1):
        if not run_with_crashes(step, 3 if mode == "append" else 1, writer, proxy, Write(lake, f"t{step}", kind, mode)):
            break
    assert step > (1 if kind == "file" else 10)


@pytest.mark.parametrize("refusals", [1, math.inf])
@pytest.mark.parametrize(("kind", "mode"), WRITES)
def test_a_refusal_at_any_step_leaves_the_old_rows_or_the_new(proxied, kind, mode, refusals):
    writer, proxy, lake = proxied
    for step in itertools.count(1):
        write = Write(lake, f"t{step}", kind, mode)
        before = lake.paths(write.folder)
        proxy.plan(step, refusals)
        job = writer.run(write.spec)
        has_step = proxy.reached.is_set()
        proxy.plan()
        if job["error"] and refusals == 1:
            assert lake.paths(write.folder) == before
        elif job["error"] and write.seen() == write.new:
            assert mode == "replace" and "last steps" in job["error"]["detail"]
        write.check_end(writer, job)
        if not has_step:
            break
    assert step > (1 if kind == "file" else 10)


class PlainS3:
    """A bucket that takes any key and no bulk delete, and lists one key to a page."""

    def __init__(self, objects):
        self.objects = objects
        self.headers = []

    def answer(self, request, body):
        self.headers.append(request.headers)
        url = urlsplit(request.path)
        key = unquote(url.path).removeprefix("/tables").removeprefix("/")
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        stamps = {"ETag": '"1"', "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT"}
        if "list-type" in query:
            return 200, {}, self.page(query)
        if request.command == "POST":
            return 501, {}, b""
        if request.command == "PUT":
            self.objects[key] = body
            return 200, stamps, b""
        if key not in self.objects:
            return 404, {}, b""
        content = self.objects[key]
        if request.command == "DELETE":
            del self.objects[key]
            return 204, {}, b""
        if request.command == "HEAD":
            return 200, stamps, content
        first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        return 206, stamps | {"Content-Range": f"bytes {first}-{last}/{len(content)}"}, content[first : last + 1]

    def page(self, query):
        after = query.get("continuation-token", "")
        keys = sorted(key for key in list(self.objects) if key.startswith(query.get("prefix", "")) and key > after)
        listed = "".join(
            f"<Contents><Key>{key}</Key><Size>{len(self.objects[key])}</Size><ETag>&quot;1&quot;</ETag>"
            f"<LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
            for key in keys[:1]
        )
        token = f"<NextContinuationToken>{keys[0]}</NextContinuationToken>" if keys[1:] else ""
        return f"<ListBucketResult>{listed}{token}</ListBucketResult>".encode()


def test_keys_with_two_slashes_are_read_and_replaced_without_bulk_delete(tmp_path):
    bucket = PlainS3({"p/t//a b.csv": b"n\n1\n", "p/t/b.csv": b"n\n2\n", "p/u//kept.csv": b"n\n3\n"})
    with serving(bucket.answer) as port, Server(tmp_path) as server:
        server.command("connections", "add", "lake", bucket_url("p", port), "--write")
        assert server.result({"from": at("t/")}) == b"n\n1\n2\n"
        assert not server.run(sending([{"n": 9}], "t/", "replace", format="csv"))["error"]
        assert server.result({"from": at("t/")}) == b"n\n9\n"
        assert len(bucket.objects) == 3 and "p/u//kept.csv" in bucket.objects


def test_the_servers_keys_and_endpoint_stay_out_of_other_connections(tmp_path, monkeypatch):
    own, other = PlainS3({"a.csv": b"n\n1\n"}), PlainS3({"a.csv": b"n\n2\n"})
    with serving(own.answer) as own_port, serving(other.answer) as other_port:
        variables = {"ACCESS_KEY_ID": "server", "SECRET_ACCESS_KEY": "hush", "SESSION_TOKEN": "token"}
        variables |= {"ENDPOINT_URL_S3": f"http://127.0.0.1:{own_port}", "ALLOW_HTTP": "true"}
        for name, value in variables.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        elsewhere = f"endpoint=http://127.0.0.1:{other_port}&metadata_endpoint=http://127.0.0.1:{other_port}"
        with Server(tmp_path) as server:
            for name, url, bucket, key, token in [
                ("plain", "s3://tables", own, "server", "token"),
                ("keyed", f"s3://theirs:secret@tables?{elsewhere}", other, "theirs", None),
                ("public", f"s3://tables?{elsewhere}", other, None, None),
            ]:
                bucket.headers.clear()
                server.command("connections", "add", name, url)
                assert server.result({"from": {"connection": name, "path": "a.csv"}}) == bucket.objects["a.csv"]
                for headers in bucket.headers:
                    assert headers["x-amz-security-token"] == token
                    assert f"Credential={key}/" in headers["Authorization"] if key else "Authorization" not in headers
