//! The command and a one-call join scan a Parquet file in place. They skip the rows that its statistics rule out, and
//! nothing shows it. A file without statistics is imported, and gives the expected result.

use std::process::Output;
use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, GzipLevel};
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::app::{App, joind};
use crate::unused_columns::in_one_call;

const ROWS: i64 = 70_000;
const GROUP_ROWS: usize = 10_000;
const KEYS: &str = "id,far,name\n29995,-7,a\n30002,-8,b\n,-9,c\n30002,-9,d\n";

/// `late` has values only in the last row group, and `day` has `last_day` in the last row.
fn events(statistics: EnabledStatistics, last_day: i32) -> Vec<u8> {
    let ids = Int64Array::from_iter((0..ROWS).map(|row| (row % 1000 != 1).then_some(row)));
    let days = Date32Array::from_iter_values((1..ROWS).map(|row| (row / 100) as i32).chain([last_day]));
    let late = StringArray::from_iter((0..ROWS).map(|row| (row > 69_000).then_some("x")));
    let columns: [(&str, ArrayRef, bool); 3] = [
        ("id", Arc::new(ids), true),
        ("day", Arc::new(days), true),
        ("late", Arc::new(late), true),
    ];
    let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
    let properties = WriterProperties::builder()
        .set_statistics_enabled(statistics)
        .set_compression(Compression::GZIP(GzipLevel::default()))
        .set_max_row_group_row_count(Some(GROUP_ROWS))
        .set_data_page_row_count_limit(1000);
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// One row group, of several morsels. `word` has few values and nulls, of which a rare one is very long.
fn words(statistics: EnabledStatistics) -> Vec<u8> {
    const WORD_ROWS: i64 = 300_000;
    let long = "m".repeat(100_000);
    let word = |row: i64| match row {
        150_000..150_040 => Some(long.as_str()),
        _ => [Some("late"), None, Some("a word that no view can hold"), Some("zinc")][row as usize % 4],
    };
    let notes = StringArray::from_iter_values((0..WORD_ROWS).map(|row| format!("{row:060}")));
    let columns: [(&str, ArrayRef, bool); 3] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..WORD_ROWS)), true),
        ("word", Arc::new(StringArray::from_iter((0..WORD_ROWS).map(word))), true),
        ("note", Arc::new(notes), true),
    ];
    let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
    let properties = WriterProperties::builder().set_statistics_enabled(statistics);
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn metadata(file: &[u8]) -> ParquetMetaData {
    let reader = ParquetMetaDataReader::new().with_offset_index_policy(PageIndexPolicy::Required);
    reader.parse_and_finish(&bytes::Bytes::copy_from_slice(file)).unwrap()
}

/// It fails whatever decompresses the fifth page of this column in the third row group, whose checksum is wrong.
fn with_damaged_page(mut file: Vec<u8>, column: usize) -> Vec<u8> {
    let metadata = metadata(&file);
    let page = &metadata.offset_index().unwrap()[2][column].page_locations()[4];
    let end = page.offset as usize + page.compressed_page_size as usize;
    file[end - 8..end].fill(0xff);
    file
}

/// It fails whatever reads its second row group.
fn damaged_events() -> Vec<u8> {
    let mut file = events(EnabledStatistics::Chunk, 700);
    let metadata = metadata(&file);
    for chunk in metadata.row_group(1).columns() {
        let (start, length) = chunk.byte_range();
        file[start as usize..][..length as usize].fill(0);
    }
    file
}

fn command(spec: &Value, events: &[u8]) -> Output {
    let folder = TempDir::new().unwrap();
    let mut command = joind();
    command.args(["join", "--spec", "job.json", "events.parquet"]);
    std::fs::write(folder.path().join("job.json"), spec.to_string()).unwrap();
    std::fs::write(folder.path().join("events.parquet"), events).unwrap();
    if spec.to_string().contains("keys") {
        std::fs::write(folder.path().join("keys.csv"), KEYS).unwrap();
        command.arg("keys.csv");
    }
    command.current_dir(&folder).output().unwrap()
}

fn joined(left: &str, kind: &str, right: &str) -> Value {
    json!({"from": left, "joins": [{"dataset": right, "type": kind, "on": "id"}]})
}

