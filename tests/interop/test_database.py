"""Connections to the PostgreSQL that .ci/with-postgres starts."""

import contextlib
import io
import json
import os
import select
import signal
import socket
import socketserver
import ssl
import subprocess
import threading
from datetime import timedelta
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
    "interval ": ["infinity", "3000000 hours"],
    "interval day to hour": ["-1 day 2 hours"],
    "uuid": ["6f1c1e0e-8d0a-4a57-9a0e-3c5d1f2b7a10"],
    "json": ['{"b": 1.50,  "a": "\\\\"}'],
    "jsonb": ['{"a": [1, null]}', "null", '"text"'],
    "inet": ["10.0.0.0/8"],
    "money": ["12.34", "-92233720368547758.08"],
    "money[]": ["{1000.5,NULL}"],
    "char(2)[]": ["{a}"],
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
    items = [{"expr": "sum(n)", "as": "n"}, {"expr": "max(i) + 1", "as": "i"}, {"expr": "max(n) / 4", "as": "q"}]
    succeeds(server, {"from": table("T"), "group_by": [], "select": items, "send_to": table("u")})
    assert db.execute("select * from u").fetchall() == [(Decimal("19.98"), 32768, Decimal("2.4975"))]


def test_modes_and_what_would_be_rounded(server, db):
    db.execute("create table t (id integer primary key, price numeric(5,2), day date)")

    def send(row, mode):
        return server.run({"from": {"rows": [row]}, "send_to": table("t") | {"mode": mode}})["error"] or {}

    assert send({"id": 1}, "create")["code"] == "name_taken"
    assert not send({"ID": 1, "price": 1.5}, "append")
    assert "Key (id)=(1) already exists" in send({"id": 1}, "append")["detail"]
    assert send({"id": 2, "price": 1.234}, "append")["code"] == "bad_value"
    assert send({"id": 2, "day": "2026-01-01T09:30:00"}, "append")["code"] == "bad_value"
    assert send({"id": 2, "other": 1}, "append")["code"] == "schema_mismatch"
    assert send({"id": None, "price": 1, "day": None}, "replace")["code"] == "bad_value"
    assert db.execute("select id, price::text from t").fetchall() == [(1, "1.50")]
    assert not send({"tags": ["a"], "about": {"n": 1}}, "recreate")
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


def sent(server, source, mode="append", name="t", **spec):
    """The error of a job that sends a dataset or some rows, which is empty where it succeeded."""
    source = source if isinstance(source, str) else {"rows": source}
    return server.run({"from": source, "send_to": table(name) | {"mode": mode}} | spec)["error"] or {}


def rows(db, query):
    return db.execute(query).fetchall()


def lines(server, spec):
    return server.result(spec).decode().splitlines()[1:]


def test_replace_keeps_the_table_and_its_partitions_and_an_older_snapshot_its_rows(server, db):
    db.execute("""create table t (id integer primary key, n text) partition by range (id);
        create table low partition of t for values from (0) to (10); create table high partition of t default;
        insert into t values (1, 'old'), (20, 'old'); create table other (n integer);
        create table kept (id integer references t deferrable); insert into kept values (1);
        create function never() returns trigger language plpgsql as $$ begin raise 'truncated'; end $$;
        create trigger never before truncate on t execute function never()""")
    with psycopg.connect(URL) as reader:
        reader.execute("set transaction isolation level repeatable read; select from other")
        assert not sent(server, [{"n": "new", "id": 1}, {"n": "new", "id": 30}], "replace")
        assert rows(reader, "select id from t order by id") == [(1,), (20,)]
    for other in [{"id": 1}, {"id": 1, "n": "a", "more": 1}]:
        assert sent(server, [other], "replace")["code"] == "schema_mismatch"
    assert 'referenced from table "kept"' in sent(server, [{"id": 2, "n": "a"}], "replace")["detail"]
    assert not sent(server, [{"id": 40, "n": "newer"}], "replace", "high")
    assert rows(db, "select * from t order by id") == [(1, "new"), (40, "newer")]


