"""Folders that other programs wrote: what is read of them, and what a write leaves of them."""

import gzip
import io
import json
import zipfile
from datetime import UTC, datetime

import deltalake
import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from test_folders import at, sending
from test_typed import parquet

ROW = {"n": 9, "k": "a"}


def refusal(lake, spec):
    """The code with which a job fails, having changed nothing in the folder `t`."""
    before = lake.contents("t")
    error = lake.server.run(spec)["error"]
    assert error and lake.contents("t") == before, spec
    return error["code"]


def send(lake, *arguments, **output):
    error = lake.server.run(sending(*arguments, **output))["error"]
    assert not error, error


def test_a_delta_table_is_neither_read_nor_written(lake, tmp_path):
    deltalake.write_deltalake(tmp_path / "delta", pa.table({"n": [1, 2], "k": ["a", "a"]}), partition_by=["k"])
    deltalake.DeltaTable(tmp_path / "delta").delete("n = 1")
    lake.copy(tmp_path / "delta", "t/delta")
    part = lake.paths("t/delta/k=a")[0]
    for path in ("t/", "t/delta/", "t/delta/k=a/", "t/delta/k=a", part):
        assert refusal(lake, {"from": at(path)}) == "bad_file", path
    for path in ("t/", "t/delta/", "t/delta/k=a/", "t/delta/k=new/", part):
        assert refusal(lake, sending([{"n": 9}], path, "replace")) == "bad_file", path
    send(lake, [ROW], "t/beside/", "create")


@pytest.mark.parametrize("log", ["metadata/v1.metadata.json", ".hoodie/hoodie.properties"])
def test_a_partition_of_iceberg_or_hudi_is_neither_read_nor_written(lake, log):
    lake.write(f"t/{log}", b"{}")
    lake.write("t/data/k=a/0.parquet", parquet({"n": [1]}))
    assert refusal(lake, {"from": at("t/data/k=a/")}) == "bad_file"
    assert refusal(lake, sending([{"n": 9}], "t/data/k=a/", "append")) == "bad_file"


@pytest.mark.parametrize("lake", ["file"], indirect=True)
def test_a_link_into_a_table_does_not_hide_its_log(lake, tmp_path):
    deltalake.write_deltalake(tmp_path / "the lake/t", pa.table({"n": [1], "k": ["a"]}), partition_by=["k"])
    (tmp_path / "the lake/latest").symlink_to("t/k=a")
    assert refusal(lake, sending([{"n": 9}], "latest/", "replace")) == "bad_file"


def test_a_replace_leaves_all_but_the_parts(lake):
    others = {"t/README.md": b"n,k\n", "t/notes.txt": b"kept", "t/docs/a.png": b"\x89PNG\0\0", "t/_log/a.csv": b"x\n"}
    parts = {"t/a.csv": b"n,k\n1,a\n", "t/b.csv.gz": gzip.compress(b'"k","n"\r\nb,2\r\n'), "t/000000_0": b"n,k\n3,c\n"}
    for path, content in (others | parts).items():
        lake.write(path, content)
    send(lake, [ROW], "t/", "replace", format="csv")
    left = lake.contents("t")
    assert others.items() <= left.items() and not parts.keys() & left.keys()


def test_files_that_do_not_fit_stop_a_write(lake):
    both = ("replace", "append")
    cases = [
        ("a.parquet", parquet({"n": [1], "k": ["a"]}), "csv", both),
        ("000000_0", parquet({"n": [1], "k": ["a"]}), "csv", both),
        ("a.csv", b"n,k\n1,a\n", "parquet", both),
        ("a.csv", b"n;k\n1;a\n", "csv", both),
        ("a.csv", b"k,n\na,1\n", "csv", ["append"]),
        ("a.json", b'[{"n": 1, "k": "a"}]', "jsonl", both),
        ("a.jsonl", b'{"n": 1, "other": 2}\n', "jsonl", both),
        ("a.parquet", parquet({"n": [1], "other": ["a"]}), "parquet", both),
        ("a.parquet", parquet({"n": ["one"], "k": ["a"]}), "parquet", ["append"]),
        ("other/a.parquet", parquet({"id": [1]}), "parquet", both),
        ("other/a.parquet", parquet({"n": [1], "k": ["a"]}), "parquet", ["replace"]),
        ("a.csv.bak", b"n,k\n1,a\n", "csv", ["replace"]),
    ]
    for number, (name, content, form, modes) in enumerate(cases):
        lake.write(f"t/{number}/{name}", content)
        for mode in modes:
            assert refusal(lake, sending([ROW], f"t/{number}/", mode, format=form)) == "schema_mismatch", (name, mode)
    assert refusal(lake, sending([ROW], "t/0", "replace")) == "invalid_job"
    assert refusal(lake, sending([ROW], "rates.parquet", "create", format="csv")) == "invalid_job"
    assert refusal(lake, sending([ROW], "t/0/", "recreate")) == "invalid_job"