#[test]
fn the_command_skips_just_the_rows_that_no_job_can_tell() {
    let far = json!([{"dataset": "keys", "on": [{"left": "id", "right": "far"}]}]);
    let own_filter = json!({"dataset": "events", "where": "id > 69900"});
    let anti = json!([{"dataset": "keys", "on": "id", "type": "anti"}]);
    let count = json!([{"expr": "count(*)", "as": "n"}]);
    let skipping = [
        json!({"from": "events", "where": "id BETWEEN 29990 AND 30010"}),
        json!({"from": "events", "where": "day = DATE '1971-01-01' AND id <> 36550"}),
        json!({"from": "events", "where": "id < 0"}),
        json!({"from": "events", "where": "id < 5", "select": [{"expr": "coalesce(late, 'none')", "as": "x"}]}),
        joined("events", "inner", "keys"),
        joined("events", "right", "keys"),
        joined("keys", "left", "events"),
        joined("keys", "anti", "events"),
        json!({"from": "events", "where": "id = 30000", "select": ["_row"]}),
        // It has more rows than were read, but not more than the file has.
        json!({"from": own_filter, "joins": [{"rows": vec![json!({"late": "x"}); 3], "as": "r", "on": "late"}]}),
    ];
    let reading_all = [
        // A join that meets no match runs again on all rows, to tell whether to warn.
        json!({"from": "events", "joins": far}),
        json!({"from": "events", "joins": [{"dataset": "keys", "on": "id"}], "where": "events.id > 69000"}),
        json!({"from": "events", "where": "1 / (id - 15000) > 0 AND id > 69000"}),
        json!({"from": "events", "joins": [{"dataset": "keys", "on": "id", "min_match": {"left": 0.01}}]}),
        json!({"from": "events", "joins": anti, "group_by": [], "select": count}),
    ];
    let (with_statistics, without) = (
        events(EnabledStatistics::Chunk, 700),
        events(EnabledStatistics::None, 700),
    );
    let damaged = damaged_events();
    for spec in skipping {
        let expected = command(&spec, &without);
        assert!(expected.status.success(), "{spec}: {expected:?}");
        assert_eq!(command(&spec, &damaged), expected, "{spec}");
    }
    // This is refused, which it would not be if `late` were taken for a column without values.
    let of_text = json!({"from": "events", "where": "id < 5", "select": [{"expr": "late + 1", "as": "x"}]});
    assert_eq!(command(&of_text, &with_statistics), command(&of_text, &without));
    for spec in reading_all {
        assert_eq!(command(&spec, &with_statistics), command(&spec, &without), "{spec}");
        let failure = String::from_utf8(command(&spec, &damaged).stderr).unwrap();
        assert!(
            failure.contains("events: The file is cut short or damaged"),
            "{spec}: {failure}"
        );
    }
}

#[test]
fn a_filter_above_a_join_skips_rows_and_changes_no_warning() {
    let filtered = |kind: &str, filter: &str| {
        let mut spec = joined("events", kind, "keys");
        spec["where"] = json!(filter);
        spec
    };
    let (with_statistics, without) = (
        events(EnabledStatistics::Chunk, 700),
        events(EnabledStatistics::None, 700),
    );
    // The keys of a left join spare none of its left rows.
    let keeping_a_match = filtered("left", "day BETWEEN DATE '1970-10-01' AND DATE '1970-11-01'");
    let expected = command(&keeping_a_match, &without);
    assert!(expected.status.success(), "{expected:?}");
    assert_eq!(command(&keeping_a_match, &damaged_events()), expected);

    let mut never_matching = filtered("left", "events.id > 69990");
    never_matching["joins"][0]["on"] = json!([{"left": "id", "right": "far"}]);
    for (spec, warns) in [
        (filtered("left", "events.id > 69990"), false),
        (filtered("inner", "day < DATE '1970-01-05'"), false),
        (filtered("full", "events.id > 69990"), false),
        (never_matching, true),
    ] {
        let found = command(&spec, &with_statistics);
        assert!(found.status.success(), "{spec}: {found:?}");
        assert_eq!(found, command(&spec, &without), "{spec}");
        let said = String::from_utf8_lossy(&found.stderr);
        assert_eq!(said.contains("No row of"), warns, "{spec}: {said}");
    }
}

#[test]
fn a_large_row_group_keeps_its_rows_and_their_numbers_through_any_filter() {
    let (in_place, imported) = (words(EnabledStatistics::Page), words(EnabledStatistics::None));
    let filters = [
        "id >= 0",
        "id BETWEEN 149990 AND 210000",
        "id IN (7, 150001, 299999)",
        "regexp_like(word, '^(l|m)')",
        "word IS NULL AND id > 100",
        "word > note OR id = 1",
    ];
    for filter in filters {
        let spec = json!({"from": "events", "where": filter, "select": ["_row", "word", "note"]});
        let expected = command(&spec, &imported);
        assert!(expected.status.success(), "{filter}");
        assert!(command(&spec, &in_place) == expected, "{filter}");
    }
}

