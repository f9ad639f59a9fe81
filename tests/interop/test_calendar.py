"""Dates and times of typed files that are no plain counts: infinities, values past the calendar, pandas' periods."""

import io
import json
from datetime import datetime

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

from test_typed import parquet, table

TYPES = ["date", "timestamp", "timestamptz", "timestamp_ms", "timestamp_ns"]
MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
FREQUENCIES = [
    *(f"{unit}-{month}" for unit in "YQ" for month in MONTHS),
    *(f"W-{day}" for day in ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"]),
    *["M", "3M", "2W", "B", "D", "h", "15min", "s", "ms", "us", "ns"],
]


def upload_ends(server, folder, ty, name="t"):
    rows = "(values (1, 'infinity'), (2, '2026-01-31'), (3, '-infinity')) v(id, x)"
    duckdb.sql(f"set timezone = 'UTC'; copy (select id, x::{ty} as until from {rows}) to '{folder}/t.parquet'")
    server.upload((folder / "t.parquet").read_bytes(), name)


def ids(server, **spec):
    return server.result({"from": {"query": {"from": "t"} | spec}, "select": ["id"]}).decode().split()[1:]


@pytest.mark.parametrize("ty", TYPES)
def test_infinities_are_shown_ordered_compared_and_written(server, tmp_path, ty):
    upload_ends(server, tmp_path, ty)
    shown = server.content()
    assert shown.split()[1::2] == [b"1,infinity", b"3,-infinity"]
    assert ids(server, order_by=["until"]) == ["3", "2", "1"]
    assert ids(server, where="until > DATE '9999-12-31' AND until = 'Infinity'") == ["1"]
    for output in ("parquet", "arrow", "avro"):
        server.upload(server.content(format=output), "again")
        assert server.content("again") == shown


@pytest.mark.parametrize("ty", ["date", "timestamp_ms", "timestamp_ns"])
def test_infinities_of_different_units_are_equal_keys(server, tmp_path, ty):
    upload_ends(server, tmp_path, "timestamp")
    upload_ends(server, tmp_path, ty, "u")
    assert ids(server, joins=[{"dataset": "u", "on": ["until"]}]) == ["1", "2", "3"]


@pytest.mark.parametrize(
    "expr",
    [
        "until::date + 1",
        "until - INTERVAL '1 month'",
        "until::date",
        "date_trunc('year', until)",
        "until::timestamp(0)",
    ],
)
def test_an_infinity_that_is_moved_stays_one(server, tmp_path, expr):
    upload_ends(server, tmp_path, "timestamp")
    select = [{"expr": expr, "as": "x"}]
    assert server.result({"from": "t", "select": select}).split()[1::2] == [b"infinity", b"-infinity"]


@pytest.mark.parametrize(
    "expr",
    [
        "until - until",
        "until::date - DATE '2026-01-01'",
        "until::time",
        "extract(epoch from until)",
        "to_char(until, '%Y')",
    ],
)
def test_an_infinity_has_no_parts_and_no_distance(server, tmp_path, expr):
    upload_ends(server, tmp_path, "timestamp")
    assert "infinite date" in server.run({"from": "t", "select": [{"expr": expr, "as": "x"}]})["error"]["detail"]


@pytest.mark.parametrize(
    "values",
    [
        pa.array([2**62], pa.timestamp("ms")),
        pa.array([-(2**31)], pa.date32()),
        pa.array([[2**30]], pa.list_(pa.date32())),
        pa.array([-1], pa.time64("us")),
        pa.array([2**62], pa.duration("s")),
    ],
    ids=lambda values: str(values.type),
)
def test_a_value_that_could_not_be_shown_is_refused(server, values):
    problem = server.put(parquet({"far": values})).json()
    assert problem["code"] == "bad_value"
    assert "far" in problem["detail"]


def test_the_end_of_a_day_is_shown(server):
    server.upload(parquet({"closes": pa.array([86_400_000_000], pa.time64("us"))}))
    assert server.content() == b"closes\n24:00:00\n"


@pytest.mark.filterwarnings("ignore:.*(BDay|PeriodDtype)")
@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
def test_a_period_is_read_as_its_start(server, write):
    ordinals = [*range(-15, 15), 200, pd.NaT.value]
    frame = pd.DataFrame({freq: pd.PeriodIndex.from_ordinals(ordinals, freq=freq) for freq in FREQUENCIES})
    write(frame, out := io.BytesIO())
    types = [column["type"] for column in server.upload(out.getvalue())["columns"]]
    assert types == ["date"] * (len(FREQUENCIES) - 6) + ["timestamp"] * 6
    read = table(server)
    for freq in FREQUENCIES:
        starts = [None if period is pd.NaT else period.start_time for period in frame[freq]]
        assert [start and pd.Timestamp(start) for start in read[freq].to_pylist()] == starts, freq


@pytest.mark.parametrize("zone", ["Europe/Vienna", "Africa/Monrovia", "America/New_York"])
def test_an_offset_with_seconds_moves_no_instant(server, zone):
    micros = [-3_000_000_000_000_005, 0, 1_700_000_000_000_000]
    instants = pa.array(micros, pa.timestamp("us", zone))
    server.upload(parquet({"at": instants, "all": pa.ListArray.from_arrays([0, 1, 2, 3], instants)}))
    rows = json.loads(server.content(format="json"))
    for row, instant in zip(rows, instants.to_pylist(), strict=True):
        assert datetime.fromisoformat(row["at"]).timestamp() == instant.timestamp()
        assert row["all"] == [row["at"]]
    assert rows[-1]["at"] == instants[-1].as_py().isoformat().replace("+00:00", "Z")

    by_python = "id,at\n" + "".join(f"1,{instant}\n" for instant in instants.to_pylist())
    for text in (server.content(), by_python):
        server.upload(text)
        assert table(server)["at"].cast(pa.int64()).to_pylist() == micros
