//! Each fixed limit just under, at and over it. What is accepted can be read back in every way.

use serde_json::{Value, json};

use crate::app::{App, job_path};

const RECORD: usize = 16 << 20;

/// Uploads the files of three sizes around `limit`, and reads back those that are within it.
fn sweep(limit: usize, formats: &[&str], file: impl Fn(usize) -> String) {
    let app = App::start(&[]);
    assert_eq!(
        app.call("PUT", "/v1/datasets/table", file(limit + 1)).code(),
        "too_large"
    );
    for size in [limit - 1, limit] {
        app.upload("table", file(size));
        app.get("/v1/datasets").ok();
        assert_eq!(
            app.get("/v1/datasets/table/rows")
                .ok()
                .text()
                .matches("\"total\":1,")
                .count(),
            1
        );
        let content = app.content("table");
        let job = app.run(&json!({"from": "table", "save_as": {"name": "saved", "mode": "replace"}}));
        assert!(
            app.result(&job).text() == content && app.content("saved") == content,
            "{size}"
        );
        app.get(&job_path(&job, "/rows")).ok();
        for format in formats {
            app.get(&format!("/v1/datasets/table/content?format={format}")).ok();
        }
    }
}

const FORMATS: [&str; 4] = ["jsonl", "arrow", "parquet", "tsv"];

#[test]
fn columns() {
    let line = |count, cell: fn(usize) -> String| Vec::from_iter((0..count).map(cell)).join(",") + "\n";
    sweep(10_000, &FORMATS, |count| {
        line(count, |n| format!("c{n}")) + &line(count, |n| n.to_string())
    });
}

#[test]
fn columns_that_are_added() {
    let table = |prefix: &str, count: usize| {
        let names = Vec::from_iter((0..count).map(|n| format!("{prefix}{n}")));
        format!("{}\n{}\n", names.join(","), vec!["1"; count].join(","))
    };
    let app = App::start(&[]);
    app.upload("table", table("a", 9_999));
    app.upload("more", table("b", 2));
    let append = |file: String| app.call("POST", "/v1/datasets/table/rows?new_columns=allow", file);
    assert_eq!(append(table("b", 2)).code(), "too_large");
    for save in [
        json!({"name": "table", "mode": "append", "new_columns": "allow"}),
        json!({"name": "table", "mode": "replace_matching", "by": ["b0"], "new_columns": "allow"}),
    ] {
        let job = json!({"from": "more", "save_as": save});
        assert_eq!(app.call("POST", "/v1/jobs", job.to_string()).code(), "too_large");
    }
    append(table("b", 1)).ok();
    assert_eq!(app.content("table").lines().count(), 3);
}

#[test]
fn a_record() {
    sweep(RECORD, &FORMATS, |size| format!("a,b\n1,{}\n", "x".repeat(size - 2)));
}

#[test]
fn a_record_of_quotes_that_are_stored_doubled() {
    sweep(RECORD, &["arrow"], |size| {
        format!("a,b\n1,x{}\n", "\"".repeat(size - 3))
    });
}

#[test]
fn nested_lists_and_objects() {
    sweep(64, &FORMATS, |depth| {
        format!("{{\"a\": {}1{}}}", "[".repeat(depth), "]".repeat(depth))
    });
    sweep(64, &FORMATS, |depth| {
        format!("{{\"a\": {}1{}}}", "{\"a\":".repeat(depth), "}".repeat(depth))
    });
}

/// Submits the jobs of three sizes around `limit`, and runs those that are within it.
fn sweep_jobs(limit: usize, code: &str, body: impl Fn(usize) -> String) {
    let mut app = App::start(&[]);
    app.upload("table", "id,n\n1,1\n");
    assert_eq!(app.call("POST", "/v1/jobs", body(limit + 1)).code(), code);
    for size in [limit - 1, limit] {
        let job = app.call("POST", "/v1/jobs?wait=60", body(size)).ok().text();
        assert!(job.contains("\"succeeded\""), "{size}: {job:.500}");
    }
    app.restart();
    assert_eq!(app.get("/v1/jobs").ok().text().matches("\"succeeded\"").count(), 2);
}

#[test]
fn the_size_and_the_nesting_of_a_request() {
    sweep_jobs(1 << 20, "too_large", |size| {
        " ".repeat(size - 16) + r#"{"from":"table"}"#
    });
    sweep_jobs(100, "too_large", |depth| {
        let nested = (3..depth).fold(json!(1), |inner, _| json!([inner]));
        let fields = ["id", "n"].map(|name| json!({"name": name, "type": "long"}));
        let schema = json!({"type": "record", "name": "r", "fields": fields, "extra": nested});
        json!({"from": "table", "output": {"format": "avro", "avro_schema": schema}}).to_string()
    });
}

#[test]
fn the_terms_and_the_nesting_of_an_expression() {
    let selecting = |sql: String| json!({"from": "table", "select": [{"expr": sql, "as": "value"}]}).to_string();
    sweep_jobs(1000, "invalid_expression", |terms| {
        selecting(vec!["n"; terms].join(" + "))
    });
    sweep_jobs(64, "invalid_expression", |depth| {
        selecting(format!("{}n{}", "abs(".repeat(depth), ")".repeat(depth)))
    });
}

#[test]
fn the_inputs_of_a_job() {
    sweep_jobs(32, "too_large", |inputs| {
        let joins: Value = (1..inputs)
            .map(|n| json!({"dataset": "table", "as": format!("t{n}"), "on": "id"}))
            .collect();
        json!({"from": "table", "joins": joins}).to_string()
    });
}

#[test]
fn the_partitions_of_a_result() {
    let app = App::start(&[]);
    app.upload("table", crate::app::numbered("name", 0..10_001));
    for (count, code) in [
        (9_999, Value::Null),
        (10_000, Value::Null),
        (10_001, json!("too_large")),
    ] {
        let job = app.run(&json!({"from": "table", "limit": count, "output": {"partition_by": ["id"]}}));
        assert_eq!(job["error"]["code"], code);
    }
}

#[test]
fn an_append_never_makes_earlier_rows_unreadable() {
    let app = App::start(&[]);
    let values = [
        "9999-12-31T00:00:00",
        "2025-01-01T00:00:00.123456789",
        "0001-01-01",
        "12345678901234567890123456789012345678",
        "0.12345678901234567890",
        "9007199254740993",
        "1.5e+300",
        "text",
    ];
    let file = |value: &str, format: &str| {
        app.upload("one", format!("id,v\n1,{value}\n"));
        app.get(&format!("/v1/datasets/one/content?format={format}")).ok().body
    };
    let files: Vec<_> = values
        .iter()
        .flat_map(|value| [file(value, "csv"), file(value, "parquet")])
        .collect();
    for first in &files {
        for second in &files {
            app.upload("table", first);
            let answer = app.call("POST", "/v1/datasets/table/rows", second);
            assert!(
                answer.status == 200 || answer.code() == "schema_mismatch",
                "{}",
                answer.text()
            );
            app.get("/v1/datasets/table/content?format=arrow").ok();
        }
    }
}