@pytest.mark.parametrize(
    "setup",
    [
        "create table other () inherits (t); insert into other values (1)",
        "create table other (id integer references t on delete cascade); insert into other values (1)",
        "create table other (id integer references t on delete set null); insert into other values (1)",
        "create table other as select 1 as id; create rule keep as on delete to t do instead nothing",
    ],
)
def test_replace_is_refused_where_it_would_change_other_rows_or_keep_its_own(server, db, setup):
    db.execute(f"create table t (id integer primary key); insert into t values (1); {setup}")
    assert sent(server, [{"id": 2}], "replace")["code"] == "invalid_job"
    assert rows(db, "select id from only t union all select id from other") == [(1,), (1,)]


def test_no_retry_is_advised_that_would_fail_again(server, db):
    db.execute("""create table t (id integer primary key deferrable initially deferred, x text) partition by range (id);
        create table low partition of t for values from (0) to (10); insert into t values (1)""")
    errors = [sent(server, [row]) for row in ({"id": 1}, {"id": 50}, {"id": 2, "x": "a\0b"})]
    errors += [sent(server, [{"id": 1}], "create", "nowhere.t"), server.run({"from": table("missing")})["error"]]
    assert [error["code"] for error in errors] == ["bad_value"] * 3 + ["connection_failed"] * 2
    assert not [error for error in errors if "again" in error["detail"]]


def test_rules_on_insert_fire_and_a_view_takes_rows(server, db):
    db.execute("""create table t (id integer); create table log (id integer);
        create rule added as on insert to t do also insert into log values (new.id);
        create rule removed as on delete to t do also delete from log where id = old.id; insert into t values (1);
        create table u (id integer); create view small as select * from u where id < 10 with check option""")
    assert not sent(server, [{"id": 2}], "replace")
    assert rows(db, "table log") == [(2,)]
    assert not sent(server, [{"id": 3}], name="small")
    assert sent(server, [{"id": 30}], name="small")["code"] == "bad_value"
    assert rows(db, "table u") == [(3,)]


def test_recreate_takes_no_table_out_of_its_parent(server, db):
    db.execute("""create table t (id integer) partition by range (id); create table part partition of t default;
        create table u (id integer); create table child () inherits (u); create view v as select 1 as id;
        insert into t values (1); insert into child values (1)""")
    for name in ("part", "child", "v"):
        assert sent(server, [{"id": 2}], "recreate", name)["code"] == "invalid_job"
    assert rows(db, "table t union all table u") == [(1,), (1,)]


def test_a_new_table_has_plain_types_for_those_that_a_database_defines(server, db):
    db.execute("""create type mood as enum ('ok'); create type pair as (a integer); create domain price as numeric(5,2);
        create table t as select 'ok'::mood as a, '{ok}'::mood[] as b, '(1)'::pair as c, 1::price as d, 'x'::"char" as e""")
    succeeds(server, {"from": table("t"), "send_to": table("u")})
    types = "select format_type(atttypid, atttypmod) from pg_attribute where attrelid = 'u'::regclass and attnum > 0"
    assert [ty for (ty,) in rows(db, types + " order by attnum")] == ["text", "text", "text", "numeric(5,2)", "text"]


def test_replace_removes_what_a_writer_commits_while_it_waits(server, db):
    db.execute("create table t (id integer)")
    spec = {"from": {"rows": [{"id": 2}]}, "send_to": table("t") | {"mode": "replace"}}
    with psycopg.connect(URL) as writer:
        writer.execute("insert into t values (1)")
        job = server.call("POST", "/v1/jobs", json=spec).json()
        waiting_backend(db)
    assert server.ended(job)["status"] == "succeeded"
    assert rows(db, "select id from t") == [(2,)]


def test_a_name_means_one_table_for_reading_and_writing(server, db):
    db.execute("create table orders as select 1 as id")
    assert sent(server, [{"id": 2}], "create", "Orders")["code"] == "name_taken"
    assert not sent(server, [{"id": 2}], "append", "Public.Orders")
    assert not sent(server, [{"id": 3}], "create", '"Orders"')
    for name, ids in [("orders", ["1", "2"]), ("ORDERS", ["1", "2"]), ("Orders", ["3"])]:
        assert lines(server, {"from": table(name)}) == ids


