//! The process stays within its documented bound, over formats, widths, cell sizes and concurrency.
#![cfg(target_os = "linux")]

use std::sync::Arc;

use arrow::array::{ArrayRef, ListBuilder, RecordBatch, StringArray, StringBuilder};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};

use crate::app::{Answer, App, numbered, until};

const MIB: usize = 1 << 20;
const LIMIT_MIB: usize = 64;
const BOUND_MIB: usize = LIMIT_MIB + 128;
/// The most of a release build's code that is resident. A debug build has more, which is not counted.
const RELEASE_CODE_MIB: usize = 25;

fn start() -> App {
    App::start(&["--memory-limit", &format!("{LIMIT_MIB}MiB"), "--busy-timeout", "5m"])
}

fn status_mib(app: &App, field: &str) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", app.process.child.id())).unwrap();
    let kib = status.split(field).nth(1).unwrap().split_whitespace().next().unwrap();
    kib.parse::<usize>().unwrap() >> 10
}

fn peak_mib(app: &App) -> usize {
    status_mib(app, "VmHWM:") - status_mib(app, "RssFile:").saturating_sub(RELEASE_CODE_MIB)
}

#[track_caller]
fn assert_within_bound(app: &App, work: &str) {
    let peak = peak_mib(app);
    assert!(peak <= BOUND_MIB, "{work} took the peak to {peak} MiB");
}

#[track_caller]
fn run(app: &App, spec: Value) -> Value {
    let job = app.run(&spec);
    assert_eq!(job["status"], "succeeded", "{spec}: {}", job["error"]);
    assert_within_bound(app, &spec.to_string());
    job
}

/// Writes the dataset `t` in each format, and uploads the result again.
fn round_trips(app: &App, formats: &[&str], rows: usize) {
    for format in formats {
        let job = run(app, json!({"from": "t", "output": {"format": format}}));
        assert_eq!(app.upload("copy", app.result(&job).body)["rows"], rows, "{format}");
        assert_within_bound(app, &format!("uploading {format}"));
    }
}

fn at_once(clients: usize, call: impl Fn() -> Answer + Sync) {
    std::thread::scope(|scope| {
        for _ in 0..clients {
            scope.spawn(|| drop(call().ok()));
        }
    });
}

/// Another word for each number. It has no digit, which would have it tried as every kind of date and amount.
fn word(number: usize) -> String {
    let digits = number.to_string().into_bytes();
    let letters = digits.into_iter().map(|digit| char::from(digit - b'0' + b'a'));
    format!("v{}", String::from_iter(letters))
}

#[test]
fn the_widest_table_in_every_format() {
    // Avro's library takes 14 KiB for each column, so the widest table needs a higher limit than this one.
    for (columns, formats) in [
        (10_000, &["csv", "jsonl", "parquet", "arrow", "xlsx"][..]),
        (5_000, &["avro"]),
    ] {
        let app = start();
        let line = |cell: &dyn Fn(usize) -> String| (0..columns).map(cell).collect::<Vec<_>>().join(",") + "\n";
        let rows = (0..30).map(|row| line(&|column| word(row * column % 997)));
        app.upload("t", line(&|column| format!("c{column}")) + &rows.collect::<String>());
        round_trips(&app, formats, 30);
    }
}

#[test]
fn the_largest_cells_in_every_operator_and_format() {
    let app = start();
    let rows = [3, 1, 2, 1, 0].map(|id| format!("{id},{}{}\n", word(id), "x".repeat(15 * MIB)));
    app.upload("t", "id,cell\n".to_owned() + &rows.concat());
    assert_within_bound(&app, "the upload");
    assert_eq!(
        run(&app, json!({"from": "t", "order_by": ["cell"]}))["result"]["rows"],
        5
    );
    assert_eq!(run(&app, json!({"from": "t", "distinct": true}))["result"]["rows"], 4);
    let join =
        json!({"from": "t", "joins": [{"dataset": "t", "as": "u", "on": "cell"}], "select": ["t.id"], "report": true});
    assert_eq!(run(&app, join)["result"]["rows"], 7);
    round_trips(&app, &["jsonl", "parquet", "avro", "arrow"], 5);
}

