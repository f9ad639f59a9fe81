"""Connections to the PostgreSQL that .ci/with-postgres starts."""

import io
import json
import os
import time
from decimal import Decimal

import psycopg
import pyarrow.parquet as pq
import pytest

from conftest import Server, wait_until

URL = os.environ["JOIND_TEST_POSTGRES"]

# Each type with values at its edges.
VALUES = {
    "smallint": ["-32768", "0"],
    "integer": ["2147483647"],
    "bigint": ["-9223372036854775808"],
    "numeric(12,2)": ["1.50", "-0.01"],
    "numeric": ["1.10", "12345678901234567890.123456789012345678"],
    "numeric ": ["NaN", "1" + "0" * 60, "Infinity"],
    "real": ["0.1", "3.4028235e38", "NaN"],
    "double precision": ["-0", "5e-324", "0.30000000000000004", "-Infinity"],
    "boolean": ["true", "false"],
    "text": ["", " ", "\\N", "NULL", "a\tb\nc\r\\", '"é😀",', "\\.", "007"],
    "varchar(5)": ["ab "],
    "char(4)": ["a"],
    "bytea": ["", "\\x00ff", "\\x" + "ab" * 200],
    "date": ["0001-01-01", "9999-12-31"],
    "date ": ["infinity", "0044-03-15 BC"],
    "time": ["00:00:00", "23:59:59.999999"],
    "time ": ["24:00:00"],
    "timetz": ["09:30:00+05:30"],
    "timestamp": ["2026-01-31 09:30:00.000001"],
    "timestamptz": ["2026-03-29 02:30:00+02", "1800-01-01 00:00:00+00"],
    "timestamptz(0)": ["-infinity"],
    "interval": ["1 year 2 mons -3 days 04:05:06.7"],
    "uuid": ["6f1c1e0e-8d0a-4a57-9a0e-3c5d1f2b7a10"],
    "json": ['{"b": 1.50,  "a": "\\\\"}'],
    "jsonb": ['{"a": [1, null]}', "null", '"text"'],
    "inet": ["10.0.0.0/8"],
    "money": ["12.34"],
    "bit(3)": ["010"],
    "int4range": ["[1,5)"],
    "integer[]": ["{}", "{1,NULL}"],
    "integer[] ": ["{{1,2},{3,4}}", "[0:1]={5,6}"],
    "text[]": ['{"","NULL",NULL,"a,\\"b\\\\","{x} y"}'],
    "numeric[]": ["{1.50,NaN}"],
    "float8[]": ["{1e+300,NaN}"],
    "boolean[]": ["{t,f}"],
    "bytea[]": ['{"\\\\x00"}'],
    "jsonb[]": ['{"[1]","{\\"a\\": 1}"}'],
    "timestamptz[]": ['{"2026-01-01 00:00:00+00"}'],
}


@pytest.fixture
def db():
    with psycopg.connect(URL, autocommit=True) as connection:
        connection.execute("drop schema public cascade; create schema public")
        yield connection


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path) as running:
        running.command("connections", "add", "db", URL, "--write")
        yield running


def table(name):
    return {"connection": "db", "table": name}


def succeeds(server, spec):
    job = server.run(spec | {"output": {"format": "none"}})
    assert not job["error"], job["error"]
    return job


def test_a_round_trip_changes_no_value_and_no_type(server, db):
    columns = ", ".join(f'"c ""{n}" {ty}' for n, ty in enumerate(VALUES))
    db.execute(f'create table "Odd ""name""; --" ({columns})')
    for row in range(max(map(len, VALUES.values())) + 1):
        values = [own[row] if row < len(own) else None for own in VALUES.values()]
        db.execute(f'insert into "Odd ""name""; --" values ({", ".join(["%s"] * len(values))})', values)
    succeeds(server, {"from": table('public.Odd "name"; --'), "save_as": "kept"})
    server.restart()
    succeeds(server, {"from": "kept", "send_to": table('"a.b"')})

    def contents(name):
        types = "select attname, format_type(atttypid, atttypmod) from pg_attribute where attrelid = %s::regclass and attnum > 0"
        return db.execute(f"select t::text from {name} t").fetchall(), db.execute(types, [name]).fetchall()

    assert contents('"a.b"') == contents('"Odd ""name""; --"')
    read = pq.read_table(io.BytesIO(server.content("kept", format="parquet")))
    by_type = {ty: column[0] for ty, column in zip(VALUES, read.columns, strict=True)}
    assert by_type["timestamptz(0)"].value == -(2**63 - 1)
    assert [by_type[ty].as_py() for ty in ("numeric(12,2)", "text", "bytea")] == [Decimal("1.50"), "", b""]
    assert by_type["text[]"].as_py() == ["", "NULL", None, 'a,"b\\', "{x} y"]