# A column's type, a cell of CSV, and what arrives or the code that refuses it.
ARRIVALS = [
    ("date", "03/04/2024", "ambiguous_values"),
    ("date", "25/04/2024", "2024-04-25"),
    ("date", "01/2026", "2026-01-01"),
    ("date", "today", "bad_value"),
    ("date", "2026-01-01T00:00:00+02:00", "bad_value"),
    ("daterange", "[03/04/2024,)", "bad_value"),
    ("daterange", "[2024-04-03,)", "[2024-04-03,)"),
    ("text", "03/04/2024", "03/04/2024"),
    ("integer", "01234", "ambiguous_values"),
    ("integer", "0x1F", "bad_value"),
    ("integer", "1.0", "1"),
    ("bigint", "-1.5e+3", "-1500"),
    ("integer", "1.5", "bad_value"),
    ("smallint", "40000.0", "bad_value"),
    ("numeric", "1,234", "ambiguous_values"),
    ("numeric", "12E3", "bad_value"),
    ("numeric", "$1,200.50", "1200.50"),
    ("numeric", "9%", "0.09"),
    ("money", "0.125", "bad_value"),
    ("money", "1200.5", "$1,200.50"),
    ("price", "0.125", "bad_value"),
    ("price[]", "{0.5,0.125}", "bad_value"),
    ("price[]", "{0.5,NULL}", "{0.50,NULL}"),
    ("time", "09:30:00+02", "bad_value"),
    ("timetz(0)", "09:30:00.5+02", "bad_value"),
    ("timestamp", "2026-01-01 09:30 Europe/Oslo", "bad_value"),
    ("timestamptz", "2026-01-01 09:30", "bad_value"),
    ("interval", "37:30", "37:30:00"),
    ("interval", "3 days", "3 days"),
    ("interval", "-00:00:00.5", "-00:00:00.5"),
    ("interval", "5", "bad_value"),
    ("interval(0)", "00:00:01.5", "bad_value"),
    ("interval year", "14 mons", "bad_value"),
    ("interval minute to second", "10:30", "10:30:00"),
    ("name", "x" * 64, "bad_value"),
    ("varchar(2)", "ab ", "bad_value"),
    ("bytea", "C:\\101", "bad_value"),
]


def test_a_value_arrives_as_it_is_meant_or_is_refused(server, db):
    db.execute("create domain cents as numeric(5,2); create domain price as cents")
    found = []
    for ty, cell, _ in ARRIVALS:
        db.execute(f"drop table if exists t; create table t (x {ty})")
        server.upload(f'x,y\n"{cell}",1\n', header="true", trim="false")
        error = sent(server, "t", select=["x"])
        found.append((ty, cell, error.get("code") or rows(db, "select x::text from t")[0][0]))
    assert found == ARRIVALS


def test_binary_goes_only_into_bytea_and_a_duration_is_an_interval(server, db):
    db.execute("create table t (x text)")
    binary = [{"expr": "CAST(x AS bytea)", "as": "x"}]
    assert sent(server, [{"x": "ab"}], select=binary)["code"] == "bad_value"
    duration = [{"expr": "CAST(x AS timestamp) - timestamp '2026-01-01 00:00:01.5'", "as": "x"}]
    assert not sent(server, [{"x": "2026-01-01 00:00:00"}], "recreate", select=duration)
    assert rows(db, "select x from t") == [(timedelta(seconds=-1.5),)]


def test_keys_and_orders_are_those_of_postgresql(server, db):
    db.execute("""create extension citext;
        create table a (id integer, code char(5), mail citext, price money, took interval);
        insert into a values (1, 'ab', 'Ada@x', 1000, '10 days'), (2, 'c', 'ADA@X', 9, '1 mon'),
            (3, 'd', 'bo@x', -20, '1 day 30:00:00');
        create table b as select 'ab'::char(3) as code, 'ada@X'::citext as mail""")

    def ids(**spec):
        return "".join(lines(server, {"from": table("a") | {"as": "a"}, "select": ["id"]} | spec))

    assert ids(joins=[table("b") | {"as": "b", "on": "code"}]) == "1"
    assert ids(joins=[table("b") | {"as": "b", "on": "mail"}]) == "12"
    assert ids(where="mail = 'BO@x'") == "3"
    assert ids(select=["mail"], distinct=True) == "Ada@xbo@x"
    assert ids(select=["id", "price"], order_by=["price"]) == "3,-20.002,9.001,1000.00"
    assert ids(select=["id", "took"], order_by=["took"]) == "3,1 day 30:00:001,10 days2,1 mon"
    succeeds(server, {"from": table("a"), "send_to": table("again")})
    assert rows(db, "select count(*) from again where mail = 'ada@x'") == [(2,)]