#[test]
fn the_largest_cells_in_groups_and_rules() {
    let app = start();
    let rows = [3, 1, 2, 1, 0].map(|id| format!("{id},{id}{}\n", "x".repeat(15 * MIB)));
    app.upload("t", "id,cell\n".to_owned() + &rows.concat());
    let join =
        json!({"dataset": "t", "as": "u", "on": "id", "multiple": "pair", "order_by": ["u.id"], "changes": "changed"});
    let unnest = json!({"column": "cell", "split": "y", "as": "piece"});
    for (spec, rows) in [
        (
            json!({"from": "t", "group_by": ["cell"], "select": ["cell", {"expr": "count(*)", "as": "n"}]}),
            4,
        ),
        (
            json!({"from": "t", "group_by": ["id"], "select": [{"expr": "max(cell)", "as": "most"}]}),
            4,
        ),
        (json!({"from": "t", "joins": [join], "select": ["cell", "changed"]}), 5),
        (
            json!({"from": {"dataset": "t", "unnest": unnest}, "select": ["piece"]}),
            5,
        ),
    ] {
        assert_eq!(run(&app, spec)["result"]["rows"], rows);
    }
}

fn parquet_file(column: ArrayRef, copies: usize, properties: WriterProperties) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter([("cell", column)]).unwrap();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    for _ in 0..copies {
        writer.write(&batch).unwrap();
    }
    writer.into_inner().unwrap()
}

#[test]
fn parquet_that_decompresses_to_far_more_than_the_limit() {
    let app = start();
    let cell = "x".repeat(MIB);
    let compressed = || WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
    let text: ArrayRef = Arc::new(StringArray::from(vec![cell.as_str()]));
    let mut list = ListBuilder::new(StringBuilder::new());
    list.append_value([Some(&cell)]);
    for column in [text.clone(), Arc::new(list.finish())] {
        let one_dictionary = compressed().set_dictionary_page_size_limit(usize::MAX).build();
        assert_eq!(app.upload("t", parquet_file(column, 300, one_dictionary))["rows"], 300);
        assert_within_bound(&app, "a dictionary's repeats");
    }
    let one_page = || {
        compressed()
            .set_dictionary_enabled(false)
            .set_data_page_size_limit(usize::MAX)
    };
    let page_a_group = one_page().set_max_row_group_row_count(Some(95)).build();
    assert_eq!(
        app.upload("t", parquet_file(text.clone(), 285, page_a_group))["rows"],
        285
    );
    assert_within_bound(&app, "pages of 95 MiB");

    let refusal = app.call("PUT", "/v1/datasets/t", parquet_file(text, 200, one_page().build()));
    assert_eq!(refusal.code(), "too_large");
    assert!(refusal.text().contains("smaller pages"));
    assert_within_bound(&app, "a page of 200 MiB");
}

#[test]
fn a_column_of_patterns() {
    let app = start();
    app.upload("texts", "text\norder 7 of today\n");
    app.upload(
        "rules",
        (0..600).fold("pattern\n".to_owned(), |file, n| {
            file + &format!("^\\w+ {n} \\w+ \\w+$\n")
        }),
    );
    let spec = json!({"from": "texts", "joins": [{"dataset": "rules", "condition": "regexp_like(text, pattern)"}]});
    assert_eq!(run(&app, spec)["result"]["rows"], 1);
}

#[test]
fn a_report_on_one_text_with_many_numbers() {
    let app = start();
    for (name, cents) in [("a", 25), ("b", 75)] {
        app.upload(
            name,
            (0..600_000).fold("text,amount\n".to_owned(), |file, n| {
                file + &format!("same,{n}.{cents}\n")
            }),
        );
    }
    run(
        &app,
        json!({"from": "a", "joins": [{"dataset": "b", "on": ["text", "amount"]}], "report": true}),
    );
}

#[test]
fn many_clients_at_once() {
    let app = start();
    let table = (0..10_000).fold("id,text\n".to_owned(), |file, n| {
        file + &format!("{n},{}\n", "x".repeat(600))
    });
    at_once(30, || app.call("PUT", "/v1/datasets/t", &table));
    assert_within_bound(&app, "uploads");
    at_once(30, || app.get("/v1/datasets/t/rows?limit=10000"));
    assert_within_bound(&app, "pages");
    at_once(30, || app.get("/v1/datasets/t/content?format=parquet"));
    assert_within_bound(&app, "downloads");
    at_once(30, || app.join_files("on=id", &[("a", &table), ("b", &table)]));
    assert_within_bound(&app, "one-call joins");
}

