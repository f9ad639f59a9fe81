"""Seeded random queries give PostgreSQL's rows, with the optimizer and without.

JOIND_TEST_SCALE=20 runs twenty times as many, and JOIND_TEST_SEED names the first seed.
"""

import json
import os
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import psycopg
import pytest
import requests

from conftest import Server

from . import tables
from .queries import ORDERED, statement
from .shrinking import plain, shrunk

SCALE = float(os.environ.get("JOIND_TEST_SCALE", "1"))
FIRST_SEED = int(os.environ.get("JOIND_TEST_SEED", "0"))
MOST_FAILURES = 10
SECONDS = 45
MEDIAN = """
CREATE FUNCTION middle(numeric[]) RETURNS float8
RETURN (SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY value) FROM unnest($1) AS value);
CREATE AGGREGATE median(numeric) (sfunc = array_append, stype = numeric[], finalfunc = middle)
"""


@dataclass(frozen=True)
class Failure:
    kind: str
    """It stays the same while a query shrinks."""
    detail: str


@pytest.fixture(scope="module")
def db():
    with psycopg.connect(os.environ["JOIND_TEST_POSTGRES"], autocommit=True, prepare_threshold=None) as connection:
        connection.execute("CREATE SCHEMA random_sql; SET search_path = random_sql; SET jit = off")
        connection.execute(f"SET statement_timeout = '{SECONDS}s'; SET work_mem = '64MB'; {MEDIAN}")
        for table in tables.ROWS:
            tables.create(connection, table)
        yield connection
        connection.execute("DROP SCHEMA random_sql CASCADE")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@pytest.fixture(scope="module")
def servers(tmp_path_factory, folder):
    flags = {"with the optimizer": [], "with --no-optimizer": ["--no-optimizer"]}
    with ExitStack() as stack:
        started = {way: stack.enter_context(Server(tmp_path_factory.mktemp("joind"), *flags[way])) for way in flags}
        for table in tables.ROWS:
            path, options = tables.write(folder, table)
            for server in started.values():
                server.upload(path.read_bytes(), table, **options)
        yield started
    for server in started.values():
        assert "panicked" not in server.log.read_text()


def comparable(row):
    """Numbers are equal by value, but a boolean is no number."""
    return tuple(str(cell) if isinstance(cell, bool | date) else cell for cell in row)


def expected_rows(db, sql):
    return [comparable(row) for row in db.execute(sql)]


def answer(server, sql, is_queued):
    """Its content and its error. A queued job makes its report too."""
    spec = {"sql": sql, "output": {"format": "jsonl"}}
    path, body = ("/v1/jobs?wait=60", spec | {"report": True}) if is_queued else ("/v1/join", spec)
    answered = server.http.post(server.url + path, json=body, timeout=SECONDS)
    if is_queued and answered.ok:
        if error := answered.json()["error"]:
            return None, error
        answered = server.call("GET", answered.json()["result"]["url"])
    return (answered.content, None) if answered.ok else (None, answered.json())


def failure(server, sql, expected, is_queued):
    try:
        content, problem = answer(server, sql, is_queued)
    except requests.RequestException as error:
        log = server.log.read_text()[-500:]
        server.restart()
        return Failure("lost", f"{error}\n{log}")
    if problem:
        return Failure(problem["code"], problem["detail"])
    rows = [comparable(json.loads(line, parse_float=Decimal).values()) for line in content.splitlines()]
    missing, extra = Counter(expected) - Counter(rows), Counter(rows) - Counter(expected)
    if missing or extra:
        detail = f"{len(rows)} rows for {len(expected)}"
        return Failure("other rows", f"{detail}\nmissing: {missing.most_common(5)}\nextra: {extra.most_common(5)}")
    if ORDERED in sql and rows != expected:
        position = next(n for n, row in enumerate(rows) if row != expected[n])
        return Failure("another order", f"row {position + 1} is {rows[position]}, and not {expected[position]}")
    return None


def described(db, server, text, found, is_queued):
    """The query, and the shortest that was found to fail in the same way."""

    def failure_of(shorter):
        try:
            return failure(server, plain(shorter), expected_rows(db, plain(shorter)), is_queued)
        except psycopg.Error:
            return None

    def still_fails(shorter):
        return (again := failure_of(shorter)) and again.kind == found.kind

    short = text if found.kind == "lost" else shrunk(text, still_fails)
    shown = failure_of(short) if short != text else found
    return f"{found.kind}\n{plain(text)}\n-- shrunk:\n{plain(short)}\n{(shown or found).detail}"


@pytest.mark.parametrize(("size", "count"), [("small", 700), ("large", 40)])
def test_random_queries_give_the_rows_of_postgres(db, servers, folder, size, count):
    seeds = range(FIRST_SEED, FIRST_SEED + max(round(count * SCALE), 1))
    failures = []
    for seed in seeds:
        text, is_queued = statement(seed, is_large=size == "large"), seed % 5 == 0
        try:
            expected = expected_rows(db, plain(text))
        except psycopg.errors.InternalError_:
            # About one query in 10,000 meets a bug in PostgreSQL's planner.
            continue
        except psycopg.Error as error:
            failures.append(f"seed {seed}, in PostgreSQL: {error}\n{plain(text)}")
            continue
        # A result without rows shows little, so most of those are passed over.
        if not expected and seed % 4:
            continue
        for way, server in servers.items():
            if found := failure(server, plain(text), expected, is_queued):
                call = "a job with a report" if is_queued else "one call"
                failures.append(f"seed {seed}, {call} {way}: {described(db, server, text, found, is_queued)}")
                break
        if len(failures) >= MOST_FAILURES:
            break
    if failures:
        summary = f"{len(failures)} of the seeds {seeds[0]} to {seed} fail, on the tables in {folder}"
        pytest.fail("\n\n".join([summary, *failures]), pytrace=False)
