//! Each fixed limit at its edge. What is accepted can be read back in every way.

use std::io::Cursor;

use arrow::array::{Array, AsArray, RecordBatch, StructArray};
use arrow::datatypes::{DataType, Int64Type};
use arrow::ipc::reader::FileReaderBuilder;
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use serde_json::{Value, json};

use crate::app::{App, job_path};

const RECORD: usize = 16 << 20;

/// The file of a table whose one row is the object `row`.
fn delimited(row: &Value, delimiter: &str) -> String {
    let cell = |value: &Value| {
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        if text.contains('"') {
            format!("\"{}\"", text.replace('"', "\"\""))
        } else {
            text
        }
    };
    let row = row.as_object().unwrap();
    let names = Vec::from_iter(row.keys().map(String::as_str)).join(delimiter);
    let cells = Vec::from_iter(row.values().map(cell)).join(delimiter);
    format!("{names}\n{cells}\n")
}

fn only_value(array: &dyn Array) -> Value {
    assert_eq!(array.len(), 1);
    match array.data_type() {
        DataType::Int64 => json!(array.as_primitive::<Int64Type>().value(0)),
        DataType::List(_) => Value::Array(vec![only_value(array.as_list::<i32>().value(0).as_ref())]),
        DataType::Struct(fields) => {
            let names = fields.iter().map(|field| field.name().clone());
            let values = array
                .as_struct()
                .columns()
                .iter()
                .map(|column| only_value(column.as_ref()));
            Value::Object(names.zip(values).collect())
        }
        _ => json!(array.as_string::<i32>().value(0)),
    }
}

/// Whether a download in this format has the one row `row`.
fn has_row(file: Vec<u8>, format: &str, row: &Value) -> bool {
    let is_row = |batch: RecordBatch| only_value(&StructArray::from(batch)) == *row;
    // By default, Arrow's library reads no schema that is nested as deeply as joind allows.
    match format {
        "arrow" => {
            let reader = FileReaderBuilder::new().with_max_footer_fb_depth(200);
            is_row(reader.build(Cursor::new(file)).unwrap().next().unwrap().unwrap())
        }
        "parquet" => {
            let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
            let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(Bytes::from(file), options).unwrap();
            is_row(reader.build().unwrap().next().unwrap().unwrap())
        }
        "tsv" => file == delimited(row, "\t").into_bytes(),
        _ => serde_json::from_slice::<Value>(&file).unwrap() == *row,
    }
}

/// `table` gives a file of some size, and its one row. The file past `limit` is refused, and that at it is read back.
fn sweep(limit: usize, formats: &[&str], table: impl Fn(usize) -> (String, Value)) {
    let app = App::start(&[]);
    assert_eq!(
        app.call("PUT", "/v1/datasets/table", table(limit + 1).0).code(),
        "too_large"
    );
    let (file, row) = table(limit);
    app.upload("table", file);
    app.get("/v1/datasets").ok();
    let job = app.run(&json!({"from": "table", "save_as": "saved"}));

    let page = json!([Vec::from_iter(row.as_object().unwrap().values())]);
    for path in ["/v1/datasets/table/rows".to_owned(), job_path(&job, "/rows")] {
        assert!(app.get(&path).ok().json()["rows"] == page, "{path}");
    }
    let csv = delimited(&row, ",");
    assert!(app.content("table") == csv && app.content("saved") == csv && app.result(&job).text() == csv);
    for format in formats {
        let download = app.get(&format!("/v1/datasets/table/content?format={format}")).ok();
        assert!(has_row(download.body, format, &row), "{format}");
    }
}

const FORMATS: [&str; 4] = ["jsonl", "arrow", "parquet", "tsv"];

#[test]
fn columns() {
    sweep(10_000, &FORMATS, |count| {
        let row = Value::Object((0..count).map(|n| (format!("c{n}"), json!(n))).collect());
        (delimited(&row, ","), row)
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

fn with_text(text: &str) -> (String, Value) {
    (format!("a,b\n1,{text}\n"), json!({"a": 1, "b": text}))
}

#[test]
fn a_record() {
    sweep(RECORD, &FORMATS, |size| with_text(&"x".repeat(size - 2)));
}

#[test]
fn a_record_of_quotes_that_are_stored_doubled() {
    sweep(RECORD, &["arrow"], |size| {
        with_text(&format!("x{}", "\"".repeat(size - 3)))
    });
}

#[test]
fn nested_lists_and_objects() {
    let wraps: [fn(Value) -> Value; 2] = [|inner| json!([inner]), |inner| json!({"a": inner})];
    for wrap in wraps {
        sweep(64, &FORMATS, |depth| {
            let row = json!({"a": (0..depth).fold(json!(1), |inner, _| wrap(inner))});
            (row.to_string(), row)
        });
    }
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
    sweep_jobs(64, "too_large", |inputs| {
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
