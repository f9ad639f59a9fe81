"""Parquet, Arrow and Avro that other programs write, and that they read back."""

import io
import json
import uuid
from datetime import datetime
from decimal import Decimal

import duckdb
import fastavro
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from test_text import zipped


def parquet(columns, **options):
    pq.write_table(pa.table(columns), out := io.BytesIO(), **options)
    return out.getvalue()


def table(server):
    return pq.read_table(io.BytesIO(server.content(format="parquet")))


def test_int96_is_microseconds_at_any_depth_unless_it_has_finer_digits(server):
    never = datetime(9999, 12, 31, 1, 2, 3, 4)
    columns = {
        "plain": [datetime(2026, 1, 1), None],
        "nested": [{"label": "a", "times": [never, None]}, None],
        "fine": pa.array([1, None], pa.timestamp("ns")),
    }
    server.upload(parquet(columns, use_deprecated_int96_timestamps=True, store_schema=False))
    assert table(server).equals(pa.table(columns))


def test_sql_servers_last_instant_goes_into_parquet(server):
    server.upload("id,until\n1,2026-01-01 00:00:00.1234567\n2,9999-12-31 23:59:59.9999999\n")
    assert table(server)["until"].to_pylist() == [datetime(2026, 1, 1, microsecond=123456), datetime.max]


def test_intervals_keep_their_months(server, tmp_path):
    term = "interval '14 months 3 days 1.5 seconds'"
    duckdb.sql(f"copy (select {term} as term, [{term}, null] as terms) to '{tmp_path}/t.parquet'")
    server.upload((tmp_path / "t.parquet").read_bytes())
    expected = pa.MonthDayNano([14, 3, 1_500_000_000])
    rows = pa.ipc.open_file(server.content(format="arrow")).read_all().to_pylist()
    assert rows == [{"term": expected, "terms": [expected, None]}]


def test_duckdbs_types_come_back(server, tmp_path):
    values = """1::tinyint a, 18446744073709551615::ubigint b, 1.50::decimal(38, 2) c, 0.1::float d, 'é' e, '\\xff'::blob f,
        date '0001-01-01' g, time '09:30:00.5' h, timestamp '9999-12-31' i, {'x': [1, null]} j, map {'k': 1} k"""
    duckdb.sql(f"copy (select {values}) to '{tmp_path}/in.parquet'")
    server.upload((tmp_path / "in.parquet").read_bytes())
    (tmp_path / "out.parquet").write_bytes(server.content(format="parquet"))
    assert duckdb.sql(f"from '{tmp_path}/out.parquet'").fetchall() == duckdb.sql(f"select {values}").fetchall()


def test_a_named_range_index_is_a_column(server):
    frame = pd.DataFrame({"n": range(5)}, index=pd.RangeIndex(20, 5, -3, name="id"))
    frame.to_feather(feather := io.BytesIO())
    for body in (frame.to_parquet(row_group_size=2), feather.getvalue()):
        server.upload(body)
        assert table(server).to_pydict() == {"n": [0, 1, 2, 3, 4], "id": [20, 17, 14, 11, 8]}
    assert len(server.upload(frame.reset_index(drop=True).to_parquet())["columns"]) == 1


def test_every_stream_in_a_file_is_read(server):
    out = io.BytesIO()
    for ids in ([1, 2], [3]):
        with pa.ipc.new_stream(out, pa.schema({"id": pa.int64()})) as stream:
            stream.write_table(pa.table({"id": ids}))
    assert server.upload(out.getvalue())["rows"] == 3
    assert server.put(out.getvalue()[:-20]).status_code == 422


def test_what_polars_writes_is_read(server):
    frame = pl.DataFrame({"n": [1, None], "kind": pl.Series(["a", "b"], dtype=pl.Categorical), "tags": [["x"], []]})
    for write in (frame.write_parquet, frame.write_ipc, frame.write_ipc_stream, frame.write_ndjson):
        write(out := io.BytesIO())
        server.upload(out.getvalue())
        assert table(server).to_pylist() == frame.to_dicts()


def test_integers_of_128_bits_are_refused_by_name(server):
    frame = pl.DataFrame({"wide": [1]}, schema={"wide": pl.Int128})
    for write in (frame.write_parquet, frame.write_ipc):
        write(out := io.BytesIO())
        assert '"wide" has integers of 128 bits' in server.put(out.getvalue()).json()["detail"]


def test_parts_widen_and_drift(server):
    parts = {
        "day=1/a.parquet": parquet(
            {"n": pa.array([-1], pa.int8()), "note": [None], "x": pa.array([None], pa.float64())}
        ),
        "day=2/a.parquet": parquet({"note": ["b"], "n": pa.array([2**32 - 1], pa.uint32()), "x": ["text"]}),
        "day=3/a.parquet": parquet({"n": [Decimal("0.5")], "note": pa.array([None], pa.int32()), "x": ["more"]}),
    }
    expected = {
        "n": [-1, 2**32 - 1, Decimal("0.5")],
        "note": [None, "b", None],
        "x": [None, "text", "more"],
        "day": [1, 2, 3],
    }
    server.upload(zipped(parts))
    assert table(server).to_pydict() == expected

    parts["day=4/a.parquet"] = parquet({"new": [[1]]})
    assert server.put(zipped(parts)).json()["code"] == "schema_mismatch"
    server.upload(zipped(parts), new_columns="allow")
    assert table(server).select(["x", "new"]).to_pydict() == {"x": [*expected["x"], None], "new": [None] * 3 + [[1]]}

    parts["day=4/a.parquet"] = parquet({"n": [1], "note": [5], "x": ["y"]})
    assert server.put(zipped(parts)).json()["code"] == "schema_mismatch"


def record(**types):
    return {"type": "record", "name": "row", "fields": [{"name": name, "type": ty} for name, ty in types.items()]}


def as_avro(schema):
    return {"from": "t", "output": {"format": "avro", "avro_schema": schema}}


def test_avro_enums_and_fixed_uuids_are_written(server):
    key = uuid.uuid4()
    rows = [{"id": str(key), "size": size, "others": ["S", size], "n": n} for n in range(30_000) for size in "ML"]
    server.upload("".join(json.dumps(row) + "\n" for row in rows))
    schema = record(
        id={"type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid"},
        size=["null", {"type": "enum", "name": "Size", "symbols": ["S", "M", "L"]}],
        others={"type": "array", "items": "Size"},
        n="long",
    )
    written = server.result(as_avro(schema))
    assert list(fastavro.reader(io.BytesIO(written))) == [row | {"id": key.bytes} for row in rows]
    server.upload(written, "back")
    assert json.loads(server.content("back", format="json")) == rows

    schema["fields"][1]["type"][1]["symbols"] = ["S", "M"]
    assert '"L" is none of' in server.run(as_avro(schema))["error"]["detail"]


@pytest.mark.parametrize(
    ("value", "ty", "fits"),
    [
        ("0.1", "float", True),
        ("16777217", "float", False),
        ("1234567.89", "float", False),
        ("1.2345678912e+0", "float", False),
        ("1234567.89", "double", True),
        ("9007199254740993", "double", False),
        ("NaN", "float", True),
    ],
)
def test_an_avro_float_cuts_no_digit(server, value, ty, fits):
    server.upload(f"v\n{value}\n", header="true")
    error = server.run(as_avro(record(v=ty)))["error"]
    assert not error if fits else "lose digits" in error["detail"]