@pytest.mark.parametrize("lake", ["file"], indirect=True)
def test_each_format_takes_its_own_columns_and_no_others(lake):
    outputs = [{"format": form} for form in ("csv", "tsv", "json", "jsonl", "parquet", "avro", "arrow")]
    outputs += [{"format": "csv", "header": False}, {"format": "jsonl", "compression": "zstd"}]
    for number, output in enumerate(outputs):
        for mode in ("create", "append", "replace"):
            send(lake, [ROW], f"t/{number}/", mode, **output)
            other = sending([ROW | {"more": 1}], f"t/{number}/", "append", **output)
            assert refusal(lake, other) == "schema_mismatch", output
        assert len(lake.paths(f"t/{number}")) == 2


def test_text_without_a_header_meets_only_its_like(lake):
    headerless = {"format": "csv", "header": False}
    lake.write("t/0/customers.csv", b"name,balance\nBob,12\n")
    lake.write("t/1/part-00000", b"1,a\n")
    send(lake, [ROW], "t/2/", "create", format="csv")
    send(lake, [{"id": 1, "city": "Oslo"}], "t/3/", "create", format="csv")
    for number in range(4):
        for mode, more in [("replace", {}), ("append", {}), ("append", {"ragged": True})]:
            assert refusal(lake, sending([ROW], f"t/{number}/", mode, **headerless, **more)) == "schema_mismatch"
    send(lake, [{"n": None, "k": "k"}, ROW], "t/own/", "create", null="none", **headerless)
    send(lake, [ROW], "t/own/", "replace", null="none", **headerless)


@pytest.mark.parametrize("lake", ["file"], indirect=True)
def test_workbooks_are_added_to_a_folder_and_read_one_by_one(lake):
    for mode in ("create", "append"):
        send(lake, [ROW], "t/", mode, format="xlsx")
    books = [path for path in lake.paths("t") if path.endswith(".xlsx")]
    assert [lake.server.result({"from": at(path)}) for path in books] == [b"n,k\n9,a\n"] * 2
    assert refusal(lake, {"from": at("t/")}) == "bad_file"


def test_a_replace_without_partitions_replaces_all_partitions(lake):
    send(lake, [ROW, {"n": 1, "k": "b"}], "t/", "create", partition_by=["k"])
    send(lake, [ROW], "t/", "replace")
    assert lake.rows("t") == [(9, "a")]


def test_a_folder_without_parts_is_told_from_one_that_is_missing(lake):
    assert not lake.server.run(sending([ROW], "t/", "create", partition_by=["k"]) | {"where": "n = 0"})["error"]
    assert refusal(lake, {"from": at("t/")}) == refusal(lake, {"from": at("t")}) == "empty_file"
    missing = lake.server.run({"from": at("u/")})["error"]
    assert missing["code"] == "connection_failed" and "again" not in missing["detail"]


def test_a_column_of_nulls_fits_any_type(lake):
    lake.write("t/a.parquet", parquet({"n": pa.array([None], pa.string()), "k": ["a"]}))
    send(lake, [ROW], "t/", "append")
    send(lake, [{"n": None, "k": "b"}], "t/", "append")


@pytest.mark.parametrize("writer", ["pyarrow", "duckdb"])
def test_a_partition_is_replaced_however_it_was_spelled(lake, tmp_path, writer):
    pairs = [
        ["New York/Å+", "New York"],
        [None, "NULL"],
        [1.0, 1.5],
        [datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC), datetime(2026, 1, 2, tzinfo=UTC)],
    ]
    for number, values in enumerate(pairs):
        old = pa.table({"n": [1, 2], "k": values})
        local = tmp_path / f"local{number}"
        if writer == "pyarrow":
            pq.write_to_dataset(old, local, partition_cols=["k"])
        else:
            duckdb.from_arrow(old).write_parquet(str(local), partition_by=["k"])
        lake.copy(local, f"t{number}")
        lake.server.upload(parquet({"n": [9], "k": old["k"][:1]}))
        spec = sending([], f"t{number}/", "replace", partition_by=["k"]) | {"from": "t"}
        assert not lake.server.run(spec)["error"]
        assert [row[0] for row in lake.rows(f"t{number}")] == [2, 9], values


