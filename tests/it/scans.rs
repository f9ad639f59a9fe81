//! Scans drop rows early, and that changes no answer.

use serde_json::{Value, json};

use crate::app::{App, joind};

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
fn two_packed_columns_compare_as_their_values_do() {
    let apps = [App::start(&[]), App::start(&["--no-optimizer"])];
    let row = |n: i64| {
        let (a, b) = (n % 7 - 3, n % 5 - 2);
        let gappy = if n == 77 { String::new() } else { b.to_string() };
        format!(
            "{a},{b},{gappy},2026-01-1{},2026-01-1{},{a}.5,{b}.5,{b}.25\n",
            a + 3,
            b + 3
        )
    };
    for app in &apps {
        app.upload(
            "lines",
            format!("a,b,gappy,due,paid,x,y,fine\n{}", String::from_iter((0..300).map(row))),
        );
        app.upload("packed", app.get("/v1/datasets/lines/content?format=parquet").ok().body);
    }
    for (left, right) in [
        ("a", "b"),
        ("b", "a"),
        ("a", "gappy"),
        ("due", "paid"),
        ("x", "y"),
        ("x", "fine"),
    ] {
        for comparison in ["=", "<>", "<", "<=", ">", ">="] {
            let spec = json!({"from": "packed", "where": format!("a <> 1 AND {left} {comparison} {right}")});
            assert!(same_answer(&apps, &spec).is_object(), "{spec}");
        }
    }
}

