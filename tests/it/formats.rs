//! Every format out and in again, whole and damaged.

use std::io::{Cursor, Read, Write};

use serde_json::json;

use crate::app::{App, job_path, numbered};

const TABLE: &str =
    "id,name,price,ok,day\n1,\"Lund, Skåne\",1.25,true,2025-01-31\n2,=1+1,,false,\n3,007,-0.75,,1999-12-31\n";
const BINARY: [&str; 13] = [
    "parquet",
    "parquet&compression=zstd",
    "parquet&compression=brotli",
    "arrow",
    "arrow&compression=lz4",
    "avro",
    "avro&compression=deflate",
    "avro&compression=snappy",
    "avro&compression=zstd",
    "avro&compression=bzip2",
    "avro&compression=xz",
    "xlsx",
    "csv&compression=gzip",
];

fn as_format(app: &App, name: &str, format: &str) -> Vec<u8> {
    app.get(&format!("/v1/datasets/{name}/content?format={format}"))
        .ok()
        .body
}

#[test]
fn every_format_comes_back_with_the_same_values_and_joins_with_text() {
    let app = App::start(&[]);
    app.upload("table", TABLE);
    for format in BINARY.into_iter().chain(["tsv", "json", "jsonl&compression=zstd"]) {
        app.upload("again", as_format(&app, "table", format));
        assert_eq!(app.content("again"), TABLE, "{format}");
        let join = json!({"dataset": "table", "type": "semi", "on": ["id", "price", "day"], "nulls_match": true});
        assert_eq!(
            app.run(&json!({"from": "again", "joins": [join]}))["result"]["rows"],
            3,
            "{format}"
        );
    }
}

#[test]
fn a_compression_has_one_name() {
    let app = App::start(&[]);
    app.upload("table", TABLE);
    for name in ["null", "uncompressed", "zstandard"] {
        let answer = app.get(&format!("/v1/datasets/table/content?format=avro&compression={name}"));
        assert_eq!(answer.code(), "invalid_request", "{name}");
    }
}

#[test]
fn a_cut_file_is_refused_whole() {
    let app = App::start(&[]);
    app.upload("table", numbered("name", 0..500));
    for format in BINARY {
        let file = as_format(&app, "table", format);
        for length in [file.len() / 2, file.len() * 9 / 10, file.len() - 5] {
            assert_eq!(
                app.call("PUT", "/v1/datasets/cut", &file[..length]).code(),
                "bad_file",
                "{format} at {length}"
            );
        }
    }
    assert_eq!(app.get("/v1/datasets/cut").status, 404);
}

#[test]
fn a_damaged_file_is_never_an_internal_error() {
    let (app, mut rng) = (App::start(&[]), fastrand::Rng::with_seed(3));
    app.upload("table", TABLE);
    for format in BINARY {
        let file = as_format(&app, "table", format);
        for _ in 0..25 * crate::random_joins::scale() {
            let (mut damaged, at) = (file.clone(), rng.usize(..file.len()));
            damaged[at] = rng.u8(..);
            let answer = app.call("PUT", "/v1/datasets/damaged", &damaged);
            let answer = if answer.status < 300 {
                app.get("/v1/datasets/damaged/content")
            } else {
                answer
            };
            assert!(
                answer.status < 500,
                "{format} with {} at {at}: {}",
                damaged[at],
                answer.text()
            );
        }
    }
}

#[test]
fn a_named_encoding_is_decoded_and_an_unnamed_one_refused() {
    let (app, file) = (App::start(&[]), b"id,town\n1,K\xf6ln\n");
    assert_eq!(app.call("PUT", "/v1/datasets/towns", file).code(), "bad_encoding");
    app.upload("towns?encoding=windows-1252", file);
    assert_eq!(app.content("towns"), "id,town\n1,Köln\n");
}

