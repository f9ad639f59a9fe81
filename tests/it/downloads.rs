//! What the dashboard leans on: a job's rows in other formats, its unmatched rows, reports at once, and names.

use serde_json::json;

use crate::app::{App, endless, job_path, joind, numbered, until};

#[test]
fn downloads_have_the_rows_that_the_job_counted_whatever_becomes_of_its_inputs() {
    let mut app = App::start(&[]);
    // One result is whole among the rows for paging, and the other is not.
    let jobs = [9, 100_001].map(|rows| {
        app.upload("a", numbered("a", 0..rows));
        app.upload("b", numbered("b", 2..rows + 1));
        let join = json!({"dataset": "b", "type": "left", "on": "id"});
        let job = app.run(&json!({"from": "a", "joins": [join], "report": true, "save_as": format!("saved{rows}")}));
        app.call("POST", "/v1/datasets/a/rows", numbered("a", 0..3)).ok();
        (rows, job)
    });
    for name in ["a", "b"] {
        app.call("DELETE", &format!("/v1/datasets/{name}"), "").ok();
    }
    let unsaved = {
        app.upload("a", numbered("a", 0..100_001));
        let job = app.run(&json!({"from": "a", "keep_inputs": true}));
        app.upload("a", numbered("a", 0..1));
        job
    };
    app.restart();
    assert!(
        app.get(&job_path(&unsaved, "/content?format=tsv")).ok().text() == numbered("a", 0..100_001).replace(',', "\t")
    );
    for (rows, job) in &jobs {
        let get = |rest: &str| app.get(&job_path(job, rest)).ok().text();
        assert!(get("/content?format=tsv") == get("/result").replace(',', "\t"));
        assert_eq!(get("/unmatched"), numbered("a", 0..2));
        assert_eq!(get("/unmatched?side=right"), numbered("b", *rows..rows + 1));
        assert_eq!(app.get(&job_path(job, "/unmatched?join=1")).code(), "not_found");
    }
    assert_eq!(app.get("/v1/jobs").json()["items"].as_array().unwrap().len(), 3);
    let mut check = joind();
    assert!(
        check
            .args(["check", "--data-dir"])
            .arg(app.folder.path())
            .output()
            .unwrap()
            .status
            .success()
    );

    for job in [&jobs[0].1, &jobs[1].1, &unsaved] {
        app.call("DELETE", &job_path(job, ""), "").ok();
    }
    for name in ["a", "saved9", "saved100001"] {
        app.call("DELETE", &format!("/v1/datasets/{name}"), "").ok();
    }
    until(|| app.count_files("files") == 0);
}

#[test]
fn a_job_that_cannot_give_the_same_rows_again_says_so() {
    let app = App::start(&[]);
    app.upload("a", numbered("a", 0..100_001));
    for (spec, route, cause) in [
        (json!({"from": "a"}), "/content", "keep_inputs"),
        (
            json!({"from": "a", "report": true, "keep_inputs": false}),
            "/unmatched",
            "keep_inputs",
        ),
        (
            json!({"from": "a", "keep_inputs": true, "keep_order": false}),
            "/content",
            "keep_order",
        ),
    ] {
        let refusal = app.get(&job_path(&app.run(&spec), route));
        assert!(
            refusal.code() == "no_result" && refusal.text().contains(cause),
            "{spec}"
        );
    }
}

