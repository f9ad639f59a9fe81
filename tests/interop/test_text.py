"""Delimited text and archives, as other programs write them."""

import csv
import gzip
import io
import random
import tarfile
import zipfile

import pandas as pd
import pyarrow.parquet as pq
import pytest
import zstandard


def values(server):
    return [list(row.values()) for row in pq.read_table(io.BytesIO(server.content(format="parquet"))).to_pylist()]


def awkward_rows(count, letters):
    pick = random.Random(count)
    return [[n, "x" + "".join(pick.choices(letters, k=pick.randrange(12))) + "y"] for n in range(count)]


def written(rows, **dialect):
    csv.writer(out := io.StringIO(), lineterminator="\n", **dialect).writerows([["id", "note"], *rows])
    return out.getvalue().encode()


def zipped(parts):
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    return out.getvalue()


@pytest.mark.parametrize("delimiter", ",;\t")
def test_escapes_are_read_across_every_cut_between_chunks(server, delimiter):
    rows = awkward_rows(60_000, 'an"\\\n,;\t')
    escaping = {"delimiter": delimiter, "escapechar": "\\", "doublequote": False}
    server.upload(written(rows, quoting=csv.QUOTE_NONNUMERIC, **escaping))
    assert values(server) == rows
    server.upload(written(rows, quoting=csv.QUOTE_NONE, **escaping), escape="\\", delimiter=delimiter)
    assert values(server) == rows


def test_backslashes_beside_doubled_quotes_are_text(server):
    rows = awkward_rows(60_000, 'an"\\\n,')
    assert server.upload(written(rows))["warnings"] == []
    assert values(server) == rows


def test_the_first_escape_may_come_late(server):
    rows = [[n, "plain"] for n in range(40_000)] + [[1, 'a "b" c'], [2, '12", wide'], [3, 'ends "']]
    made = server.upload(written(rows, escapechar="\\", doublequote=False, quoting=csv.QUOTE_NONNUMERIC))
    assert made["read"]["escape"] == "\\"
    assert values(server) == rows


def test_a_late_null_word_is_pointed_out(server):
    (warning,) = server.upload(written([[n, "plain"] for n in range(40_000)] + [[1, "NULL"]]))["warnings"]
    assert (warning["code"], warning["line"]) == ("ambiguous_values", 40_002)


@pytest.mark.parametrize("lines", [1, 29, 30, 31, 150])
def test_details_of_any_length_are_skipped(server, lines):
    details = "Instrument\n" + "".join(f"setting {n},{n}\n" for n in range(lines))
    server.upload(details + "nm,counts,note\n" + "400,12,x\n" * 5)
    assert values(server) == [[400, 12, "x"]] * 5


def test_pandas_index_is_a_column(server):
    frame = pd.DataFrame({"town": ["Oslo", "Lund"]}, index=["a", "b"]).assign(n=[1, 2])
    for label in (None, False):
        server.upload(frame.to_csv(index_label=label))
        assert values(server) == [["a", "Oslo", 1], ["b", "Lund", 2]]


def test_what_gzip_and_zstd_read_is_read(server):
    long_window = zstandard.ZstdCompressor(compression_params=zstandard.ZstdCompressionParameters(window_log=31))
    with long_window.stream_writer(out := io.BytesIO(), closefd=False) as stream:
        stream.write(b"id\n1\n2\n")
    for body in (gzip.compress(b"id\n1\n") + gzip.compress(b"2\n") + bytes(70_000), out.getvalue()):
        server.upload(body)
        assert values(server) == [[1], [2]]
    assert server.put(gzip.compress(b"id\n1\n") + b"\0\0more").status_code == 422


def test_other_files_are_named_for_what_they_are(server):
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a_long_name.csv"))
    bodies = {
        "tar archive": out.getvalue(),
        "picture": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
        "Delta": zipped({"t/_delta_log/0.json": "{}", "t/a.csv": "id\n1\n"}),
        "Iceberg": zipped({"t/metadata/v1.metadata.json": "{}"}),
        "Hudi": zipped({"t/.hoodie/hoodie.properties": "", "t/a.csv": "id\n1\n"}),
    }
    for name, body in bodies.items():
        assert name in server.put(body).json()["detail"]
    assert server.upload("BMI,id\n22,1\n")["rows"] == 1


def test_parts_meet_by_name(server):
    parts = {"1.csv": "id,a\n1,x\n", "2.csv": "A,id\ny,2\n", "3.csv": "b,id\n5,3\n"}
    assert "new_columns=allow" in server.put(zipped(parts)).json()["detail"]
    made = server.upload(zipped(parts), new_columns="allow")
    assert [column["nulls"] for column in made["columns"]] == [0, 1, 2]
    assert values(server) == [[1, "x", None], [2, "y", None], [3, None, 5]]


def test_appends_and_results_may_bring_new_columns(server):
    server.upload("id,a\n1,x\n")
    assert server.append("id,b\n2,5\n").status_code == 422
    assert [column["nulls"] for column in server.append("id,b\n2,5\n", new_columns="allow").json()["columns"]] == [
        0,
        1,
        1,
    ]
    server.upload("id,c\n3,true\n", "more")
    save = {"name": "t", "mode": "append"}
    assert server.run({"from": "more", "save_as": save})["error"]["code"] == "schema_mismatch"
    assert not server.run({"from": "more", "save_as": save | {"new_columns": "allow"}})["error"]
    assert values(server) == [[1, "x", None, None], [2, None, 5, None], [3, None, None, True]]


@pytest.mark.parametrize(
    ("first", "read", "appended", "gives"),
    [
        ("25/02/2026", {}, "03/04/2026", "2026-04-03"),
        ("02/25/2026", {}, "03/04/2026", "2026-03-04"),
        ("25/02/2026", {}, "04/30/2026", "2026-04-30"),
        ("01.02.26", {"date_format": "%d.%m.%y"}, "03.04.26", "2026-04-03"),
        ("1.200,50", {}, "1.234", "1234"),
        ("1.200,50", {}, "1,234", "1.234"),
        ("1200.50", {}, "1.234", "1.234"),
        ("1200.50", {}, "1,234", "1234"),
    ],
)
def test_an_append_is_read_as_the_files_before_it(server, first, read, appended, gives):
    server.upload(f"id;v\n1;{first}\n", **read)
    assert server.append(f"id;v\n2;{appended}\n").ok
    assert server.content().decode().endswith(f"2,{gives}\n")


@pytest.mark.parametrize("index", [True, False])
def test_a_printed_frame_gives_its_cells(server, index):
    pick = random.Random(3)
    names = ["Ada Lind", "Bo", "Cy de Ek", "Åse Berg-Dahl"]
    rows = [[n * n, pick.choice(names), pick.choice(["Oslo", "New York"]), n] for n in range(3000)]
    made = server.upload(pd.DataFrame(rows, columns=["id", "full name", "town", "n"]).to_string(index=index).encode())
    assert made["read"]["delimiter"] == "aligned"
    assert [row[-4:] for row in values(server)] == rows


def test_single_quotes_are_read_across_every_cut_between_chunks(server):
    rows = awkward_rows(60_000, "abcdefgh'\",;")
    made = server.upload(written(rows, quotechar="'", quoting=csv.QUOTE_NONNUMERIC))
    assert made["read"]["quote"] == "'"
    assert values(server) == rows
