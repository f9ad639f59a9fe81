//! Writes by key, against a model: a list of lines of `id,item,price`.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::app::{Answer, App, Client, job_path, joind, until};
use crate::stored::{change_catalog, copy_of};

const HEADER: &str = "id,item,price\n";
/// They take several blocks, and are too large to be merged with the rows that follow.
const ROWS: u64 = 16_000;

fn line(id: u64, rng: &mut Rng) -> String {
    let item = String::from_iter((0..if rng.u8(..5) == 0 { 0 } else { 90 }).map(|_| rng.lowercase()));
    let price = (rng.u8(..5) > 0).then(|| rng.u32(..1000).to_string());
    format!("{id},{item},{}\n", price.unwrap_or_default())
}

fn id_of(line: &str) -> u64 {
    line.split(',').next().unwrap().parse().unwrap()
}

fn file_of(lines: &[String]) -> String {
    format!("{HEADER}{}", lines.concat())
}

fn keys(ids: impl IntoIterator<Item = u64>) -> String {
    ids.into_iter()
        .fold("id\n".into(), |file, id| file + &format!("{id}\n"))
}

/// `route` is such as `t/rows?by=id`.
fn write(client: &Client, route: &str, file: impl AsRef<[u8]>) -> Answer {
    client.call("POST", &format!("/v1/datasets/{route}"), file)
}

#[track_caller]
fn query(client: &Client, mut spec: Value) -> String {
    spec["output"] = json!({"format": "csv", "header": false});
    client.call("POST", "/v1/join", spec.to_string()).ok().text()
}

fn as_parquet(client: &Client, file: &str) -> Vec<u8> {
    client.upload("converted?summary_rows=keep", file);
    client.get("/v1/datasets/converted/content?format=parquet").ok().body
}