#[test]
fn a_read_only_key_sees_who_it_is_counts_matches_and_gets_named_links() {
    let app = App::start(&[]);
    app.upload("a", numbered("a", 0..5));
    let spec =
        json!({"from": "a", "joins": [{"dataset": "a", "as": "b", "on": "id", "where": "id > 0"}], "report": true});
    let job = app.run(&spec);
    let key = app.keys(&["create", "--workspace", "default", "--read-only"]);
    let reader = app.with("authorization", &format!("Bearer {key}"));
    assert_eq!(
        reader.get("/v1/me").json(),
        json!({"workspace": "default", "read_only": true})
    );
    assert_eq!(
        reader.call("POST", "/v1/reports", spec.to_string()).ok().json(),
        reader.get(&job_path(&job, "/report")).json()
    );
    for (query, name, lines) in [
        ("", "a_b.csv", 5),
        ("&format=jsonl", "a_b.jsonl", 4),
        ("&side=left", "a_b.csv", 2),
    ] {
        let link = reader
            .call("POST", &job_path(&job, &format!("/links?name=a_b{query}")), "")
            .ok()
            .json();
        let file = app.get(link["url"].as_str().unwrap()).ok();
        assert_eq!(
            file.headers["content-disposition"],
            format!("attachment; filename=\"{name}\"")
        );
        assert_eq!(file.text().lines().count(), lines);
    }
    assert_eq!(
        reader.get(&job_path(&job, "/result?name=a%22b")).code(),
        "invalid_request"
    );
}

#[test]
fn a_name_keeps_what_the_file_said() {
    let app = App::start(&[]);
    let long = "x".repeat(200);
    for (file, name, title) in [
        ("sales.2024.02.csv", "sales_2024_02", "sales.2024.02"),
        ("sales.2024.02.CSV.gz", "sales_2024_02_2", "sales.2024.02"),
        ("客户.csv", "Ke_Hu", "客户"),
        ("Größe (neu).xlsx", "Grosse_neu", "Größe (neu)"),
        ("-1.json", "table-1", "-1"),
        ("?.csv", "table", "?"),
        (&long, &long[..116], &long),
    ] {
        let file = String::from_iter(url::form_urlencoded::byte_serialize(file.as_bytes()));
        let dataset = app
            .call("POST", &format!("/v1/datasets?name_from={file}"), "id\n1\n")
            .ok()
            .json();
        assert_eq!([&dataset["name"], &dataset["title"]], [name, title]);
    }
    assert_eq!(app.upload("Ke_Hu", "id\n2\n")["title"], "客户");
    let renamed = app.call("PATCH", "/v1/datasets/Ke_Hu", r#"{"name": "customers"}"#);
    assert!(renamed.ok().json()["title"].is_null());
}

#[test]
fn progress_counts_the_rows_that_a_join_adds() {
    let app = App::start(&[]);
    app.upload("hot", numbered("name", std::iter::repeat_n(1, 300_000)));
    let join = json!({"dataset": "hot", "as": "b", "on": "id"});
    let hot = json!({"from": "hot", "joins": [join], "where": "length(hot.name) > length(b.name) + 9"});
    let mut reported = hot.clone();
    reported["report"] = json!(true);
    // Each has read its inputs within a moment, and then takes hours.
    for spec in [endless(&app), hot, reported] {
        let job = app.submit(&spec);
        let mut job = app.get(&job_path(&job, "?wait=3")).json();
        until(|| {
            job = app.get(&job_path(&job, "")).json();
            job["progress"].as_f64() > Some(0.0)
        });
        assert!(
            job["status"] == "running" && job["progress"].as_f64() < Some(0.11),
            "{job}"
        );
        app.call("DELETE", &job_path(&job, ""), "").ok();
    }
}

#[test]
fn the_header_of_a_streamed_join_lacks_the_warnings_that_count_its_rows() {
    let app = App::start(&[]);
    let join = |rows: usize| {
        let left = "id,name,city\n1,Ada,Paris\n1,Bob\n".to_owned() + &"1,Cleo,Rome\n".repeat(rows);
        let right = "id,item\n".to_owned() + &"1,teapot\n".repeat(rows);
        let answer = app.join_files("on=id", &[("a", &left), ("b", &right)]).ok();
        assert_eq!(answer.text().lines().count(), 1 + (rows + 2) * rows);
        answer
    };
    assert_eq!(join(10).headers["joind-warnings"], "short_rows, rows_multiplied");
    let streamed = join(500);
    assert!(streamed.body.len() > 4 << 20);
    assert_eq!(streamed.headers["joind-warnings"], "short_rows");
}
