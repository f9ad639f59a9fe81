//! A job's cost grows no faster than the job needs.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::app::{App, numbered};

#[test]
fn steps_that_never_run_together_do_not_split_the_memory() {
    let app = App::start(&["--memory-limit", "4MiB"]);
    app.upload("a", numbered("a", 0..10));
    app.upload("b", numbered("b", 0..200_000));
    // The reason for partitioning names the join's share.
    let planned_join = |sorts: usize| {
        let sorted = (0..sorts).fold(
            json!("a"),
            |from, _| json!({"query": {"from": from, "order_by": ["a"]}}),
        );
        let join = json!({"dataset": "b", "on": "id", "type": "full", "multiple": "first"});
        let spec = json!({"from": sorted, "joins": [join]});
        app.call("POST", "/v1/plans", spec.to_string()).ok().json()["joins"].clone()
    };
    assert_eq!(planned_join(2)[0]["strategy"], "partitioned");
    assert_eq!(planned_join(2), planned_join(4));
}

#[test]
fn narrow_parts_meet_a_wide_one_by_name() {
    let app = App::start(&[]);
    let line = |cell: &dyn Fn(usize) -> String| Vec::from_iter((0..3000).map(cell)).join(",") + "\n";
    app.upload("p_00", line(&|column| format!("c_{column}")) + &line(&|_| "1".into()));
    for part in 1..60 {
        app.upload(&format!("p_{part:02}"), format!("own{part},C{part}\n2,3\n"));
    }
    let job = app.run(&json!({"from": {"union": ["p_*"]}}));
    let result = app.result(&job).text();
    let rows = Vec::from_iter(result.lines().map(|row| Vec::from_iter(row.split(','))));
    assert_eq!(rows.len(), 61);
    for (part, row) in rows[1..].iter().enumerate().skip(1) {
        let mut expected = vec![""; 3059];
        (expected[part], expected[2999 + part]) = ("3", "2");
        assert!(*row == expected, "part {part}");
    }
}

#[test]
fn a_cell_is_not_copied_for_each_of_its_pieces() {
    let app = App::start(&[]);
    let cell = Vec::from_iter((0..100_000).map(|piece| format!("piece-{piece:034}"))).join(";");
    app.upload("t", format!("id,cell\n1,{cell}\n"));
    let from = json!({"dataset": "t", "unnest": {"column": "cell", "split": ";", "as": "piece"}});
    let start = json!({"expr": "left(cell, 3)", "as": "start"});
    let job = app.run(&json!({"from": from, "select": ["piece", start], "where": "right(piece, 5) = '99999'"}));
    assert_eq!(
        app.result(&job).text(),
        format!("piece,start\npiece-{:034},pie\n", 99_999)
    );
    let job =
        app.run(&json!({"from": from, "group_by": [start], "select": ["start", {"expr": "count(*)", "as": "n"}]}));
    assert_eq!(app.result(&job).text(), "start,n\npie,100000\n");
}

#[test]
fn an_expression_of_a_large_cell_fails_only_in_pieces_that_are_kept() {
    let app = App::start(&[]);
    let padding = "z".repeat(1000);
    app.upload("t", format!("id,cell\n1,7;a;{padding}\n2,x;b;{padding}\n"));
    let run = |piece: &str| {
        app.run(&json!({
            "from": {"dataset": "t", "unnest": {"column": "cell", "split": ";", "as": "piece"}},
            "where": format!("piece = '{piece}'"),
            "select": ["id", {"expr": "left(cell, 1)::integer", "as": "n"}],
        }))
    };
    assert_eq!(app.result(&run("a")).text(), "id,n\n1,7\n");
    assert_eq!(run("b")["error"]["code"], "bad_value");
}

/// Each row's id, its key of `keys`, and its rank of 50. The table takes several blocks.
fn upload_ranked(app: &App, keys: usize) -> Vec<[usize; 3]> {
    let mut rng = fastrand::Rng::with_seed(1);
    let rows = Vec::from_iter((0..40_000).map(|id| [id, rng.usize(..keys), rng.usize(..50)]));
    let lines = rows
        .iter()
        .map(|[id, key, rank]| format!("{id},key number {key},{rank}\n"));
    app.upload(
        "t?summary_rows=keep",
        "id,key,rank\n".to_owned() + &String::from_iter(lines),
    );
    rows
}

fn ids(app: &App, job: &Value) -> Vec<usize> {
    let id = |line: &str| line.split(',').next().unwrap().parse().unwrap();
    app.result(job).text().lines().skip(1).map(id).collect()
}

#[test]
fn a_sort_with_a_limit_gives_the_first_of_tied_rows() {
    let app = App::start(&["--memory-limit", "1MiB"]);
    let mut rows = upload_ranked(&app, 1000);
    rows.sort_by_key(|row| row[2]);
    for limit in [1, 900, 6000] {
        let job = app.run(&json!({"from": "t", "order_by": ["rank"], "limit": limit}));
        assert!(
            ids(&app, &job).into_iter().eq(rows[..limit].iter().map(|row| row[0])),
            "{limit}"
        );
    }
}

#[test]
fn distinct_on_keeps_the_first_of_each_keys_best_rows_while_it_spills() {
    let app = App::start(&["--memory-limit", "1MiB"]);
    for keys in [3, 20_000] {
        let mut rows = upload_ranked(&app, keys);
        rows.sort_by_key(|row| row[2]);
        let mut seen = HashSet::new();
        rows.retain(|row| seen.insert(row[1]));
        let job = app.run(&json!({"from": "t", "order_by": ["rank"], "distinct_on": ["key"]}));
        assert!(ids(&app, &job).into_iter().eq(rows.iter().map(|row| row[0])), "{keys}");
        // Rows that lose within their own block are never put aside.
        assert_eq!(job["spilled_bytes"].as_u64() < Some(100_000), keys == 3, "{job}");
    }
}