def test_a_number_replaces_its_padded_partition_and_a_text_does_not(lake):
    for folder, month, left in [("numbers", 1, [9]), ("texts", "1", [1, 9])]:
        lake.write(f"{folder}/month=01/a.parquet", parquet({"n": [1]}))
        lake.server.upload(parquet({"n": [9], "month": [month]}))
        spec = sending([], f"{folder}/", "replace", partition_by=["month"]) | {"from": "t"}
        assert not lake.server.run(spec)["error"]
        assert [row[0] for row in lake.rows(folder)] == left


def zipped(files):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return out.getvalue()


def test_unfinished_files_are_not_read(lake):
    names = ["b.csv._COPYING_", "c.csv.tmp", "_temporary/0/d.csv", "e.tmp/f.csv", ".k=1.csv.crc"]
    files = {"t/a.csv": b"n\n1\n"} | {f"t/{name}": b"n\n2\n" for name in names}
    for path, content in (files | {"t/README": b"Our numbers.\n"}).items():
        lake.write(path, content)
    lake.server.upload(zipped(files))
    for source in (at("t/"), at("t"), "t"):
        assert lake.server.result({"from": source}) == b"n\n1\n"


def test_sparks_log_says_which_parts_count(lake):
    def batch(*names):
        logged = [{"path": f"hdfs://old:9000/sink/k=a%2520b/{name}.csv", "action": "add"} for name in names]
        return "\n".join(["v1", *map(json.dumps, logged)]).encode()

    files = {f"t/s/k=a%20b/{n}.csv": f"n\n{n}\n".encode() for n in range(1, 6)}
    log = {"0": batch(5), "1.compact": batch(1, 2), "2": batch(3), ".3.tmp": batch(4)}
    files |= {f"t/s/_spark_metadata/{name}": content for name, content in log.items()}
    for path, content in files.items():
        lake.write(path, content)
    lake.server.upload(zipped(files))
    for source in (at("t/"), at("t/s/"), at("t/s/k=a%20b/"), "t"):
        assert lake.server.result({"from": source, "select": ["n"]}) == b"n\n1\n2\n3\n", source
    assert refusal(lake, sending([{"n": 9}], "t/s/k=a%20b/", "append", format="csv")) == "bad_file"
    lake.write("t/s/_spark_metadata/4", batch(6))
    assert "batch 3" in lake.server.run({"from": at("t/s/")})["error"]["detail"]
    lake.write("t/s/_spark_metadata/3", batch())
    assert "6.csv" in lake.server.run({"from": at("t/s/")})["error"]["detail"]


def test_the_write_of_another_server_is_undone_only_once_it_has_expired(lake):
    job = "11111111-1111-4111-8111-111111111111"

    def leave_journal(year, added):
        journal = {"job": job, "expires_at": f"{year}-01-01T00:00:00Z", "added": [added]}
        journal |= {name: [] for name in ("removed", "guards", "old_markers", "new_markers")}
        lake.write(f"t/s/_joind/{job}.json", json.dumps(journal).encode())

    for path, n in [("t/s/k=a/old.parquet", 1), ("t/s/k=a/new.parquet", 2), ("t/beside.parquet", 3)]:
        lake.write(path, parquet({"n": [n]}))
    append = sending([ROW], "t/s/", "append", partition_by=["k"])
    leave_journal(2000, "../beside.parquet")
    assert refusal(lake, append) == "connection_failed"
    leave_journal(2999, "k=a/new.parquet")
    assert lake.server.result({"from": at("t/s/k=a/")}) == b"n\n1\n"
    assert refusal(lake, append) == "connection_failed"
    leave_journal(2000, "k=a/new.parquet")
    assert not lake.server.run(append)["error"]
    assert lake.rows("t/s") == [(1, "a"), (9, "a")]