fn stored_files(app: &App) -> HashSet<PathBuf> {
    let entries = std::fs::read_dir(app.folder.path().join("files")).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

struct Model {
    name: &'static str,
    lines: Vec<String>,
    /// All ids are below this.
    ids: u64,
    rng: Rng,
}

impl Model {
    /// A few that are scattered, or a range that may span blocks.
    fn pick_ids(&mut self) -> Vec<u64> {
        let start = self.rng.u64(..self.ids);
        let mut ids = match self.rng.u8(..6) {
            0 => Vec::from_iter(start..self.ids.min(start + self.ids / 4)),
            1 => vec![start],
            _ => Vec::from_iter((0..self.rng.usize(1..30)).map(|_| self.rng.u64(..self.ids))),
        };
        ids.sort_unstable();
        ids.dedup();
        self.rng.shuffle(&mut ids);
        ids
    }

    fn write_at_random(&mut self, app: &App) {
        let name = self.name;
        let ids = self.pick_ids();
        let mut added = Vec::from_iter(ids.iter().map(|id| line(*id, &mut self.rng)));
        let file = file_of(&added);
        let mut removed: HashSet<u64> = ids.iter().copied().collect();
        match self.rng.u8(..8) {
            0 => {
                write(app, &format!("{name}/rows?summary_rows=keep"), file).ok();
                removed.clear();
            }
            1 => {
                app.upload("news?summary_rows=keep", file);
                let save = json!({"name": name, "mode": "replace_matching", "by": ["id"]});
                let job = app.run(&json!({"from": "news", "save_as": save}));
                assert_eq!(job["status"], "succeeded", "{job}");
            }
            2 | 3 => {
                let twice = keys(ids.iter().chain(&ids[..self.rng.usize(..2)]).copied());
                write(app, &format!("{name}/deletions?by=id&summary_rows=keep"), twice).ok();
                added.clear();
            }
            4 => drop(write(app, &format!("{name}/rows?by=id"), as_parquet(app, &file)).ok()),
            _ => drop(write(app, &format!("{name}/rows?by=id&summary_rows=keep"), file).ok()),
        }
        self.lines.retain(|line| !removed.contains(&id_of(line)));
        self.lines.extend(added);
    }

    /// The row numbers and the ids of these rows.
    fn numbered(&self, is_wanted: impl Fn(u64) -> bool) -> Vec<String> {
        let rows = (1u64..).zip(self.lines.iter().map(|line| id_of(line)));
        let wanted = rows.filter(|(_, id)| is_wanted(*id));
        wanted.map(|(number, id)| format!("{number},{id}\n")).collect()
    }

    fn check(&mut self, app: &App) {
        let name = self.name;
        let rows = self.lines.len();
        assert!(app.content(name) == file_of(&self.lines));

        let dataset = app.get(&format!("/v1/datasets/{name}")).json();
        let count = |is_null: fn(&str) -> bool| self.lines.iter().filter(|line| is_null(line)).count();
        let nulls = [
            0,
            count(|line| line.contains(",,")),
            count(|line| line.ends_with(",\n")),
        ];
        assert_eq!(dataset["rows"], rows);
        for (column, nulls) in nulls.into_iter().enumerate() {
            assert_eq!(dataset["columns"][column]["nulls"], nulls);
        }
        let counts = json!({"sql": format!("SELECT count(*) AS a, count(price) AS b FROM {name}")});
        assert_eq!(query(app, counts), format!("{rows},{}\n", rows - nulls[2]));

        let offset = self.rng.usize(..=rows);
        let page = app.get(&format!("/v1/datasets/{name}/rows?offset={offset}&limit=3000"));
        let page = page.ok().json();
        let paged = page["rows"]
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row[0].as_u64().unwrap());
        assert!(paged.eq(self.lines[offset..].iter().take(3000).map(|line| id_of(line))));

        let select = json!(["t._row", "t.id"]);
        let own = json!({"dataset": name, "as": "t"});
        let start = self.rng.u64(..self.ids);
        let filter = format!("id >= {start} AND id < {} AND id % 3 <> 1", start + 5000);
        let passing = self.numbered(|id| (start..start + 5000).contains(&id) && id % 3 != 1);
        assert!(query(app, json!({"from": own, "select": select})) == self.numbered(|_| true).concat());
        assert!(query(app, json!({"from": own, "where": filter, "select": select})) == passing.concat());

        let few: HashSet<u64> = (0..20).map(|_| self.rng.u64(..self.ids)).collect();
        let found = self.numbered(|id| few.contains(&id));
        app.upload("few?summary_rows=keep", keys(few.iter().copied()));
        let joins = json!([{"dataset": "few", "on": "id"}]);
        let joined = json!({"from": own, "joins": joins, "select": select});
        assert_eq!(query(app, joined), found.concat());
        let given = Vec::from_iter(few.iter().map(|id| json!({"id": id})));
        let lookup = json!({"from": {"rows": given}, "joins": [{"dataset": name, "as": "t", "on": "id"}],
            "select": select, "order_by": ["_row"]});
        assert_eq!(query(app, lookup), found.concat());
        let report = app.call("POST", "/v1/reports", json!({"from": name, "joins": joins}).to_string());
        let left = report.ok().json()["joins"][0]["left"].clone();
        assert_eq!(
            (&left["rows"], &left["matched_rows"]),
            (&json!(rows), &json!(found.len()))
        );

        let union = json!({"from": {"union": [name, "few"]}, "select": ["id"]});
        let stacked = self.lines.iter().map(|line| id_of(line)).chain(few.iter().copied());
        assert!(format!("id\n{}", query(app, union)) == keys(stacked));
        app.get(&format!("/v1/datasets/{name}/keys?with=few")).ok();
    }

    fn run(mut self, mut app: App, rounds: usize) {
        for round in 0..rounds {
            for _ in 0..4 {
                self.write_at_random(&app);
            }
            self.check(&app);
            if round == rounds / 2 {
                app.restart();
            }
        }
        app.process.kill();
        let checked = joind().arg("check").arg("--data-dir").arg(app.folder.path()).output();
        assert!(checked.as_ref().unwrap().status.success(), "{checked:?}");
        app.restart();
        let reread = json!({"read": {"null": "nothing"}}).to_string();
        app.call("PATCH", &format!("/v1/datasets/{}", self.name), reread).ok();
        self.check(&app);
    }
}

/// The dataset `t`.
fn upload_large(app: &App, is_parquet: bool, rng: &mut Rng) -> Vec<String> {
    let lines = Vec::from_iter((0..ROWS).map(|id| line(id, rng)));
    if is_parquet {
        app.upload("t", as_parquet(app, &file_of(&lines)));
        app.call("DELETE", "/v1/datasets/converted", "").ok();
    } else {
        app.upload("t?summary_rows=keep", file_of(&lines));
    }
    lines
}

#[test]
fn random_writes_to_text_and_to_parquet_read_back_in_every_way() {
    for (seed, is_parquet) in [(1, false), (2, true)] {
        let (app, mut rng) = (App::start(&[]), Rng::with_seed(seed));
        let model = Model {
            name: "t",
            lines: upload_large(&app, is_parquet, &mut rng),
            ids: ROWS + 2000,
            rng,
        };
        model.run(app, 12);
    }
}

