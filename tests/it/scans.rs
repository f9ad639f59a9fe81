//! Scans drop rows early, and that changes no answer.

use serde_json::{Value, json};

use crate::app::App;

/// They fill several blocks, as lines and as packed columns.
const ROWS: usize = 20_000;

fn facts(ids: std::ops::Range<usize>) -> String {
    let row = |id: usize| {
        let unless = |every: usize, cell: String| if id.is_multiple_of(every) { String::new() } else { cell };
        format!(
            "{id},{},{},{},{},{},note number {id} of all those here\n",
            unless(11, (id * 7 % 500).to_string()),
            id % 9,
            unless(13, format!("2026-{:02}-{:02}", 1 + id / 2_000 % 12, 1 + id % 28)),
            unless(17, format!("{}.{:02}", id % 300, id % 100)),
            unless(19, ["air", "rail", "ship"][id % 3].to_owned()),
        )
    };
    ids.fold("id,part,shop,day,price,mode,note\n".to_owned(), |table, id| {
        table + &row(id)
    })
}

/// A server with the optimizer, and one without. Each has the facts in every kind of block.
fn servers() -> [App; 2] {
    [App::start(&[]), App::start(&["--no-optimizer"])].map(|app| {
        app.upload("lines", facts(0..ROWS));
        app.upload("packed", app.get("/v1/datasets/lines/content?format=parquet").ok().body);
        let saved = app.run(&json!({"from": "packed", "save_as": "arrays"}));
        assert_eq!(saved["status"], "succeeded", "{saved}");
        app
    })
}

/// Its rows and the codes of its warnings, or the code of its error.
fn answer(app: &App, spec: &Value) -> Value {
    let job = app.run(spec);
    if job["status"] != "succeeded" {
        return job["error"]["code"].clone();
    }
    let warnings = job["warnings"].as_array().into_iter().flatten();
    let codes = Vec::from_iter(warnings.map(|warning| &warning["code"]));
    json!({"rows": app.result(&job).text(), "warnings": codes})
}

#[track_caller]
fn same_answer([optimizing, plain]: &[App; 2], spec: &Value) -> Value {
    let expected = answer(plain, spec);
    assert!(answer(optimizing, spec) == expected, "{spec}");
    expected
}

#[test]
fn filters_in_a_scan_keep_the_rows_and_their_numbers() {
    let apps = servers();
    for dataset in ["lines", "packed", "arrays"] {
        for condition in [
            "id BETWEEN 12000 AND 12010",
            "19990 <= id",
            "id > 5 AND id < 3",
            "day >= '2026-03-05' AND day < '2026-03-07' AND mode = 'air'",
            "day > TIMESTAMP '2026-10-27 00:00:01' AND shop <> 3",
            "price > 298.985",
            "price = 7.07 AND id >= 0",
            "price = 7.075",
            "mode IS NULL AND part < shop",
            "mode <> 'rail' AND _row <= 40",
            "part = 7 AND note LIKE '%1 of%'",
        ] {
            let from = json!({"dataset": dataset, "where": condition});
            let spec = json!({"from": from, "select": ["_row", "id", "day", "price", "mode", "note"]});
            assert!(same_answer(&apps, &spec).is_object(), "{spec}");
        }
    }
}

#[test]
fn a_filter_in_a_scan_hides_no_failure() {
    let apps = servers();
    for dataset in ["lines", "packed"] {
        let answer = |condition: &str| same_answer(&apps, &json!({"from": dataset, "where": condition}));
        assert_eq!(answer("1 / (id - 11) > 0 AND id > 15000"), "bad_value");
        // The part of that row is null, which does not settle an `AND`.
        assert_eq!(answer("part > 1000 AND 1 / (id - 11) > 0"), "bad_value");
        assert!(answer("id > 11 AND 1 / (id - 11) > 0").is_object());
    }
}
