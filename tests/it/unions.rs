//! SQL's unions, offsets and places of nulls, against plain loops.

use std::cmp::Ordering;
use std::collections::HashSet;

use serde_json::{Value, json};

use crate::app::{App, Client, job_path, with_and_without_optimizer};
use crate::random_joins::scale;

/// Enough for several blocks, and for a sort's cutoff to go to the scan.
pub const ROWS: i64 = 20_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Row {
    pub id: i64,
    pub k: Option<i64>,
}

impl Row {
    pub fn word(self) -> String {
        format!("word {:-<60}", self.id)
    }

    fn line(self) -> String {
        let k = self.k.map(|k| k.to_string()).unwrap_or_default();
        format!("{},{k},{}\n", self.id, self.word())
    }
}

fn csv(rows: &[Row]) -> String {
    rows.iter().fold("id,k,word\n".to_owned(), |csv, row| csv + &row.line())
}

/// Uploads the same rows as `t`, which keeps their text, and as `packed`. Nulls come only in the last blocks.
pub fn upload(client: &Client) -> Vec<Row> {
    let mut rng = fastrand::Rng::with_seed(1);
    let row = |id: i64| Row {
        id,
        k: (id < ROWS * 9 / 10 || rng.u8(..50) > 0).then(|| rng.i64(-500..500)),
    };
    let rows = Vec::from_iter((0..ROWS).map(row));
    client.upload("t?type.id=integer&type.k=integer&summary_rows=keep", csv(&rows));
    let typed = client.get("/v1/datasets/t/content?format=parquet").ok();
    client.upload("packed", typed.body);
    rows
}

#[track_caller]
pub fn run(client: &Client, sql: &str) -> Value {
    let job = client.run(&json!({"sql": sql}));
    assert_eq!(job["status"], "succeeded", "{sql}: {}", job["error"]);
    job
}

#[track_caller]
pub fn assert_gives(client: &Client, sql: &str, expected: &str) -> Value {
    let job = run(client, sql);
    let given = client.result(&job).text();
    assert!(given == expected, "{sql}\n{given:.600}\n{expected:.600}");
    job
}

pub fn steps(client: &Client, sql: &str) -> Vec<Value> {
    let plan = client.call("POST", "/v1/plans", json!({"sql": sql}).to_string());
    plan.ok().json()["steps"].as_array().unwrap().clone()
}

pub fn count_steps(client: &Client, sql: &str, operator: &str) -> usize {
    let steps = steps(client, sql);
    steps.iter().filter(|step| step["operator"] == operator).count()
}

/// A `SELECT`, and its rows.
fn random_part(rng: &mut fastrand::Rng, all: &[Row]) -> (String, Vec<Row>) {
    let select = format!("SELECT id, k, word FROM {}", ["t", "packed"][rng.usize(..2)]);
    match rng.u8(..4) {
        0 => {
            let row = all[rng.usize(..all.len())];
            let k = row.k.map_or("NULL".to_owned(), |k| k.to_string());
            let sql = format!("SELECT {} AS id, {k} AS k, '{}' AS word", row.id, row.word());
            (sql, vec![row])
        }
        1 => {
            let least = rng.i64(-500..600);
            let rows = all.iter().copied().filter(|row| row.k >= Some(least));
            (format!("{select} WHERE k >= {least}"), rows.collect())
        }
        2 => {
            let skipped = rng.usize(..all.len() + 2_000);
            let rows = all.iter().copied().skip(skipped);
            (format!("({select} OFFSET {skipped})"), rows.collect())
        }
        _ => (select, all.to_vec()),
    }
}

fn compare(keys: [Option<i64>; 2], is_descending: bool, nulls_first: bool) -> Ordering {
    match keys {
        [Some(one), Some(other)] if is_descending => other.cmp(&one),
        [Some(one), Some(other)] => one.cmp(&other),
        [one, other] if nulls_first => one.is_some().cmp(&other.is_some()),
        [one, other] => one.is_none().cmp(&other.is_none()),
    }
}