#[test]
fn so_do_those_to_datasets_of_earlier_formats() {
    for (seed, version) in [(1, "v1"), (2, "v2"), (3, "v3")] {
        let folder = copy_of(version);
        change_catalog(&folder, "DELETE FROM jobs");
        let app = App::start_in(folder, &[], &[]);
        write(&app, "typed/deletions?by=id", keys([1])).ok();
        assert_eq!(app.content("typed"), "id,tags\n3,[]\n");
        write(&app, "orders/deletions?by=id", keys([2])).ok();
        let model = Model {
            name: "orders",
            lines: vec!["1,\"nut, M4\",1.50\n".into(), "3,washer,0.125\n".into()],
            ids: 40,
            rng: Rng::with_seed(seed),
        };
        assert_eq!(app.content("orders"), file_of(&model.lines));
        model.run(app, 4);
    }
}

#[test]
fn a_write_rewrites_no_file_until_compaction_drops_many_dead_rows() {
    for is_parquet in [false, true] {
        let mut app = App::start(&[]);
        let mut lines = upload_large(&app, is_parquet, &mut Rng::with_seed(1));
        until(|| stored_files(&app).len() == 1);
        let first = stored_files(&app);
        write(&app, "t/deletions?by=id", keys([7])).ok();
        until(|| stored_files(&app) == first);

        let before = write(&app, "t/deletions?by=id", keys((0..ROWS).step_by(2))).ok().json();
        app.restart();
        until(|| stored_files(&app).is_disjoint(&first));
        lines.retain(|line| id_of(line) % 2 == 1 && id_of(line) != 7);
        assert!(app.content("t") == file_of(&lines));
        assert_eq!(app.get("/v1/datasets/t").json(), before);
    }
}

#[test]
fn a_job_keeps_the_rows_that_it_was_accepted_with() {
    let mut app = App::start(&[]);
    let lines = upload_large(&app, false, &mut Rng::with_seed(1));
    app.upload("few", "id\n-1\n");
    write(&app, "t/deletions?by=id", keys([0])).ok();
    let job =
        app.submit(&json!({"from": "t", "joins": [{"dataset": "few", "type": "left", "on": "id"}], "report": true}));
    write(&app, "t/deletions?by=id", keys([1])).ok();
    app.restart();
    let job = app.ended(&job);
    assert!(app.result(&job).text() == file_of(&lines[1..]));
    assert!(app.get(&job_path(&job, "/unmatched")).ok().text() == file_of(&lines[1..]));
}

#[test]
fn writes_that_are_sent_together_all_succeed() {
    let app = App::start(&[]);
    let row = |id: u64, n: u64| format!("{id},{n}\n");
    let file = |rows: String| format!("id,n\n{rows}");
    app.upload("t", file((0..200).map(|id| row(id, 0)).collect()));
    let send = |id: u64| match id % 10 {
        0 => {
            let save = json!({"name": "t", "mode": "replace_matching", "by": ["id"]});
            let job = app.run(&json!({"from": {"rows": [{"id": id, "n": 1}]}, "save_as": save}));
            assert_eq!(job["status"], "succeeded", "{job}");
        }
        1 => drop(write(&app, "t/rows", file(row(id, 1))).ok()),
        2..=5 => drop(write(&app, "t/deletions?by=id", keys([id])).ok()),
        _ => drop(write(&app, "t/rows?by=id", file(row(id, 1) + &row(1000, 1))).ok()),
    };
    std::thread::scope(|scope| {
        for id in 0..200 {
            scope.spawn(move || send(id));
        }
    });
    let expected = (0..200).map(|id| match id % 10 {
        1 => row(id, 0) + &row(id, 1),
        2..=5 => String::new(),
        _ => row(id, 1),
    });
    let sorted = query(&app, json!({"from": "t", "order_by": ["id"]}));
    assert_eq!(sorted, expected.collect::<String>() + &row(1000, 1));
}

#[test]
fn a_kill_leaves_a_write_whole_or_absent() {
    let mut app = App::start(&[]);
    // Each write replaces the rows 1 to 3, and adds one of its own.
    let replaced = |n: u64| format!("1,{n}\n2,{n}\n3,{n}\n");
    let own = |n: u64| format!("{},{n}\n", 10_000 + n);
    app.upload("t?summary_rows=keep", format!("id,n\n{}{}", own(0), replaced(0)));
    let mut stored = 0;
    for millis in [50, 200, 510, 530, 560, 900] {
        let client = app.client.clone();
        let writer = std::thread::spawn(move || {
            let is_answered = |n: &u64| {
                let file = format!("id,n\n{}{}", own(*n), replaced(*n));
                let path = "/v1/datasets/t/rows?by=id&summary_rows=keep";
                client.try_call("POST", path, file.as_bytes()).map(Answer::ok).is_ok()
            };
            (stored + 1..u64::MAX).take_while(is_answered).last().unwrap_or(stored)
        });
        std::thread::sleep(Duration::from_millis(millis));
        app.process.kill();
        let answered = writer.join().unwrap();
        app.restart();
        stored = app.get("/v1/datasets/t").json()["rows"].as_u64().unwrap() - 4;
        assert!([answered, answered + 1].contains(&stored));
        let added: String = (0..=stored).map(own).collect();
        assert_eq!(app.content("t"), format!("id,n\n{added}{}", replaced(stored)));
    }
}