#[test]
fn rows_that_are_coalesced_keep_their_order_and_no_limit_reads_further() {
    let apps = [App::start(&[]), App::start(&["--no-optimizer"])];
    apps[0].upload("lines", facts(0..10 * ROWS));
    let file = apps[0].get("/v1/datasets/lines/content?format=parquet").ok().body;
    for app in &apps {
        app.upload("packed", file.clone());
    }
    let from = |condition: &str| json!({"dataset": "packed", "where": condition});
    for condition in ["part = 7", "shop < 8"] {
        let sorted = json!({"from": from(condition), "select": ["_row", "shop", "note"], "order_by": ["shop"]});
        let select = json!(["part", "day", {"expr": "sum(price)", "as": "total"}]);
        let grouped = json!({"from": from(condition), "group_by": ["part", "day"], "select": select});
        for spec in [sorted, grouped] {
            assert!(same_answer(&apps, &spec).is_object(), "{spec}");
        }
    }
    let select = json!([{"expr": "1 / (id - 9000)", "as": "x"}]);
    let limited = json!({"from": from("shop = 0"), "select": select, "limit": 1});
    assert!(same_answer(&apps, &limited).is_object());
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

/// Tables that are much smaller than the facts. The ids of `far` lie too far apart for a bitmap.
fn upload_keys(app: &App) {
    app.upload("parts", "part,maker\n7,1\n14,2\n14,3\n,4\n600,5\n");
    app.upload("makers", "maker,land\n2,SE\n5,NO\n");
    app.upload("far", "id\n19999\n3\n900000000000\n");
    app.upload(
        "stock",
        "part,shop,day\n7,1,2026-01-02\n14,2,2026-01-03\n14,7,2026-05-09\n",
    );
    app.upload("absent", "id\n-1\n");
    app.upload("modes", "mode,shop,note\nair,3,fast\nSHIP,2,slow\n,1,other\n");
}

#[test]
fn runtime_filters_change_no_row_and_no_warning() {
    let apps = servers();
    apps.iter().for_each(upload_keys);
    let on = |dataset: &str, key: &str| json!({"dataset": dataset, "on": key});
    let with =
        |dataset: &str, key: &str, option: &str, value: &str| json!({"dataset": dataset, "on": key, option: value});
    for facts in ["lines", "packed"] {
        let after = |joins: Value| json!({"from": facts, "joins": joins});
        let of_query = |query: Value| json!({"from": {"query": query, "as": "q"}, "joins": [on("far", "id")]});
        for spec in [
            after(json!([on("far", "id")])),
            after(json!([on("parts", "part"), on("makers", "maker")])),
            after(json!([on("stock", "day")])),
            after(json!([on("modes", "mode")])),
            after(json!([on("modes", "note")])),
            after(json!([{"dataset": "modes", "on": ["mode", "shop"]}])),
            after(json!([{"dataset": "modes", "on": "mode", "normalize": ["case"]}])),
            after(json!([{"dataset": "stock", "on": ["part", "shop"]}])),
            after(json!([{"dataset": "parts", "on": "part", "nulls_match": true}])),
            after(json!([with("parts", "part", "type", "semi")])),
            after(json!([
                with("parts", "part", "type", "right"),
                with("far", "id", "type", "right")
            ])),
            after(json!([with("parts", "part", "type", "anti"), on("far", "id")])),
            after(json!([
                with("parts", "part", "multiple", "pair"),
                with("far", "id", "type", "right")
            ])),
            // Only rows that the second join drops have a match in the first.
            after(json!([with("parts", "part", "type", "left"), on("far", "id")])),
            after(json!([on("parts", "part"), on("absent", "id")])),
            json!({"from": "far", "joins": [with(facts, "id", "type", "left")]}),
            json!({"from": "far", "joins": [with(facts, "id", "type", "anti")]}),
            json!({"from": "parts", "joins": [with(facts, "part", "multiple", "first"), on("far", "id")]}),
            of_query(json!({"from": facts, "where": "shop < 8", "select": ["note", "id", "_row"]})),
            of_query(json!({"from": facts, "limit": 2})),
            of_query(json!({"from": facts, "distinct_on": ["shop"]})),
        ] {
            assert!(same_answer(&apps, &spec).is_object(), "{spec}");
        }
        let failing = json!({"dataset": facts, "where": "1 / (id - 11) > 0"});
        let spec = json!({"from": failing, "joins": [on("far", "id")]});
        assert_eq!(same_answer(&apps, &spec), "bad_value");
    }
}

#[test]
fn the_cutoff_of_a_limit_changes_no_row_and_hides_no_failure() {
    let apps = servers();
    apps.iter().for_each(upload_keys);
    let joins = [json!({"dataset": "far", "on": "id", "type": "left"})];
    for facts in ["lines", "packed"] {
        for column in ["id", "part", "day", "price", "mode"] {
            for desc in [false, true] {
                let order = [json!({"column": column, "desc": desc})];
                let spec = json!({"from": facts, "joins": joins, "order_by": order, "limit": 50});
                assert!(same_answer(&apps, &spec).is_object(), "{spec}");
            }
        }
        let failing = json!({"dataset": facts, "where": "1 / (id - 19000) < 5"});
        let spec = json!({"from": failing, "order_by": ["id"], "limit": 5});
        assert_eq!(same_answer(&apps, &spec), "bad_value");
    }
    let spec = json!({"from": "packed", "joins": joins, "order_by": ["id"], "limit": 5});
    let plan = apps[0].call("POST", "/v1/plans", spec.to_string()).ok().json();
    let mut steps = plan["steps"].as_array().unwrap().iter();
    assert!(
        steps.any(|step| step["runtime_filters"] == json!(["order_by"])),
        "{plan}"
    );
}

#[test]
fn a_plan_shows_its_runtime_filters_and_has_none_in_a_cached_index() {
    let app = App::start(&[]);
    app.upload("facts", facts(0..100));
    upload_keys(&app);
    let filters = |spec: Value| {
        let plan = app.call("POST", "/v1/plans", spec.to_string()).ok().json();
        let mut steps = plan["steps"].as_array().unwrap().iter();
        let scan = steps.find(|step| step["operator"] == "scan" && step["input"] == "facts");
        scan.unwrap()["runtime_filters"].clone()
    };
    let far = json!({"dataset": "far", "on": "id"});
    let outer = json!({"dataset": "parts", "on": "part", "type": "left"});
    assert_eq!(filters(json!({"from": "facts", "joins": [outer, far]})), json!(["far"]));
    let by_text = json!({"dataset": "modes", "on": "mode"});
    assert_eq!(filters(json!({"from": "facts", "joins": [by_text]})), json!(["modes"]));
    let kept = json!({"dataset": "facts", "on": "part", "type": "right"});
    assert_eq!(filters(json!({"from": "parts", "joins": [kept, far]})), Value::Null);
}

#[test]
fn a_scan_reads_only_the_blocks_and_columns_that_it_needs_and_checks_those() {
    let app = App::start(&[]);
    app.upload("lines", facts(0..ROWS));
    app.upload("packed", app.get("/v1/datasets/lines/content?format=parquet").ok().body);
    app.upload("last", "id\n19999\n");
    let files = std::fs::read_dir(app.folder.path().join("files")).unwrap();
    let mut files = files.map(|entry| entry.unwrap().path());
    let file = files
        .find(|file| std::fs::read(file).unwrap().ends_with(b"joindsg3"))
        .unwrap();
    let whole = std::fs::read(&file).unwrap();
    let flip = |at: usize| {
        let mut damaged = whole.clone();
        damaged[at] ^= 1;
        std::fs::write(&file, damaged).unwrap();
    };
    let first_ids = json!({"from": "packed", "select": ["id"], "where": "id < 5"});

    // It is among the ids of the first block.
    flip(100);
    assert_eq!(answer(&app, &first_ids), "storage_damaged");
    for spec in [
        json!({"from": "packed", "select": ["shop", "note"]}),
        json!({"from": "packed", "where": "id > 19990"}),
        json!({"from": "packed", "joins": [{"dataset": "last", "on": "id"}]}),
    ] {
        assert!(answer(&app, &spec).is_object(), "{spec}");
    }

    // These are in the directory, and in the rest of the footer.
    let directory = app.get("/v1/datasets/packed").json()["bytes"].as_u64().unwrap() as usize;
    for at in (directory..whole.len()).step_by(23) {
        flip(at);
        let ids = json!({"from": "packed", "select": ["id"], "where": "id < 0"});
        assert_eq!(answer(&app, &ids), "storage_damaged", "{at}");
    }
    flip(directory);
    let checked = joind().arg("check").arg("--data-dir").arg(app.folder.path()).output();
    assert!(!checked.unwrap().status.success());
}