#[test]
fn a_union_skips_the_rows_of_a_file_beside_other_tables() {
    let app = App::start(&[]);
    let spec = json!({
        "from": {"union": ["before", "events", "after"], "as": "t", "source_column": "part"},
        "where": "id BETWEEN 29990 AND 30010",
        "select": ["_row", "id", "day", "part"],
    });
    let text = b"id,day,late\n30000,2026-01-31,y\n5,2026-02-01,z\n".to_vec();
    let of = |events: Vec<u8>| {
        let files = [("before", text.clone()), ("events", events), ("after", text.clone())];
        in_one_call(&app, &spec, &files).ok().text()
    };
    let expected = of(events(EnabledStatistics::None, 700));
    assert_eq!(expected.lines().count(), 23);
    assert_eq!(of(damaged_events()), expected);
}

#[test]
fn the_page_index_skips_pages_and_loses_no_row() {
    let (indexed, without) = (
        events(EnabledStatistics::Page, 700),
        events(EnabledStatistics::None, 700),
    );
    let damaged = with_damaged_page(indexed, 0);
    let filters = [
        "id BETWEEN 21020 AND 22100",
        "id BETWEEN 28000 AND 30010",
        "id > 27000 AND day < DATE '1970-10-10'",
    ];
    for filter in filters {
        let spec = json!({"from": "events", "where": filter});
        let expected = command(&spec, &without);
        assert!(expected.status.success(), "{spec}: {expected:?}");
        assert_eq!(command(&spec, &damaged), expected, "{spec}");
    }
    let spec = json!({"from": "events", "where": filters[0]});
    let unindexed = with_damaged_page(events(EnabledStatistics::Chunk, 700), 0);
    assert!(!command(&spec, &unindexed).status.success());
}

#[test]
fn a_damaged_page_index_changes_nothing() {
    let indexed = events(EnabledStatistics::Page, 700);
    let spec = json!({"from": "events", "where": "id BETWEEN 23500 AND 25500"});
    let expected = command(&spec, &indexed);
    assert!(expected.status.success(), "{expected:?}");
    let metadata = metadata(&indexed);
    let chunk = metadata.row_group(2).column(0);
    let start = chunk.column_index_offset().unwrap() as usize;
    for position in (start..start + chunk.column_index_length().unwrap() as usize).step_by(7) {
        let mut damaged = indexed.clone();
        damaged[position] ^= 0xff;
        assert_eq!(command(&spec, &damaged), expected, "{position}");
    }
}

#[test]
fn the_other_columns_are_decoded_only_for_the_few_rows_that_pass() {
    let app = App::start(&[]);
    app.upload("events", events(EnabledStatistics::None, 700));
    app.upload("keys", "id\n20005\n20006\n29995\n45000\n69999\n");
    for statistics in [EnabledStatistics::Chunk, EnabledStatistics::Page] {
        let files = [("events", with_damaged_page(events(statistics, 700), 1))];
        for spec in [joined("keys", "left", "events"), joined("events", "inner", "keys")] {
            let expected = app.result(&app.run(&spec)).text();
            assert_eq!(expected.lines().count(), 6);
            assert_eq!(in_one_call(&app, &spec, &files).ok().text(), expected, "{spec}");
        }
        assert_eq!(in_one_call(&app, &json!({"from": "events"}), &files).code(), "bad_file");
    }
}

#[test]
fn dropping_the_rows_between_scattered_keys_loses_no_match() {
    let app = App::start(&[]);
    let with_statistics = events(EnabledStatistics::Chunk, 700);
    app.upload("events", with_statistics.clone());
    // The first keys match here and there, and the second only where `id` is null.
    for (name, keys) in [("some", "id\n-3\n7\n7\n41234\n69999\n"), ("none", "id\n1001\n68001\n")] {
        app.upload(name, keys);
        for spec in [joined(name, "left", "events"), joined("events", "inner", name)] {
            let expected = app.result(&app.run(&spec)).text();
            let found = in_one_call(&app, &spec, &[("events", with_statistics.clone())]);
            assert_eq!(found.ok().text(), expected, "{spec}");
        }
    }
}

#[test]
fn a_value_that_is_refused_is_so_in_a_row_that_is_not_needed() {
    let spec = json!({"from": "events", "where": "id < 5"});
    let output = command(&spec, &events(EnabledStatistics::Chunk, 2_000_000_000));
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("260,000 years"),
        "{output:?}"
    );
}

#[test]
fn a_one_call_join_skips_by_the_keys_of_a_later_file_and_of_a_dataset() {
    let app = App::start(&[]);
    app.upload("keys", KEYS);
    app.upload("events", events(EnabledStatistics::Chunk, 700));
    let spec = joined("events", "inner", "keys");
    let expected = app.result(&app.run(&spec)).text();
    assert_eq!(expected.lines().count(), 4);
    let files = [("events", damaged_events()), ("keys", KEYS.as_bytes().to_vec())];
    for sent in [&files[..], &files[..1]] {
        assert_eq!(in_one_call(&app, &spec, sent).ok().text(), expected);
    }
    let whole = in_one_call(&app, &json!({"from": "events"}), &files[..1]);
    assert_eq!(whole.code(), "bad_file");
}
