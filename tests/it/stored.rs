//! Data directories that released versions wrote. `tests/stored/README.md` says what each holds.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::app::{App, in_project, job_path, joind};

pub fn copy_of(version: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let source = in_project(&format!("tests/stored/{version}/."));
    assert!(
        std::process::Command::new("cp")
            .arg("-R")
            .arg(source)
            .arg(folder.path())
            .status()
            .unwrap()
            .success()
    );
    folder
}

pub fn change_catalog(folder: &TempDir, statement: &'static str) {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let path = folder.path().join("catalog.sqlite");
        let catalog = sqlx::SqlitePool::connect(path.to_str().unwrap()).await.unwrap();
        sqlx::query(statement).execute(&catalog).await.unwrap();
        catalog.close().await;
    });
}

#[test]
fn version_1_opens_whole() {
    opens_whole("v1");
}

#[test]
fn version_2_opens_whole() {
    opens_whole("v2");
}

#[test]
fn version_3_opens_whole() {
    opens_whole("v3");
}

#[test]
fn version_4_opens_whole() {
    opens_whole("v4");
}

#[test]
fn a_dataset_of_any_version_has_its_readings_and_doubts() {
    for version in ["v3-cells", "v4"] {
        let folder = copy_of(version);
        change_catalog(&folder, "DELETE FROM jobs WHERE due_at IS NULL");
        let mut app = App::start_in(folder, &[], &[]);
        let listed = app.get("/v1/datasets").json();
        let cells = listed["items"]
            .as_array()
            .unwrap()
            .iter()
            .find(|dataset| dataset["name"] == "cells");
        let etag = cells.unwrap()["etag"].clone();
        let refusal = |app: &App, job: Value| app.call("POST", "/v1/jobs", job.to_string()).code();
        for column in ["day", "count"] {
            assert_eq!(
                refusal(&app, json!({"from": "cells", "order_by": [column]})),
                "ambiguous_values"
            );
        }
        app.restart();
        for column in ["coupon", "section"] {
            let joins = json!([{"dataset": "cells", "as": "again", "on": column}]);
            assert_eq!(
                refusal(&app, json!({"from": "cells", "joins": joins})),
                "ambiguous_values"
            );
        }
        let rows = |job: Value| app.result(&app.run(&job)).text();
        let select = json!([{"expr": "max(price)", "as": "most"}, {"expr": "sum(fee)", "as": "fees"}]);
        assert_eq!(
            rows(json!({"from": "cells", "group_by": [], "select": select})),
            "most,fees\n$120,25.65\n"
        );
        let stacked = json!({"from": {"union": ["cells", "later"]}, "select": ["day"]});
        assert_eq!(rows(stacked), "day\n2024-04-03\n2024-05-01\n2026-01-25\n");
        assert_eq!(app.get("/v1/datasets/cells").json()["etag"], etag);
    }
}

fn opens_whole(version: &str) {
    let folder = copy_of(version);
    // The results must not expire, however late the test runs.
    let postpone = "UPDATE jobs SET due_at = unixepoch('2999-01-01') * 1000,
        body = json_set(body, '$.expires_at', '2999-01-01T00:00:00.000Z') WHERE due_at IS NOT NULL";
    change_catalog(&folder, postpone);
    assert!(
        joind()
            .arg("check")
            .arg("--data-dir")
            .arg(folder.path())
            .output()
            .unwrap()
            .status
            .success()
    );
    let app = App::start_in(folder, &[], &[]);
    assert_eq!(
        app.content("orders"),
        "id,item,price\n1,\"nut, M4\",1.50\n2,bolt,2\n3,washer,0.125\n"
    );
    assert_eq!(app.get("/v1/datasets/orders/rejects").json()["items"][0]["line"], 4);
    assert_eq!(app.content("typed"), "id,tags\n1,\"[\"\"a\"\",\"\"b\"\"]\"\n3,[]\n");
    assert_eq!(app.content("saved").lines().count(), 4);

    let jobs = app.get("/v1/jobs").json()["items"].clone();
    let [queued, running, failed, joined] = &jobs.as_array().unwrap()[..] else {
        panic!("{jobs}")
    };
    assert_eq!(app.result(joined).text(), app.content("saved"));
    assert_eq!(
        app.get(&job_path(joined, "/report")).json()["joins"][0]["left"]["unmatched_sample"],
        json!([[2]])
    );
    assert_eq!(failed["error"]["code"], "too_many_rows");
    assert_eq!(
        app.call("POST", &job_path(running, "/cancel"), "").json()["status"],
        "cancelled"
    );
    assert_eq!(app.result(&app.ended(queued)).text(), app.content("typed"));
}

#[test]
fn a_job_with_a_former_name_of_a_compression_runs_and_is_downloaded() {
    let folder = copy_of("v3");
    change_catalog(&folder, "DELETE FROM jobs WHERE status != 'queued'");
    let rename = "UPDATE jobs SET body = json_set(body, '$.spec.output.compression', 'zstandard')";
    change_catalog(&folder, rename);
    let app = App::start_in(folder, &[], &[]);
    let job = app.ended(&app.get("/v1/jobs").json()["items"][0]);
    let result = zstd::decode_all(&app.result(&job).body[..]).unwrap();
    assert_eq!(String::from_utf8(result).unwrap(), app.content("typed"));
}

#[test]
fn a_newer_format_is_refused() {
    let folder = copy_of("v1");
    let insert = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) VALUES (999, '', 1, x'', 0)";
    change_catalog(&folder, insert);
    let refused = joind()
        .args(["--listen", "127.0.0.1:0", "--data-dir"])
        .arg(folder.path())
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&refused.stderr).contains("format version 999, which a newer joind wrote"),
        "{refused:?}"
    );
}
