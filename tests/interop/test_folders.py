"""Connections to a folder, to SeaweedFS and to a web server."""

import io
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pytest

from test_typed import parquet


def at(path, **more):
    return {"connection": "lake", "path": path, **more}


def sending(rows, path, mode, **output):
    return {"from": {"rows": rows}, "send_to": at(path, mode=mode), "output": {"format": "parquet", **output}}


def test_each_mode_leaves_what_other_programs_expect(lake):
    def send(rows, mode):
        return lake.server.run(sending([{"n": n, "k": k} for n, k in rows], "out/", mode, partition_by=["k"]))["error"]

    assert not send([(1, "a"), (2, "b/c")], "create")
    assert send([(9, "a")], "create")["code"] == "name_taken"
    assert not send([(3, "a")], "append")
    assert lake.rows("out") == [(1, "a"), (2, "b/c"), (3, "a")]
    assert not send([(4, "a")], "replace")
    assert lake.rows("out") == [(2, "b/c"), (4, "a")]
    assert "out/_SUCCESS" in lake.paths("out")
    assert lake.server.result({"from": at("out/")}) == b"n,k\n4,a\n2,b/c\n"
    assert lake.server.run(sending([{"n": 5}], "out/", "append"))["error"]["code"] == "schema_mismatch"
    assert not lake.server.run(sending([{"n": 5, "k": "c"}], "out/", "replace"))["error"]
    assert lake.rows("out") == [(5, "c")] and len(lake.paths("out")) == 2

    assert not lake.server.run(sending([{"n": 6}], "one/a b.csv", "create", format="csv"))["error"]
    assert lake.server.run(sending([{"n": 7}], "one/a b.csv", "create"))["error"]["code"] == "name_taken"
    assert lake.server.result({"from": at("one/a b.csv", read={"header": False})}) == b"column_1\nn\n6\n"


def test_where_passes_over_folders_and_gives_the_same_rows(lake):
    for year, code in [(2025, "1"), (2025, "x"), (2026, "2"), (2026, "__HIVE_DEFAULT_PARTITION__")]:
        lake.write(f"t/year={year}/code={code}/a.parquet", parquet({"n": [1, 2]}))
    lake.server.run({"from": at("t/"), "save_as": "whole"})
    filters = [
        "code = '2'",
        "year = 2026 AND n = 2",
        "code IS NULL",
        "year > 3000",
        "code = '1' OR n = 1",
        "t.code::text < '10'",
    ]
    for where in filters:
        expected = lake.server.result({"from": {"dataset": "whole", "as": "t", "where": where}})
        assert lake.server.result({"from": at("t/", where=where) | {"as": "t"}}) == expected, where
    lake.write("t/year=2027/code=3/a.parquet", b"PAR1\0 cut short")
    assert (
        lake.server.run({"from": at("t/", where="n = 1 AND year < $end"), "params": {"end": 2027}})["result"]["rows"]
        == 4
    )
    for more in ({"order_by": ["n"]}, {"distinct_on": ["n"]}, {"output": {"partition_by": ["year"]}}):
        assert lake.server.run({"from": at("t/", where="year = 2026")} | more)["status"] == "succeeded", more
    assert "year=2027" in lake.server.run({"from": at("t/"), "save_as": "kept"})["error"]["detail"]
    lake.write("t/_delta_log/0.json", b"{}")
    assert "Delta" in lake.server.run({"from": at("t/")})["error"]["detail"]


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("folder", ["year", "Year"])
def test_a_folder_hides_no_row_of_a_column_of_its_name(lake, form, folder):
    for year in (2025, 2026):
        content = {
            "csv": f"n,year\n1,{year}\n2,{year + 1}\n".encode(),
            "jsonl": f'{{"n": 1, "year": {year}}}\n{{"n": 2, "year": {year + 1}}}\n'.encode(),
            "parquet": parquet({"n": [1, 2], "year": [year, year + 1]}),
        }
        lake.write(f"t/land=no/{folder}={year}/a.{form}", content[form])
    lake.server.run({"from": at("t/"), "save_as": "whole"})
    lake.write(f"t/land=se/{folder}=2025/a.{form}", b"PAR1\0 cut short")
    for where in ("year = 2026", "year > 2026", f'"{folder}" = 2026'):
        expected = lake.server.result({"from": {"dataset": "whole", "where": where}})
        assert expected.count(b"\n") > 1
        assert lake.server.result({"from": at("t/", where=f"land = 'no' AND {where}")}) == expected, where


def test_parts_agree_on_whether_a_folder_is_also_their_column(lake):
    lake.write("t/year=2025/a.csv", b"n,year\n1,2026\n")
    lake.write("t/year=2026/a.csv", b"n\n2\n")
    assert lake.server.run({"from": at("t/")})["error"]["code"] == "schema_mismatch"


