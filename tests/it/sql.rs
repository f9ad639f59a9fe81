//! SQL in a form, in the command, in plans, and in what a finished job gives. `tests/cases/sql.yaml` has its rows.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::app::{Answer, App, Client, job_path, joind, numbered};

const PETS: &str = "pet,owner,home.town\nRex,1,Oslo\nTom,2,Lund\nKit,9,Cork\n";
const OWNERS: &str = "owner,name\n1,Ada\n2,Bo\n3,Cy\n";
const JOINED: &str = "SELECT pet, name FROM pets JOIN owners USING (owner)";

#[derive(Clone, Copy)]
enum Part<'a> {
    Field(&'a str, &'a str),
    File(&'a str, &'a str),
}
use Part::{Field, File};

fn form(client: &Client, query: &str, parts: &[Part]) -> Answer {
    let encoded = |part: &Part| match part {
        Field(name, text) => format!("--B\r\nContent-Disposition: form-data; name={name}\r\n\r\n{text}\r\n"),
        File(name, text) => format!("--B\r\nContent-Disposition: form-data; name={name}; filename=f\r\n\r\n{text}\r\n"),
    };
    let body = parts.iter().map(encoded).collect::<String>() + "--B--\r\n";
    let client = client.with("content-type", "multipart/form-data; boundary=B");
    client.call("POST", &format!("/v1/join{query}"), body)
}

fn with_tables() -> App {
    let app = App::start(&[]);
    app.upload("pets", PETS);
    app.upload("owners", OWNERS);
    app
}

fn unmatched(client: &Client, job: &Value, query: &str) -> Answer {
    client.get(&job_path(job, &format!("/unmatched?{query}")))
}