#[test]
fn keys_are_equal_as_in_a_join_and_may_have_several_columns() {
    let app = App::start(&[]);
    app.upload("t", "shop,day,_row\nnorth,1,3\nsouth,1,1\nnorth,2,2\nnorth,2,4\n");
    write(
        &app,
        "t/rows?by=shop,DAY&delimiter=semicolon",
        "day;_row;shop\n2;9;north\n",
    )
    .ok();
    assert_eq!(app.content("t"), "shop,day,_row\nnorth,1,3\nsouth,1,1\nnorth,2,9\n");
    let file = r#"[{"Day": 1.0, "shop": "north", "other": true}]"#;
    let dataset = write(&app, "t/deletions?by=shop&by=day", file).ok().json();
    assert_eq!(dataset["read"]["format"], "csv");
    assert_eq!(app.content("t"), "shop,day,_row\nsouth,1,1\nnorth,2,9\n");
    write(
        &app,
        "t/rows?by=day&new_columns=allow",
        "shop,day,_row,note\neast,1,5,new\n",
    )
    .ok();
    assert_eq!(app.content("t"), "shop,day,_row,note\nnorth,2,9,\neast,1,5,new\n");
}

#[test]
fn a_write_that_is_refused_changes_nothing() {
    let app = App::start(&[]);
    let etag = app.upload("t", "id,n\n1,5\n2,6\n")["etag"].clone();
    for (route, file, code) in [
        ("rows?by=id", "id,n\n1,1\n1.0,2\n", "expectation_failed"),
        ("rows?by=id", "id,n\n1,1\n,7\n", "expectation_failed"),
        ("deletions?by=id", "id,n\n1,1\n,7\n", "expectation_failed"),
        ("rows?by=code", "id,n\n1,1\n", "unknown_column"),
        ("deletions?by=id", "n\n5\n", "unknown_column"),
        ("deletions", "id\n1\n", "invalid_request"),
        ("rows?by=", "id,n\n1,1\n", "invalid_request"),
        ("rows?by=id", "id\n1\n", "schema_mismatch"),
        ("rows?by=id&new_columns=allow", "id\n1\n", "schema_mismatch"),
        ("deletions?by=id", "id\n001\n", "ambiguous_values"),
        ("deletions?by=id", "id\n2026-01-31\n", "incompatible_keys"),
    ] {
        let refusal = write(&app, &format!("t/{route}"), file);
        assert_eq!(refusal.code(), code, "{route}: {}", refusal.text());
        assert!(refusal.json()["pointer"].is_null());
    }
    assert_eq!(write(&app, "other/deletions?by=id", keys([1])).code(), "not_found");
    assert_eq!(app.get("/v1/datasets/t").json()["etag"], etag);
}

#[test]
fn conditions_and_retries_are_as_for_an_append() {
    let app = App::start(&[]);
    let etag = app.upload("t", "id,n\n1,5\n2,6\n")["etag"].to_string();
    let conditional = app.with("if-match", &etag);
    let retrying = conditional.with("idempotency-key", "first");
    let first = write(&retrying, "t/rows?by=id", "id,n\n1,7\n").ok().json();
    write(&app, "t/deletions?by=id", keys([1])).ok();
    assert_eq!(write(&retrying, "t/rows?by=id", "id,n\n1,7\n").ok().json(), first);
    for route in ["t/rows", "t/rows?by=n", "t/deletions?by=id"] {
        assert_eq!(write(&retrying, route, "id,n\n1,7\n").code(), "idempotency_conflict");
        assert_eq!(write(&conditional, route, "id,n\n2,6\n").code(), "precondition_failed");
    }
    assert_eq!(app.content("t"), "id,n\n2,6\n");
}

#[test]
fn an_empty_batch_changes_nothing() {
    let app = App::start(&[]);
    app.upload("t", "id,item\n1,a\n");
    let before = app.get("/v1/datasets/t").json();
    for route in ["t/rows?by=id", "t/deletions?by=id"] {
        for file in ["[]", "id,item\n"] {
            assert_eq!(write(&app, route, file).ok().json()["etag"], before["etag"]);
        }
        assert_eq!(write(&app, route, "").code(), "empty_file");
        assert_eq!(write(&app, route, "other,item\n").code(), "unknown_column");
    }
    assert_eq!(write(&app, "t/rows", "[]").code(), "empty_file");
    assert_eq!(app.get("/v1/datasets/t").json(), before);
}
