"""Reads and writes of PostgreSQL that fail, are cancelled or are killed."""

import signal

import psycopg
import pytest

from conftest import wait_until
from database.conftest import URL, rows, sent, succeeds, table, waiting_backend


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


def test_no_retry_is_advised_that_would_fail_again(server, db):
    db.execute("""create table t (id integer primary key deferrable initially deferred, x text) partition by range (id);
        create table low partition of t for values from (0) to (10); insert into t values (1)""")
    errors = [sent(server, [row]) for row in ({"id": 1}, {"id": 50}, {"id": 2, "x": "a\0b"})]
    errors += [sent(server, [{"id": 1}], "create", "nowhere.t"), server.run({"from": table("missing")})["error"]]
    assert [error["code"] for error in errors] == ["bad_value"] * 3 + ["connection_failed"] * 2
    assert not [error for error in errors if "again" in error["detail"]]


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
