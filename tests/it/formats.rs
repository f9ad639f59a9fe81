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
    app.get(&format!("/v1/datasets/{name}/content?format={format}")).ok().body
}

#[test]
fn every_format_comes_back_with_the_same_values_and_joins_with_text() {
    let app = App::start(&[]);
    app.upload("table", TABLE);
    for format in BINARY.into_iter().chain(["tsv", "json", "jsonl&compression=zstd"]) {
        app.upload("again", as_format(&app, "table", format));
        assert_eq!(app.content("again"), TABLE, "{format}");
        let join = json!({"dataset": "table", "type": "semi", "on": ["id", "price", "day"], "nulls_match": true});
        assert_eq!(app.run(&json!({"from": "again", "joins": [join]}))["result"]["rows"], 3, "{format}");
    }
}

#[test]
fn a_cut_file_is_refused_whole() {
    let app = App::start(&[]);
    app.upload("table", numbered("name", 0..500));
    for format in BINARY {
        let file = as_format(&app, "table", format);
        for length in [file.len() / 2, file.len() * 9 / 10, file.len() - 5] {
            assert_eq!(app.call("PUT", "/v1/datasets/cut", &file[..length]).code(), "bad_file", "{format} at {length}");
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
            let answer = if answer.status < 300 { app.get("/v1/datasets/damaged/content") } else { answer };
            assert!(answer.status < 500, "{format} with {} at {at}: {}", damaged[at], answer.text());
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
    let (zip, part) = (app.result(&job).body, format!("k=a%2Fb/part-00000-{}.csv", job["id"].as_str().unwrap()));
    let mut text = String::new();
    zip::ZipArchive::new(Cursor::new(&zip)).unwrap().by_name(&part).unwrap().read_to_string(&mut text).unwrap();
    assert_eq!(text, "n\n1\n3\n");
    assert_eq!(app.get(&job_path(&job, &format!("/files/{part}"))).text(), text);
    app.upload("again", zip);
    assert_eq!(app.content("again"), "n,k\n2,\n1,a/b\n3,a/b\n");
}

#[test]
fn an_upload_that_swells_is_measured_unpacked() {
    let app = App::start(&["--max-upload", "100KiB"]);
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all("1,2\n".repeat(500_000).as_bytes()).unwrap();
    assert_eq!(app.call("PUT", "/v1/datasets/big", packed.finish().unwrap()).code(), "too_large");
}
