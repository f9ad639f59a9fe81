//! Rows that SQL reads several times are computed once.

use serde_json::json;

use crate::app::{App, job_path, numbered, until, with_and_without_optimizer};
use crate::random_joins::scale;
use crate::unions::{ROWS, Row, assert_gives, count_steps, run, upload};

fn lines(rows: impl Iterator<Item = (i64, String)>) -> String {
    rows.fold("n,word\n".to_owned(), |csv, (n, word)| csv + &format!("{n},{word}\n"))
}

#[test]
fn each_use_gets_its_own_columns_of_rows_that_are_scanned_once() {
    for memory in ["512KiB", "1GiB"] {
        for app in with_and_without_optimizer(&["--memory-limit", memory]) {
            let all = upload(&app);
            for seed in 0..3 * scale() {
                let mut rng = fastrand::Rng::with_seed(seed);
                let (least, step) = (rng.i64(-500..0), rng.i64(1..9));
                let table = ["t", "packed"][rng.usize(..2)];
                let with = format!("WITH w AS (SELECT id, id + {step} AS later, word FROM {table} WHERE k > {least})");
                let passes = |row: &&Row| row.k > Some(least);
                let rows = || all.iter().filter(passes);
                let with_word = |step: i64| rows().map(move |row| (row.id + step, row.word()));
                let later = |row: &Row| all.get((row.id + step) as usize).filter(passes);
                for (query, expected) in [
                    (
                        "SELECT id AS n, word FROM w UNION ALL SELECT later, word FROM w",
                        lines(with_word(0).chain(with_word(step))),
                    ),
                    (
                        "SELECT a.id AS n, b.word FROM w AS a JOIN w AS b ON a.later = b.id",
                        lines(rows().filter_map(|row| Some((row.id, later(row)?.word())))),
                    ),
                    (
                        "SELECT id AS n, word FROM w WHERE later NOT IN (SELECT id FROM w) LIMIT 3",
                        lines((rows().filter(|row| later(row).is_none()).take(3)).map(|row| (row.id, row.word()))),
                    ),
                ] {
                    let sql = format!("{with} {query}");
                    assert_eq!(count_steps(&app, &sql, "scan"), 1, "{sql}");
                    assert_gives(&app, &sql, &expected);
                }
            }
        }
    }
}

#[test]
fn shared_rows_spill_only_where_they_do_not_fit() {
    let sql = "WITH w AS (SELECT upper(word) AS word FROM t) SELECT * FROM w UNION ALL SELECT * FROM w";
    for (memory, spills) in [("512KiB", true), ("1GiB", false)] {
        let app = App::start(&["--memory-limit", memory]);
        upload(&app);
        let job = run(&app, sql);
        assert_eq!(job["result"]["rows"], 2 * ROWS);
        assert_eq!(job["spilled_bytes"] != 0, spills);
    }
}

#[test]
fn nested_queries_are_each_one_step() {
    let app = App::start(&[]);
    app.upload("t", numbered("name", 0..10));
    let twice = |n: usize| format!(", w{} AS (SELECT n FROM w{n} UNION ALL SELECT n + 1 FROM w{n})", n + 1);
    let queries = String::from_iter((0..9).map(twice));
    let sql = format!("WITH w0 AS (SELECT id * 0 AS n FROM t){queries} SELECT count(*) AS c, max(n) AS m FROM w9");
    assert_eq!(["scan", "shared"].map(|step| count_steps(&app, &sql, step)), [1, 9]);
    assert_gives(&app, &sql, "c,m\n5120,9\n");
}

#[test]
fn a_whole_table_and_rows_with_one_use_are_not_kept() {
    let app = App::start(&[]);
    app.upload("t", numbered("name", 0..10));
    for sql in [
        "WITH w AS (SELECT id FROM t) SELECT * FROM w UNION ALL SELECT * FROM w",
        "WITH w AS (SELECT id + 1 AS n FROM t) SELECT * FROM w",
    ] {
        assert_eq!(count_steps(&app, sql, "shared"), 0, "{sql}");
    }
}

#[test]
fn shared_rows_fail_a_job_only_where_they_are_read() {
    let app = App::start(&[]);
    app.upload("t", numbered("name", 0..10));
    let with_limit = |limit: usize| {
        let parts = format!("(SELECT x FROM w LIMIT 0) UNION ALL (SELECT x FROM w LIMIT {limit})");
        format!("WITH w AS (SELECT 1 / (id - 5) AS x FROM t) {parts}")
    };
    assert_gives(&app, &with_limit(0), "x\n");
    assert_eq!(app.run(&json!({"sql": with_limit(10)}))["error"]["code"], "bad_value");
}

#[test]
fn a_cancel_stops_shared_rows_while_they_are_computed() {
    let app = App::start(&["--workers", "1"]);
    app.upload("t", numbered("name", 0..20_000));
    let endless = "SELECT a.id FROM t AS a, t AS b, t AS c WHERE (a.id + b.id + c.id) % 7 = 7";
    let sql = format!("WITH w AS ({endless}) SELECT * FROM w UNION ALL SELECT * FROM w");
    let job = app.submit(&json!({"sql": sql}));
    until(|| app.get(&job_path(&job, "")).json()["status"] == "running");
    app.call("POST", &job_path(&job, "/cancel"), "").ok();
    assert_gives(&app, "SELECT 1 AS n", "n\n1\n");
}
