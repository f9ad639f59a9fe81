//! Groups whose states are updated in place, against those that are reduced in the order of their rows.

use serde_json::{Value, json};

use crate::app::App;

/// Equal values are spelled in several ways, so it shows which row a key or an extreme is from.
fn table(rows: usize, keys: u32) -> String {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut table = "k,v,x,word\n".to_owned();
    for _ in 0..rows {
        let key = match rng.u8(..20) {
            0 => String::new(),
            _ => format!("{}.5{}", rng.u32(..keys), ["", "0"][rng.usize(..2)]),
        };
        let float = ["0.0", "-0.0", "0.1", "1e+300", ""][rng.usize(..5)];
        table += &format!("{key},{},{float},w{}\n", rng.i32(-9..9), rng.u8(..));
    }
    table
}

#[test]
fn tables_give_the_same_groups_whether_they_are_merged_or_partitioned() {
    let plain = [
        "count(*)",
        "sum(v)",
        "sum(x)",
        "min(x)",
        "max(word)",
        "max(CASE WHEN v < 0 THEN 1.0 ELSE 1.00 END)",
    ];
    let distinct = [
        "count(*)",
        "min(x)",
        "count(DISTINCT v)",
        "sum(DISTINCT CASE WHEN v < 0 THEN 1.0 ELSE 1.00 END)",
    ];
    let counts = [
        "sum(v)",
        "min(x)",
        "count(DISTINCT word)",
        "count(DISTINCT v) FILTER (WHERE x > 0)",
    ];
    let [ample, tight] = ["1GiB", "4MiB"].map(|memory| App::start(&["--memory-limit", memory]));
    for keys in [5, 30_000] {
        let file = table(60_000, keys);
        for app in [&ample, &tight] {
            app.upload("t?type.k=decimal&type.x=float&summary_rows=keep", &file);
        }
        for aggregates in [&plain[..], &distinct[..], &counts[..]] {
            let named = |(n, sql): (usize, &&str)| json!({"expr": sql, "as": format!("c{n}")});
            let select: Vec<Value> = aggregates.iter().enumerate().map(named).chain([json!("k")]).collect();
            let mut spec = json!({"from": "t", "group_by": ["k"], "select": select});
            let in_place = [&ample, &tight].map(|app| app.result(&app.run(&spec)).text());
            // A text of all rows needs them in order.
            spec["having"] = json!("string_agg('', '') = ''");
            let in_order = ample.result(&ample.run(&spec)).text();
            assert!(in_place.iter().all(|result| *result == in_order), "{keys} keys: {spec}");
        }
    }
}

#[test]
fn few_groups_are_not_spilled_however_many_their_rows() {
    let app = App::start(&["--memory-limit", "16MiB"]);
    app.upload("t?type.x=float&summary_rows=keep", table(300_000, 5));
    let select = json!(["v", {"expr": "count(*)", "as": "n"}, {"expr": "max(x)", "as": "most"}]);
    let job = app.run(&json!({"from": "t", "group_by": ["v"], "select": select}));
    assert_eq!((&job["result"]["rows"], &job["spilled_bytes"]), (&json!(18), &json!(0)));
}