#[test]
fn hundreds_of_calls_that_wait_hold_little_each() {
    let app = start();
    let table = (0..3_000).fold("id,text\n".to_owned(), |file, n| {
        file + &format!("{n},{}\n", "x".repeat(600))
    });
    let few = numbered("name", 0..3);
    at_once(200, || app.join_files("on=id", &[("a", &table), ("b", &few)]));
    assert_within_bound(&app, "one-call joins");
}

#[test]
fn a_small_limit_has_no_room_for_huge_pages() {
    let app = start();
    let status = std::fs::read_to_string(format!("/proc/{}/status", app.process.child.id())).unwrap();
    assert!(status.contains("THP_enabled:\t0"), "{status}");
}

#[test]
fn many_clients_under_the_least_limit_at_which_freed_memory_is_kept() {
    let app = App::start(&["--memory-limit", "256MiB", "--busy-timeout", "5m"]);
    let table = (0..10_000).fold("id,text\n".to_owned(), |file, n| {
        file + &format!("{n},{}\n", "x".repeat(600))
    });
    app.upload("t", &table);
    at_once(20, || app.get("/v1/datasets/t/content?format=parquet"));
    at_once(20, || app.join_files("on=id", &[("a", &table), ("b", &table)]));
    let peak = peak_mib(&app);
    assert!(peak <= 256 + 128, "the peak was {peak} MiB");
}

#[test]
fn an_idle_server_sorts_in_memory() {
    let app = App::start(&["--memory-limit", "2GiB"]);
    app.upload("a", numbered("a", 0..1000));
    app.upload("b", numbered("b", 0..1000));
    let job = app.run(&json!({"from": "a", "joins": [{"dataset": "b", "type": "cross"}], "order_by": ["b"]}));
    assert_eq!(
        (&job["result"]["rows"], &job["spilled_bytes"]),
        (&json!(1_000_000), &json!(0))
    );
}

#[test]
fn an_idle_server_returns_the_memory_of_its_last_job() {
    let app = App::start(&["--memory-limit", "8GiB"]);
    app.upload("a", numbered("a", 0..2500));
    app.upload("b", numbered("b", 0..2500));
    let job = app.run(&json!({"from": "a", "joins": [{"dataset": "b", "type": "cross"}], "order_by": ["b"]}));
    assert_eq!(job["status"], "succeeded");
    until(|| status_mib(&app, "RssAnon:") < peak_mib(&app) / 2);
}

#[test]
fn parquet_whose_pages_do_not_fit_side_by_side_is_read_in_slices() {
    let app = start();
    let cell = |row: usize, column: usize| format!("{row}:{column}").repeat(1 + row % 3 * 40);
    let column = |column| {
        let values = (0..1000).map(|row| (row % 7 != column % 7).then(|| cell(row, column)));
        (
            format!("c{column}"),
            Arc::new(StringArray::from_iter(values)) as ArrayRef,
        )
    };
    let batch = RecordBatch::try_from_iter((0..600).map(column)).unwrap();
    let properties = WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
    let properties = properties.set_max_row_group_row_count(Some(900)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    app.upload("t", writer.into_inner().unwrap());
    assert_within_bound(&app, "the upload");
    let line = |row| {
        (0..600)
            .map(|column| {
                if row % 7 == column % 7 {
                    String::new()
                } else {
                    cell(row, column)
                }
            })
            .collect::<Vec<_>>()
            .join(",")
    };
    assert!(app.content("t").lines().skip(1).eq((0..1000).map(line)));
}

#[test]
fn writes_by_key_with_more_keys_than_fit() {
    const KEYS: u64 = 3_000_000;
    let app = start();
    let file = |first: u64| (0..KEYS).fold("id\n".to_owned(), |file, n| file + &format!("{}\n", first + n * 1009));
    app.upload("t", file(0));
    let write = |route: &str, first: u64| {
        let dataset = app.call("POST", &format!("/v1/datasets/t/{route}?by=id"), file(first));
        assert_within_bound(&app, route);
        dataset.ok().json()["rows"].clone()
    };
    assert_eq!(write("rows", 1009), KEYS + 1);
    assert_eq!(write("deletions", 0), 1);
}
