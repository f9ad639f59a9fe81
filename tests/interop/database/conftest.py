"""A server with the connection `db`, to the PostgreSQL that .ci/with-postgres starts."""

import os

import psycopg
import pytest

from conftest import Server, wait_until

URL = os.environ["JOIND_TEST_POSTGRES"]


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


def sent(server, source, mode="append", name="t", **spec):
    """The error of a job that sends a dataset or some rows, which is empty where it succeeded."""
    source = source if isinstance(source, str) else {"rows": source}
    return server.run({"from": source, "send_to": table(name) | {"mode": mode}} | spec)["error"] or {}


def rows(db, query):
    return db.execute(query).fetchall()


def lines(server, spec):
    return server.result(spec).decode().splitlines()[1:]


def waiting_backend(db):
    query = "select pid from pg_locks where not granted"
    wait_until(lambda: rows(db, query))
    return rows(db, query)[0][0]
