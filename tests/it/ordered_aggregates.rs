//! Percentiles, modes and ordered texts against plain loops, with a group that is larger than memory.

use std::cmp::Reverse;

use serde_json::{Value, json};

use crate::app::App;

const ROWS: usize = 400_000;

fn select(exprs: &[&str]) -> Value {
    let named = |(n, sql): (usize, &&str)| json!({"expr": sql, "as": format!("c{n}")});
    exprs.iter().enumerate().map(named).collect()
}

#[test]
fn a_group_that_is_larger_than_memory_has_its_percentiles_and_its_mode() {
    let mut rng = fastrand::Rng::with_seed(1);
    // Nine of ten rows have the key 0.
    let mut row = |id: usize| {
        (
            id,
            if id % 10 == 9 { 1 + id / 10 % 3 } else { 0 },
            rng.i64(-20_000..20_000),
        )
    };
    let rows = Vec::from_iter((0..ROWS).map(&mut row));
    let lines = Vec::from_iter(rows.iter().map(|(id, key, value)| format!("{id},{key},{value}\n")));
    let mut expected = "c0,c1,c2,c3,c4\n".to_owned();
    for key in 0..4 {
        let mut own = Vec::from_iter(rows.iter().filter(|row| row.1 == key));
        own.sort_by_key(|row| Reverse(row.2));
        let count = own.len();
        let median = (own[(count - 1) / 2].2 + own[count / 2].2) as f64 / 2.0;
        let quartile = own[count.div_ceil(4) - 1].2;
        // Of equally long runs, this takes the last, which has the least value.
        let longest = own.chunk_by(|one, other| one.2 == other.2).max_by_key(|run| run.len());
        let mode = longest.unwrap()[0].2;
        let ids = Vec::from_iter(own.iter().filter(|row| row.2 > 19_000).map(|row| row.0.to_string()));
        expected += &format!("{key},{median},{quartile},{mode},{}\n", ids.join(" "));
    }
    let exprs = [
        "k",
        "median(v)",
        "percentile_disc(0.25) WITHIN GROUP (ORDER BY v DESC)",
        "mode(v)",
        "string_agg(id::text, ' ' ORDER BY v DESC) FILTER (WHERE v > 19000)",
    ];
    let app = App::start(&["--memory-limit", "4MiB"]);
    app.upload("t?summary_rows=keep", format!("id,k,v\n{}", lines.concat()));
    let job = app.run(&json!({"from": "t", "group_by": ["k"], "select": select(&exprs)}));
    assert_eq!(app.result(&job).text(), expected);
    assert!(job["spilled_bytes"].as_u64().unwrap() > 0);
}

#[test]
fn too_many_rankings_are_refused() {
    let app = App::start(&[]);
    app.upload("t", "v\n1\n");
    let medians = Vec::from_iter((0..65).map(|n| format!("median(v + {n})")));
    let medians = Vec::from_iter(medians.iter().map(String::as_str));
    let spec = json!({"from": "t", "group_by": [], "select": select(&medians)});
    assert_eq!(app.call("POST", "/v1/jobs", spec.to_string()).code(), "too_large");
}