fn random_query(rng: &mut fastrand::Rng, all: &[Row]) -> (String, Vec<Row>) {
    let count = rng.usize(1..4);
    let (parts, rows): (Vec<_>, Vec<_>) = (0..count).map(|_| random_part(rng, all)).unzip();
    let is_distinct = count > 1 && rng.u8(..3) == 0;
    let union = parts.join(if is_distinct { " UNION " } else { " UNION ALL " });
    let (mut sql, mut rows) = (format!("SELECT * FROM ({union}) AS u"), rows.concat());
    if is_distinct || rng.bool() {
        let is_descending = rng.bool();
        let places = [("", is_descending), ("NULLS FIRST", true), ("NULLS LAST", false)];
        let (place, nulls_first) = places[rng.usize(..places.len())];
        sql += &format!(" ORDER BY k {} {place}", if is_descending { "DESC" } else { "ASC" });
        if is_distinct {
            // Its rows have no order that ties could keep.
            sql += ", id";
            rows = HashSet::<Row>::from_iter(rows).into_iter().collect();
            rows.sort_by_key(|row| row.id);
        }
        rows.sort_by(|one, other| compare([one.k, other.k], is_descending, nulls_first));
    }
    let limit = [0, 5, 300, 25_000, 100_000][rng.usize(..5)];
    let offset = [0, 1, 70, 21_000][rng.usize(..4)];
    sql += &format!(" LIMIT {limit} OFFSET {offset}");
    (sql, rows.into_iter().skip(offset).take(limit).collect())
}

#[test]
fn random_unions_orders_and_offsets_give_the_rows_of_plain_loops() {
    for memory in ["1MiB", "1GiB"] {
        for app in with_and_without_optimizer(&["--memory-limit", memory]) {
            let all = upload(&app);
            for seed in 0..20 * scale() {
                let (sql, rows) = random_query(&mut fastrand::Rng::with_seed(seed), &all);
                assert_gives(&app, &sql, &csv(&rows));
            }
        }
    }
}

#[test]
fn the_cutoff_of_a_sort_drops_no_null_that_comes_first() {
    let app = App::start(&[]);
    let nulls = Vec::from_iter(upload(&app).into_iter().filter(|row| row.k.is_none()).take(5));
    for table in ["t", "packed"] {
        for order in ["DESC", "NULLS FIRST"] {
            let sql = format!("SELECT * FROM {table} ORDER BY k {order} LIMIT 5");
            assert_eq!(steps(&app, &sql)[0]["runtime_filters"], json!(["order_by"]));
            assert_gives(&app, &sql, &csv(&nulls));
        }
    }
}

#[test]
fn thousands_of_values_are_one_step() {
    let app = App::start(&[]);
    let values = Vec::from_iter((0..4_000).map(|n| format!("({n})")));
    let sql = format!("SELECT n FROM (VALUES {}) AS v(n) OFFSET 3998", values.join(","));
    let operators = Vec::from_iter(steps(&app, &sql).into_iter().map(|step| step["operator"].clone()));
    assert_eq!(operators, ["union", "offset"]);
    assert_gives(&app, &sql, "n\n3998\n3999\n");
}

#[test]
fn a_report_tells_the_rows_of_a_union_from_missing_ones() {
    let app = App::start(&[]);
    let sql = "SELECT * FROM (VALUES (1), (2), (3)) AS a(x) JOIN (VALUES (2), (3)) AS b(y) ON x >= y";
    let job = app.run(&json!({"sql": sql, "report": true}));
    let report = app.get(&job_path(&job, "/report")).ok().json();
    let unmatched = ["left", "right"].map(|side| report["joins"][0][side]["unmatched_rows"].clone());
    assert_eq!(unmatched, [1, 0], "{report}");
}

#[test]
fn a_part_that_a_limit_never_reaches_is_not_run() {
    let app = App::start(&[]);
    upload(&app);
    let fruitless = "SELECT t.id FROM t JOIN packed ON t.id = -1 - packed.id WHERE t.k > 0";
    let sql = format!("SELECT id FROM t UNION ALL {fruitless} LIMIT 2");
    assert_eq!(assert_gives(&app, &sql, "id\n0\n1\n")["warnings"], json!([]));
}

#[test]
fn spilled_groups_without_an_order_meet_a_join_that_keeps_one() {
    let app = App::start(&["--memory-limit", "512KiB"]);
    upload(&app);
    let sql = "SELECT t.id, t.word FROM (SELECT word FROM packed GROUP BY word) AS g JOIN t USING (word)";
    assert_eq!(run(&app, sql)["result"]["rows"], ROWS);
}

#[test]
fn expressions_of_an_element_are_computed_after_its_unnest() {
    let sql = "SELECT 1 + 1 AS two, upper(unnest(string_to_array('a,b', ','))) AS letter ORDER BY 2 DESC";
    assert_gives(&App::start(&[]), sql, "two,letter\n2,B\n2,A\n");
}

#[test]
fn exists_reads_one_row_where_any_will_do() {
    let app = App::start(&["--memory-limit", "512KiB"]);
    upload(&app);
    let sql = "SELECT count(*) AS n FROM t WHERE EXISTS (SELECT 1 FROM packed)";
    assert_eq!(assert_gives(&app, sql, &format!("n\n{ROWS}\n"))["spilled_bytes"], 0);
}