def test_the_defaults_of_a_session_change_no_value(server, db):
    server.command("connections", "add", "odd", URL + "&options=-c%20array_nulls%3Doff", "--write")
    db.execute("create table t as select array['a', null, 'NULL'] as x")
    odd = {"connection": "odd"}
    succeeds(server, {"from": odd | {"table": "t"}, "send_to": odd | {"table": "u"}})
    assert rows(db, "select x from u") == [(["a", None, "NULL"],)]


def test_generated_columns_are_computed_and_row_security_holds(server, db):
    db.execute("""drop role if exists clerk; create role clerk login;
        create table t (id integer generated always as identity, n integer, twice integer generated always as (2 * n) stored);
        insert into t (n) values (1), (-1); alter table t enable row level security;
        create policy positive on t using (n > 0); grant usage on schema public to clerk; grant all on t to clerk""")
    server.command("connections", "add", "clerk", URL + "&user=clerk", "--write")
    as_clerk = {"connection": "clerk", "table": "t", "mode": "replace"}
    assert not sent(server, [{"id": 7, "n": 3, "twice": 0}], send_to=as_clerk)
    assert "row-level security" in sent(server, [{"n": -5}], send_to=as_clerk)["detail"]
    assert not sent(server, [{"id": 8, "n": 4, "twice": 0}])
    assert rows(db, "select * from t order by id") == [(2, -1, -2), (7, 3, 6), (8, 4, 8)]


def test_a_trigger_that_talks_does_not_block_the_rows(server, db):
    db.execute("""create table t (x text);
        create function talk() returns trigger language plpgsql as $$ begin raise info '%', new.x; return new; end $$;
        create trigger talk before insert on t for each row execute function talk()""")
    server.upload("x\n" + ("x" * 2000 + "\n") * 4000)
    assert not sent(server, "t")
    assert rows(db, "select count(*) from t") == [(4000,)]


def waiting_backend(db):
    query = "select pid from pg_locks where not granted"
    wait_until(lambda: rows(db, query))
    return rows(db, query)[0][0]


def wait_for_the_end(db, backend):
    wait_until(lambda: not rows(db, f"select 1 from pg_stat_activity where pid = {backend}"))


@pytest.mark.parametrize("end", ["cancel", "kill"])
def test_a_query_ends_with_its_job(server, db, end):
    db.execute("create view t as select pg_advisory_xact_lock(7)::text as x; select pg_advisory_lock(7)")
    job = server.call("POST", "/v1/jobs", json={"from": table("t")}).json()
    backend = waiting_backend(db)
    if end == "cancel":
        assert server.call("POST", f"/v1/jobs/{job['id']}/cancel").ok
    else:
        server.process.kill()
    wait_for_the_end(db, backend)


STEPS = {
    "create": ["create", "copy", "commit"],
    "append": ["copy", "commit"],
    "replace": ["delete", "copy", "commit"],
    "recreate": ["drop", "create", "copy", "commit"],
}
# Triggers hold the transaction at the step that the table `held` names, for as long as the test has a lock.
HOLDS = """create table held (step text);
    create function hold(text) returns void language sql as
        $$ select pg_advisory_xact_lock(7) from held where step = $1 $$;
    create function hold_row() returns trigger language plpgsql as
        $$ begin perform hold(tg_argv[0]); return null; end $$;
    create function hold_table() returns event_trigger language plpgsql as $$ begin
        if tg_tag = 'DROP TABLE' then perform hold('drop'); return; end if;
        perform hold('create');
        create trigger deleted after delete on t execute function hold_row('delete');
        create trigger copied after insert on t execute function hold_row('copy');
        create constraint trigger committed after insert on t deferrable initially deferred
            for each row when (new.id = 5) execute function hold_row('commit');
    end $$;
    create event trigger holds on ddl_command_end when tag in ('CREATE TABLE', 'DROP TABLE')
        execute function hold_table()"""