#[test]
fn a_form_takes_its_sql_and_its_spec_before_or_after_the_files() {
    let app = App::start(&[]);
    let text = format!("{JOINED} WHERE name = $name");
    let mut parts = [
        Field("sql", &text),
        File("Pets", PETS),
        File("owners", OWNERS),
        Field("spec", r#"{"params": {"name": "Bo"}}"#),
    ];
    for _ in 0..parts.len() {
        parts.rotate_left(1);
        let rows = form(&app, "?format=jsonl", &parts).ok().text();
        assert_eq!(rows, "{\"pet\":\"Tom\",\"name\":\"Bo\"}\n");
    }
    assert_eq!(form(&app, "", &[Field("sql", "SELECT 1 AS one")]).text(), "one\n1\n");
    let parts = [File("sql", OWNERS), Field("sql", "SELECT max(name) AS name FROM sql")];
    assert_eq!(form(&app, "", &parts).text(), "name\nCy\n");
}

#[test]
fn a_form_is_refused_where_a_part_would_be_ignored() {
    let app = with_tables();
    let (sql, pets) = (Field("sql", "SELECT * FROM pets"), File("pets", PETS));
    for (other, code) in [
        (sql, "invalid_request"),
        (Field("on", "owner"), "invalid_request"),
        (Field("spec", r#"{"sql": "SELECT 1"}"#), "invalid_request"),
        (Field("spec", r#"{"limit": 1}"#), "invalid_job"),
        (File("owners", OWNERS), "invalid_job"),
    ] {
        assert_eq!(form(&app, "", &[sql, pets, other]).code(), code);
    }
    // The dataset has the exact name, so the file would not be read.
    assert_eq!(form(&app, "", &[sql, File("Pets", PETS)]).code(), "invalid_job");
    let error = form(&app, "", &[Field("sql", "SELECT * FROM kenel"), File("kennel", PETS)]).json();
    assert_eq!(
        (&error["code"], &error["column"]),
        (&json!("unknown_dataset"), &json!(15))
    );
    assert!(error["detail"].as_str().unwrap().contains("Did you mean \"kennel\""));
}

#[test]
fn every_column_that_sql_uses_is_read_of_a_file() {
    let app = App::start(&[]);
    let answer = |sql: &str, spec: &str| {
        form(&app, "", &[Field("spec", spec), Field("sql", sql), File("pets", PETS)])
            .ok()
            .text()
    };
    assert_eq!(answer("SELECT home.town FROM pets LIMIT 1", "{}"), "home.town\nOslo\n");
    assert_eq!(answer("SELECT b FROM pets AS p(a, b) LIMIT 1", "{}"), "b\n1\n");
    let distinct = "SELECT 1 AS one WHERE EXISTS (SELECT DISTINCT * FROM pets OFFSET 2)";
    assert_eq!(answer(distinct, "{}"), "one\n1\n");
    let filtered = r#"{"inputs": {"pets": {"dataset": "pets", "where": "owner = 2"}}}"#;
    assert_eq!(answer("SELECT pet FROM pets", filtered), "pet\nTom\n");

    let late = |sql: &str, spec: &str| form(&app, "", &[Field("sql", sql), File("pets", PETS), Field("spec", spec)]);
    assert_eq!(late("SELECT pet FROM pets", filtered).code(), "invalid_request");
    let renamed = r#"{"inputs": {"p": {"dataset": "pets"}}}"#;
    assert_eq!(late("SELECT * FROM p", renamed).text(), PETS);
}

#[test]
fn a_star_in_exists_needs_no_column() {
    let uses_all = |text: &str| {
        let sql = joind::model::sql::Sql::from(text.to_owned());
        sql.statement().unwrap().uses_unnamed_columns
    };
    assert!(!uses_all(
        "SELECT x FROM a WHERE NOT EXISTS (SELECT * FROM b WHERE y = x)"
    ));
    assert!(uses_all("SELECT * FROM a WHERE EXISTS (SELECT * FROM b)"));
    assert!(uses_all(
        "SELECT x FROM a WHERE EXISTS (SELECT * FROM b) AND x IN (SELECT * FROM c)"
    ));
    assert!(uses_all(
        "SELECT x FROM a WHERE EXISTS (SELECT * FROM b EXCEPT SELECT * FROM c)"
    ));
}

#[test]
fn the_command_runs_sql_on_any_number_of_files() {
    let folder = TempDir::new().unwrap();
    for (name, text) in [
        ("Pets.csv", PETS),
        ("owners.csv", OWNERS),
        ("params.json", r#"{"params": {"id": 3}}"#),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let run = |words: &str, sql: &str| {
        let mut command = joind();
        command.arg("join").args(words.split_whitespace()).args(["--sql", sql]);
        let output = command
            .current_dir(&folder)
            .env("TMPDIR", folder.path())
            .output()
            .unwrap();
        let [rows, said] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        (output.status.code(), rows, said)
    };
    assert_eq!(run("", "-- a comment\nSELECT 1 AS one").1, "one\n1\n");
    assert_eq!(run("Pets.csv owners.csv", JOINED).1, "pet,name\nRex,Ada\nTom,Bo\n");
    let by_id = "SELECT name FROM owners WHERE owner = $id";
    assert_eq!(run("owners.csv --spec params.json", by_id).1, "name\nCy\n");
    for (words, sql, expected) in [
        ("Pets.csv owners.csv --on owner", JOINED, "Leave out --on"),
        (
            "Pets.csv owners.csv",
            "SELECT * FROM pets",
            "does not use the file owners",
        ),
        (
            "owners.csv",
            "SELECT *\nFROM onwers",
            "Line 2, column 6: There is no table",
        ),
        (
            "owners.csv",
            "SELECT nmae FROM owners",
            "Line 1, column 8: There is no column",
        ),
    ] {
        let (status, _, said) = run(words, sql);
        assert!(status == Some(1) && said.contains(expected), "{sql}: {said}");
    }
}

#[test]
fn plans_reports_and_unmatched_rows_count_the_same_joins() {
    let app = with_tables();
    // The third table has a key with the first, and the second only with the third.
    let sql = "SELECT p.pet FROM pets p, pets q, owners o \
               WHERE p.owner = o.owner AND q.owner = o.owner AND q.pet <> 'Tom' AND EXISTS (SELECT 1 FROM owners)";
    let spec = json!({"sql": sql, "report": true});
    let plan = app.call("POST", "/v1/plans", spec.to_string()).ok().json();
    assert_eq!(plan["columns"][0]["name"], "pet");
    assert_eq!(plan["joins"].as_array().unwrap().len(), 2);

    let job = app.run(&spec);
    assert_eq!(app.result(&job).text(), "pet\nRex\n");
    let inputs = job["inputs"].as_array().unwrap().iter();
    let aliases = Vec::from_iter(inputs.map(|input| input["alias"].as_str().unwrap()));
    assert_eq!(aliases, ["p", "o", "q", "owners"]);
    let report = app.get(&job_path(&job, "/report")).ok().json();
    assert_eq!(report["joins"][0]["right"]["unmatched_sample"], json!([[3]]));
    assert_eq!(report["joins"][1]["right"]["rows"], 2);
    assert_eq!(app.call("POST", "/v1/reports", spec.to_string()).ok().json(), report);
    assert_eq!(unmatched(&app, &job, "join=0&side=right").text(), "owner,name\n3,Cy\n");
    assert_eq!(
        unmatched(&app, &job, "join=1&side=left").text(),
        "pet,owner,home.town,owner_2,name\nTom,2,Lund,2,Bo\n"
    );
    assert_eq!(unmatched(&app, &job, "join=2").code(), "not_found");

    let values = "SELECT * FROM (VALUES (1), (2)) a(n) JOIN (VALUES (1)) b(n) USING (n)";
    let job = app.run(&json!({"sql": values, "report": true}));
    assert_eq!(unmatched(&app, &job, "side=left").text(), "n\n2\n");
}

#[test]
fn a_job_runs_again_only_where_that_gives_the_same_rows() {
    let app = with_tables();
    let left_alone = |subquery: &str| {
        let sql = format!("SELECT * FROM ({subquery}) s JOIN owners USING (owner)");
        unmatched(&app, &app.run(&json!({"sql": sql, "report": true})), "side=left")
    };
    assert_eq!(left_alone("SELECT DISTINCT owner FROM pets").text(), "owner\n9\n");
    let first_rows = "SELECT owner FROM pets WHERE owner >= (SELECT min(owner) FROM owners) LIMIT 3";
    assert_eq!(left_alone(first_rows).text(), "owner\n9\n");
    assert_eq!(
        left_alone("SELECT DISTINCT owner FROM pets LIMIT 2").code(),
        "no_result"
    );

    app.upload("many", numbered("name", 0..100_002));
    let content = |sql: &str| {
        let job = app.run(&json!({"sql": sql, "keep_inputs": true}));
        app.get(&job_path(&job, "/content?header=false"))
    };
    assert_eq!(
        content("SELECT id FROM many GROUP BY id").ok().text().lines().count(),
        100_002
    );
    assert_eq!(content("SELECT id FROM many GROUP BY id OFFSET 1").code(), "no_result");
}

#[test]
fn a_job_of_sql_saves_its_rows_once_and_outlasts_a_restart() {
    let mut app = with_tables();
    let submit = |client: &Client, owner: &str| {
        let sql = "SELECT name, a.owner FROM wanted a JOIN owners b ON a.owner > b.owner JOIN owners c USING (name)";
        let inputs = format!(r#"{{"wanted": {{"rows": [{{"owner": {owner}}}]}}}}"#);
        let body = format!(r#"{{"sql": "{sql}", "inputs": {inputs}, "save_as": "found", "report": true}}"#);
        client.with("idempotency-key", "once").call("POST", "/v1/jobs", body)
    };
    let job = submit(&app, "1.50000000000000000001").ok().json();
    app.restart();
    let job = app.ended(&job);
    assert_eq!(app.content("found"), "name,owner\nAda,1.50000000000000000001\n");
    assert_eq!(unmatched(&app, &job, "side=right").text(), "owner,name\n2,Bo\n3,Cy\n");
    assert_eq!(submit(&app, "1.50000000000000000001").json()["id"], job["id"]);
    assert_eq!(submit(&app, "1.50000000000000000002").code(), "idempotency_conflict");
}

#[test]
fn a_parameter_of_an_input_loses_no_digit() {
    let body = r#"{"sql": "SELECT * FROM q",
        "inputs": {"q": {"query": {"sql": "SELECT $n", "params": {"n": 0.12345678901234567890123}}}}}"#;
    let error = App::start(&[]).call("POST", "/v1/join", body).json();
    assert_eq!(error["pointer"], "/inputs/q/query/params/n");
}

#[test]
fn rows_in_inputs_are_looked_up_and_come_back_as_they_were_sent() {
    let body = r#"{"sql": "SELECT price, name FROM asked LEFT JOIN owners USING (owner)",
        "inputs": {"asked": {"rows": [{"owner": 2, "price": 1.50}]}}, "output": {"format": "jsonl"}}"#;
    let rows = with_tables().call("POST", "/v1/join", body).text();
    assert_eq!(rows, "{\"price\":1.50,\"name\":\"Bo\"}\n");
}

#[test]
fn long_deep_and_exploding_statements_are_refused() {
    let app = with_tables();
    let listed = |count: usize, item: &dyn Fn(usize) -> String| Vec::from_iter((0..count).map(item)).join(", ");
    let doubling = |n: usize| format!("w{} AS (SELECT a.x FROM w{n} a, w{n} b)", n + 1);
    for sql in [
        format!("SELECT {}", listed(60_000, &|_| "1".into())),
        format!("SELECT 1{}", " + 1".repeat(5_000)),
        format!("SELECT {}1{}", "(".repeat(65), ")".repeat(65)),
        format!("{}SELECT 1{}", "SELECT (".repeat(17), ")".repeat(17)),
        format!("SELECT 1{}", " UNION SELECT 1".repeat(65)),
        format!("VALUES {}", listed(5_001, &|n| format!("({n})"))),
        format!("SELECT 1 FROM {}", listed(65, &|n| format!("pets p{n}"))),
        format!("SELECT 1 FROM {}", listed(65, &|n| format!("t{n}"))),
        format!(
            "WITH w0 AS (SELECT 1 AS x), {} SELECT * FROM w60",
            listed(60, &doubling)
        ),
    ] {
        let answer = app.call("POST", "/v1/plans", json!({"sql": sql}).to_string());
        assert_eq!(answer.code(), "too_large", "{sql:.80}");
    }
}