def test_a_crash_leaves_the_whole_result_once_and_no_marker_over_a_part(lake):
    """The job replaces what it reads, so an attempt that read the folder again would lose rows or double them."""
    server = lake.server
    rows = [{"n": 0, "k": k} for k in range(25)]
    assert not server.run(sending(rows, "t/", "create", partition_by=["k"]))["error"]
    spec = sending([], "t/", "replace", partition_by=["k"]) | {
        "from": at("t/"),
        "select": [{"expr": "n + 1", "as": "n"}, "k"],
    }
    start = time.monotonic()
    assert not server.run(spec)["error"]
    seconds = time.monotonic() - start
    for step in range(2, 10):
        job = server.call("POST", "/v1/jobs", json=spec).json()
        time.sleep(seconds * step / 10)
        server.__exit__()
        time.sleep(0.2)
        if "t/_SUCCESS" in lake.paths("t"):
            assert lake.rows("t") in ([(n, k) for k in range(25)] for n in (step - 1, step))
        server.__enter__()
        assert server.ended(job)["status"] == "succeeded"
        assert lake.rows("t") == [(step, k) for k in range(25)]
        assert len(lake.paths("t")) == 2 * 25 + 1


def test_no_path_and_no_link_leads_out_of_a_folder(server, tmp_path):
    (root := tmp_path / "lake").mkdir()
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/a.csv").write_text("id\n1\n")
    (root / "own.csv").write_text("id\n2\n")
    (root / "near.csv").symlink_to("own.csv")
    (root / "far.csv").symlink_to("../outside/a.csv")
    (root / "away").symlink_to(tmp_path / "outside")
    os.mkfifo(root / "pipe.csv")
    server.command("connections", "add", "lake", root.as_uri(), "--write")
    assert server.result({"from": at("near.csv")}) == b"id\n2\n"
    for path in (
        "far.csv",
        "away/",
        "away/a.csv",
        "/",
        "pipe.csv",
        "../outside/a.csv",
        str(tmp_path / "outside/a.csv"),
    ):
        assert server.run({"from": at(path)})["error"]["code"] in ("connection_failed", "invalid_job"), path
    for path in ("away/b.csv", "away/"):
        assert server.run(sending([{"n": 1}], path, "replace"))["error"]["code"] == "connection_failed"
    assert [file.name for file in (tmp_path / "outside").iterdir()] == ["a.csv"]


@pytest.mark.parametrize("lake", ["file"], indirect=True)
def test_a_replaced_file_keeps_its_mode(lake, tmp_path):
    (file := tmp_path / "the lake/a.csv").write_text("n\n0\n")
    for mode in (0o600, 0o664, 0o440):
        file.chmod(mode)
        assert not lake.server.run(sending([{"n": mode}], "a.csv", "replace", format="csv"))["error"]
        assert (file.stat().st_mode & 0o777, file.read_text()) == (mode, f"n\n{mode}\n")


def test_a_web_server_is_read_within_its_prefix_and_by_column(server):
    wide = parquet({"n": range(20_000), "noise": [os.urandom(100) for _ in range(20_000)]})
    asked = []
    sent = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            moves = {"/data/near": "/data/wide", "/data/far": "/database/x", "/data/up": "/data/%2e%2e%2fx"}
            first, _, last = self.headers.get("Range", f"bytes=0-{len(wide)}").removeprefix("bytes=").partition("-")
            body = b"id\n1\n" if self.path == "/data/cut" else wide[int(first) : int(last) + 1]
            self.send_response(302 if self.path in moves else 206 if "Range" in self.headers else 200)
            self.send_header("Location", moves.get(self.path, ""))
            self.send_header("Content-Length", len(body) + (self.path == "/data/cut"))
            self.send_header("ETag", '"1"')
            self.end_headers()
            return b"" if self.path in moves else body

        def do_GET(self):
            sent.append(self.wfile.write(self.do_HEAD()))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as web:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        server.command("connections", "add", "web", f"http://127.0.0.1:{web.server_port}/data")
        file = lambda path: {"connection": "web", "path": path}
        result = server.result({"from": file("near"), "select": ["n"], "output": {"format": "arrow"}})
        assert pa.ipc.open_file(io.BytesIO(result)).read_all()["n"].to_pylist() == list(range(20_000))
        assert sum(sent) < len(wide) / 5
        for path in ("far", "up", "cut"):
            assert server.run({"from": file(path)})["error"]["code"] == "connection_failed", path
        assert {path.rsplit("/", 1)[0] for path in asked} == {"/data"} and not any("%" in path for path in asked)
        web.shutdown()