def test_a_computed_column_does_not_get_the_type_of_its_source(server, db):
    db.execute("create table t as select 9.99::numeric(3,2) as n, 32767::smallint as i from generate_series(1, 2)")
    select = [{"expr": "sum(n)", "as": "n"}, {"expr": "max(i) + 1", "as": "i"}, {"expr": "max(n) / 4", "as": "q"}]
    succeeds(server, {"from": table("T"), "group_by": [], "select": select, "send_to": table("u")})
    assert db.execute("select * from u").fetchall() == [(Decimal("19.98"), 32768, Decimal("2.4975"))]


def test_modes_and_what_would_be_rounded(server, db):
    db.execute("create table t (id integer primary key, price numeric(5,2), day date)")

    def send(row, mode):
        return server.run({"from": {"rows": [row]}, "send_to": table("t") | {"mode": mode}})["error"] or {}

    assert send({"id": 1}, "create")["code"] == "name_taken"
    assert not send({"ID": 1, "price": 1.5}, "append")
    assert "duplicate key" in send({"id": 1}, "append")["detail"]
    assert send({"id": 2, "price": 1.234}, "append")["code"] == "bad_value"
    assert send({"id": 2, "day": "2026-01-01T09:30:00"}, "append")["code"] == "bad_value"
    assert send({"id": 2, "other": 1}, "append")["code"] == "schema_mismatch"
    assert send({"id": None, "price": 1, "day": None}, "replace")["code"] == "connection_failed"
    assert db.execute("select id, price::text from t").fetchall() == [(1, "1.50")]
    assert not send({"tags": ["a"], "about": {"n": 1}}, "replace")
    assert db.execute("select * from t").fetchall() == [(["a"], {"n": 1})]


def test_only_the_needed_columns_are_fetched_and_a_source_that_breaks_off_saves_nothing(server, db):
    db.execute("create view t as select n, 1 / (50000 - n) as risky from generate_series(1, 60000) n")
    assert succeeds(server, {"from": table("t"), "select": ["n"]})["result"]["rows"] == 60_000
    db.execute(
        "create view cut as select n, case when n = 50000 then pg_terminate_backend(pg_backend_pid()) end as ends"
        " from generate_series(1, 600000) n"
    )
    for name in ("t", "cut", "missing"):
        assert server.run({"from": table(name), "save_as": "kept"})["error"]["code"] == "connection_failed"
    assert server.call("GET", "/v1/datasets").json()["items"] == []


@pytest.mark.parametrize("moment", ["during the copy", "during the commit", "during a commit that fails"])
def test_a_crash_leaves_the_whole_result_once(server, db, moment):
    """A trigger holds the transaction at one moment, for as long as the test has a lock."""
    fails = "if nextval('tries') = 1 then raise 'refused'; end if;" if moment.endswith("fails") else ""
    deferred = "" if moment.endswith("copy") else "deferrable initially deferred"
    db.execute(f"""create table t (id integer); insert into t values (-1); create sequence tries;
        create function hold() returns trigger language plpgsql as $$
            begin perform pg_advisory_xact_lock(7); {fails} return null; end $$;
        create constraint trigger held after insert on t {deferred} for each row when (new.id = 5) execute function hold();
        select pg_advisory_lock(7)""")
    server.upload("id\n" + "".join(f"{n}\n" for n in range(1000)))
    job = server.call("POST", "/v1/jobs", json={"from": "t", "send_to": table("t") | {"mode": "append"}}).json()
    wait_until(lambda: db.execute("select 1 from pg_locks where locktype = 'advisory' and not granted").fetchall())
    server.restart()
    time.sleep(0.5)
    assert db.execute("select count(*) from t").fetchone() == (1,)
    db.execute("select pg_advisory_unlock(7)")
    job = server.ended(job)
    assert (job["status"], job["attempts"], job["result"]["rows"]) == ("succeeded", 2, 1000)
    assert db.execute("select count(*), count(distinct id) from t").fetchone() == (1001, 1001)


def test_a_workspace_has_its_own_connections_and_no_secret_is_shown(server):
    server.command("connections", "add", "far", "postgres://ada:hunter2@127.0.0.1:1/db", "--workspace", "other")
    keys = {name: server.command("keys", "create", "--workspace", name).strip() for name in ("default", "other")}
    far = {"connection": "far", "table": "t"}
    server.http.headers["Authorization"] = f"Bearer {keys['default']}"
    assert server.run({"from": far})["error"]["code"] == "unknown_connection"
    server.http.headers["Authorization"] = f"Bearer {keys['other']}"
    assert server.call("GET", "/v1/connections").json()["items"] == [
        {"name": "far", "kind": "postgres", "write": False}
    ]
    assert server.run({"from": {"rows": []}, "send_to": far})["error"]["status"] == 403
    job = server.run({"from": far})
    assert job["error"]["code"] == "connection_failed"
    assert "hunter2" not in json.dumps(job) + server.log.read_text() + server.command("connections", "list")
