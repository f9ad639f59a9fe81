"""Which tables a job reads from PostgreSQL, and the values and types that it gets."""

import io
import json
from decimal import Decimal

import pyarrow.parquet as pq

from database.conftest import URL, lines, rows, sent, succeeds, table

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


def test_a_name_means_one_table_for_reading_and_writing(server, db):
    db.execute("create table orders as select 1 as id")
    assert sent(server, [{"id": 2}], "create", "Orders")["code"] == "name_taken"
    assert not sent(server, [{"id": 2}], "append", "Public.Orders")
    assert not sent(server, [{"id": 3}], "create", '"Orders"')
    for name, ids in [("orders", ["1", "2"]), ("ORDERS", ["1", "2"]), ("Orders", ["3"])]:
        assert lines(server, {"from": table(name)}) == ids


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


def test_a_numeric_that_no_decimal_holds_is_not_ordered_as_text(server, db):
    db.execute("create table t (x numeric); insert into t values (10.5), (9.5), (9.50), (1e40)")
    assert server.run({"from": table("t"), "order_by": ["x"]})["error"]["code"] == "bad_value"
    assert lines(server, {"from": table("t"), "distinct": True}) == ["10.5", "9.5", "1" + "0" * 40]