@pytest.mark.parametrize(("mode", "step"), [(mode, step) for mode, steps in STEPS.items() for step in steps])
def test_a_reader_sees_the_old_rows_or_the_new_whatever_fails(server, db, mode, step):
    def seen():
        try:
            with psycopg.connect(URL, options="-c lock_timeout=100") as reader:
                return [n for (n,) in rows(reader, "select id from t order by id")]
        except psycopg.errors.UndefinedTable:
            return None
        except psycopg.errors.LockNotAvailable:
            return "waits"

    def seen_after(backend):
        wait_for_the_end(db, backend)
        return seen()

    db.execute(HOLDS)
    server.upload("id\n" + "".join(f"{n}\n" for n in range(1000)))
    old = None if mode == "create" else [-1]
    new = [-1] * (mode == "append") + list(range(1000))
    for fault in ["terminate", "refuse", "cancel", "kill"] + ["kill unanswered"] * (step == "commit"):
        db.execute("delete from held; drop table if exists t")
        if old:
            db.execute("create table t (id integer); insert into t values (-1)")
        db.execute(f"insert into held values ('{step}'); select pg_advisory_lock(7)")
        job = server.call("POST", "/v1/jobs", json={"from": "t", "send_to": table("t") | {"mode": mode}}).json()
        backend = waiting_backend(db)
        assert seen() == ("waits" if mode == "recreate" else old)

        if fault == "kill unanswered":
            server.process.send_signal(signal.SIGSTOP)
            db.execute("select pg_advisory_unlock(7)")
            wait_until(lambda: seen() == new)
        if fault.startswith("kill"):
            server.restart()
        elif fault == "cancel":
            assert server.call("POST", f"/v1/jobs/{job['id']}/cancel").ok
            assert seen_after(backend) == old
        else:
            db.execute(f"select pg_{'terminate' if fault == 'terminate' else 'cancel'}_backend({backend})")
            assert seen_after(backend) == old
        db.execute("select pg_advisory_unlock_all()")
        status = {"terminate": "failed", "refuse": "failed", "cancel": "cancelled"}.get(fault, "succeeded")
        assert server.ended(job)["status"] == status, fault
        assert seen_after(backend) == (new if status == "succeeded" else old), fault


@pytest.fixture
def tls_port(db, tmp_path):
    """A port on loopback that puts TLS before the database. `own.pem` is its certificate, for localhost."""
    for name in ("own", "other"):
        command = f"""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}
            -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE -keyout {name}.key -out {name}.pem"""
        subprocess.run(command.split(), cwd=tmp_path, capture_output=True, check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "own.pem", tmp_path / "own.key")
    database = f"{db.info.host}/.s.PGSQL.{db.info.port}"

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(8)
            self.request.sendall(b"S")
            with (
                contextlib.suppress(OSError),
                context.wrap_socket(self.request, server_side=True) as near,
                socket.socket(socket.AF_UNIX) as far,
            ):
                far.connect(database)
                while True:
                    source = select.select([near, far], [], [])[0][0]
                    if not (data := source.recv(1 << 16)):
                        return
                    (far if source is near else near).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield relay.server_address[1]
        relay.shutdown()


def test_a_certificate_is_checked_as_sslmode_asks(server, db, tls_port, tmp_path):
    db.execute("create table t as select 1 as id")
    cases = [
        ("require", "127.0.0.1", "other", True),
        ("verify-ca", "127.0.0.1", "own", True),
        ("verify-ca", "localhost", "other", False),
        ("verify-full", "localhost", "own", True),
        ("verify-full", "127.0.0.1", "own", False),
    ]
    for n, (mode, host, root, is_trusted) in enumerate(cases):
        url = f"postgres://{db.info.user}@{host}:{tls_port}/{db.info.dbname}"
        server.command("connections", "add", f"c{n}", f"{url}?sslmode={mode}&sslrootcert={tmp_path}/{root}.pem")
        error = server.run({"from": {"connection": f"c{n}", "table": "t"}})["error"]
        assert not error if is_trusted else "certificate" in error["detail"], (cases[n], error)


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