#[test]
fn a_partitioned_result_is_a_zip_that_can_be_uploaded_again() {
    let app = App::start(&[]);
    app.upload("table", "n,k\n1,a/b\n2,\n3,a/b\n");
    let job = app.run(&json!({"from": "table", "output": {"partition_by": ["k"]}}));
    let (zip, part) = (
        app.result(&job).body,
        format!("k=a%2Fb/part-00000-{}.csv", job["id"].as_str().unwrap()),
    );
    let mut text = String::new();
    zip::ZipArchive::new(Cursor::new(&zip))
        .unwrap()
        .by_name(&part)
        .unwrap()
        .read_to_string(&mut text)
        .unwrap();
    assert_eq!(text, "n\n1\n3\n");
    assert_eq!(app.get(&job_path(&job, &format!("/files/{part}"))).text(), text);
    app.upload("again", zip);
    assert_eq!(app.content("again"), "n,k\n2,\n1,a/b\n3,a/b\n");
}

#[test]
fn an_upload_that_swells_is_measured_uncompressed() {
    let app = App::start(&["--max-upload", "100KiB"]);
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all("1,2\n".repeat(500_000).as_bytes()).unwrap();
    assert_eq!(
        app.call("PUT", "/v1/datasets/big", gzip.finish().unwrap()).code(),
        "too_large"
    );
}

#[test]
fn a_job_gives_the_same_bytes_under_every_strategy_and_limit() {
    let right = (0..3000).map(|n| json!({"id": n * 2, "ok": n % 3 == 0, "tags": [n, null], "at": {"x": n, "y": "y"}}));
    let right = right.map(|row| row.to_string()).collect::<Vec<_>>().join("\n");
    let apps = ["1GiB", "1MiB"].map(|limit| App::start(&["--memory-limit", limit]));
    for app in &apps {
        app.upload("left", numbered("name", (0..4000).rev()));
        app.upload("text", &right);
        app.upload("right", as_format(app, "text", "arrow"));
    }
    for format in ["csv", "json", "arrow", "avro", "xlsx", "parquet"] {
        let run = |app: &App, strategy| {
            let join = json!({"dataset": "right", "type": "full", "on": "id", "strategy": strategy});
            app.result(&app.run(&json!({"from": "left", "joins": [join], "output": {"format": format}})))
                .body
        };
        let first = run(&apps[0], "broadcast");
        // The size of Parquet's row groups follows the memory limit.
        for app in &apps[..if format == "parquet" { 1 } else { 2 }] {
            assert!(
                ["partitioned", "sort_merge"]
                    .iter()
                    .all(|strategy| run(app, strategy) == first),
                "{format}"
            );
        }
    }
}

#[test]
fn uuids_in_parquet_are_text_and_join_with_it() {
    use arrow::datatypes::{DataType, Field, Schema};
    let uuid = uuid::Uuid::from_u128(0xabcdef << 64);
    let marker = [("ARROW:extension:name".to_owned(), "arrow.uuid".to_owned())];
    let schema = Schema::new(vec![
        Field::new("id", DataType::FixedSizeBinary(16), true).with_metadata(marker.into()),
    ]);
    let values = arrow::array::FixedSizeBinaryArray::try_from_iter([uuid].iter()).unwrap();
    let batch = arrow::array::RecordBatch::try_new(schema.into(), vec![std::sync::Arc::new(values)]).unwrap();
    // Without Arrow's own schema in it, as other programs write it.
    let options = parquet::arrow::arrow_writer::ArrowWriterOptions::new().with_skip_arrow_metadata(true);
    let mut file = parquet::arrow::ArrowWriter::try_new_with_options(Vec::new(), batch.schema(), options).unwrap();
    file.write(&batch).unwrap();
    let app = App::start(&[]);
    app.upload("typed", file.into_inner().unwrap());
    app.upload("text", format!("id,n\n{uuid},1\n"));
    let job = app.run(&json!({"from": "typed", "joins": [{"dataset": "text", "on": "id"}]}));
    assert_eq!(app.result(&job).text(), format!("id,n\n{uuid},1\n"));
}
