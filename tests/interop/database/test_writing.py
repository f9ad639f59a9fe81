"""What each mode does to a table of PostgreSQL, and how values arrive there."""

from datetime import timedelta
from decimal import Decimal

import psycopg
import pytest

from database.conftest import URL, rows, sent, succeeds, table, waiting_backend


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
