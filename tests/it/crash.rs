//! What was answered 2xx survives `kill -9`. `JOIND_TEST_SCALE=20` makes the first test kill 200 times.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::app::{App, Client, endless, job_path, joind, numbered};

/// What one client was told, and the one request to which it got no answer.
#[derive(Default)]
struct Ledger {
    name: String,
    /// The contents that each dataset may have; nothing for one that is gone.
    datasets: BTreeMap<String, Vec<Option<String>>>,
    jobs: Vec<(Value, String)>,
    /// The marks of the jobs that were accepted, each of which appends one row to the client's log.
    marks: BTreeSet<u64>,
    sent: u64,
    answered: u64,
}

impl Ledger {
    /// Sends one random request. Nothing where the server has died.
    fn step(&mut self, client: &Client, rng: &mut Rng) -> Option<()> {
        let name = format!("{}{}", self.name, rng.u8(..3));
        let (path, first) = (format!("/v1/datasets/{name}"), rng.usize(..1000));
        let rows = numbered("name", first..first + rng.usize(1..6000));
        let known = self.datasets.entry(name.clone()).or_insert(vec![None]);
        self.sent += 1;
        let (method, path, body, after) = match (known[0].clone(), rng.u8(..6)) {
            (None, _) | (_, 0) => ("PUT", path, &*rows, Some(rows.clone())),
            (Some(old), 1) => ("POST", path + "/rows", &*rows, Some(old + &rows["id,name\n".len()..])),
            (_, 2) => ("DELETE", path, "", None),
            (Some(content), kind) => {
                let save = json!({"name": format!("{}-log", self.name), "mode": "append"});
                let spec = match kind {
                    3 => {
                        json!({"from": name, "select": [{"expr": self.sent.to_string(), "as": "mark"}], "limit": 1, "save_as": save})
                    }
                    _ => {
                        json!({"from": name, "joins": [{"dataset": name, "as": "b", "type": "semi", "on": "id", "strategy": "partitioned"}]})
                    }
                };
                let job = client
                    .try_call("POST", "/v1/jobs", spec.to_string().as_bytes())
                    .ok()?
                    .ok()
                    .json();
                self.marks.extend((kind == 3).then_some(self.sent));
                self.jobs.push((
                    job,
                    if kind == 3 {
                        format!("mark\n{}\n", self.sent)
                    } else {
                        content
                    },
                ));
                self.answered += 1;
                return Some(());
            }
        };
        known.push(after);
        client.try_call(method, &path, body.as_bytes()).ok()?.ok();
        known.remove(0);
        self.answered += 1;
        Some(())
    }

    fn check(&mut self, client: &Client) {
        for (name, possible) in &mut self.datasets {
            let answer = client.get(&format!("/v1/datasets/{name}/content"));
            let found = (answer.status != 404).then(|| answer.ok().text());
            assert!(
                possible.contains(&found),
                "{name} is neither as it was nor as it was sent"
            );
            *possible = vec![found];
        }
        for (job, expected) in self.jobs.drain(..) {
            assert!(client.result(&client.ended(&job)).text() == expected, "{job}");
            client.call("DELETE", &job_path(&job, ""), "").ok();
        }
        if !self.marks.is_empty() {
            let marks: Vec<u64> = client
                .content(&format!("{}-log", self.name))
                .lines()
                .skip(1)
                .map(|mark| mark.parse().unwrap())
                .collect();
            let unique = BTreeSet::from_iter(marks.iter().copied());
            assert!(
                unique.len() == marks.len() && unique.is_superset(&self.marks),
                "{marks:?} should hold {:?} once each",
                self.marks
            );
        }
    }
}

fn listed(client: &Client, what: &str) -> Vec<Value> {
    client.get(&format!("/v1/{what}?limit=10000")).json()["items"]
        .as_array()
        .unwrap()
        .clone()
}

#[test]
fn kills_at_random_moments_lose_nothing_that_was_accepted() {
    let (mut app, mut rng, kills) = (
        App::start(&["--stray-ttl", "0s"]),
        Rng::with_seed(4),
        10 * crate::random_joins::scale(),
    );
    let mut ledgers = ["a", "b", "c"].map(|name| Ledger {
        name: name.into(),
        ..Ledger::default()
    });
    for _ in 0..kills {
        std::thread::scope(|scope| {
            for ledger in &mut ledgers {
                let (client, mut rng) = (app.client.clone(), rng.fork());
                scope.spawn(move || while ledger.step(&client, &mut rng).is_some() {});
            }
            // This is the moment of the kill, and no wait for anything.
            std::thread::sleep(Duration::from_millis(rng.u64(..500)));
            app.process.kill();
        });
        app.restart();
        ledgers.iter_mut().for_each(|ledger| ledger.check(&app));
        listed(&app, "jobs")
            .iter()
            .for_each(|job| assert_eq!(app.ended(job)["status"], "succeeded"));
    }
    println!(
        "{kills} kills, {} requests answered",
        ledgers.iter().map(|ledger| ledger.answered).sum::<u64>()
    );

    for (what, item) in ["jobs", "datasets"]
        .into_iter()
        .flat_map(|what| listed(&app, what).into_iter().map(move |item| (what, item)))
    {
        app.call("DELETE", &format!("/v1/{what}/{}", item["id"].as_str().unwrap()), "")
            .ok();
    }
    app.restart();
    assert_eq!((app.count_files("files"), app.count_files("temp")), (0, 0));
}

/// Adds a row to the dataset that all clients share, in one of three ways. Nothing where the server has died.
/// Returns whether it was added. Sent again with the same mark, it adds no second row.
fn add_shared_row(client: &Client, mark: u64) -> Option<bool> {
    const PATH: &str = "/v1/datasets/shared";
    let keyed = client.with("idempotency-key", &mark.to_string());
    let row = format!("mark,n\n{mark},1\n");
    if mark.is_multiple_of(3) {
        return Some(
            keyed
                .try_call("POST", &format!("{PATH}/rows"), row.as_bytes())
                .ok()?
                .ok()
                .status
                == 200,
        );
    }
    if mark % 3 == 1 {
        // A job that rewrites all rows must keep those that the others add meanwhile, or fail.
        let rewrite = json!({"from": "shared", "save_as": {"name": "shared", "mode": "replace"}});
        client
            .try_call("POST", "/v1/jobs", rewrite.to_string().as_bytes())
            .ok()?
            .ok();
        let select = json!([{"expr": mark.to_string(), "as": "mark"}, "n"]);
        let append = json!({"from": "one", "select": select, "save_as": {"name": "shared", "mode": "append"}});
        let job = keyed
            .try_call("POST", "/v1/jobs?wait=60", append.to_string().as_bytes())
            .ok()?
            .ok()
            .json();
        return Some(job["status"] == "succeeded");
    }
    let etag = client.try_call("GET", PATH, b"").ok()?.headers["etag"]
        .to_str()
        .unwrap()
        .to_owned();
    let content = client
        .try_call("GET", &format!("{PATH}/content"), b"")
        .ok()?
        .ok()
        .text();
    if content.contains(&format!("\n{mark},")) {
        return Some(true);
    }
    let answer = client
        .with("if-match", &etag)
        .try_call("PUT", PATH, format!("{content}{mark},1\n").as_bytes())
        .ok()?;
    assert!(answer.status == 200 || answer.code() == "precondition_failed");
    Some(answer.status == 200)
}

#[test]
fn clients_that_contend_for_one_name_and_retry_add_each_row_once() {
    let (mut app, mut rng, kills) = (App::start(&[]), Rng::with_seed(5), 10 * crate::random_joins::scale());
    app.upload("one", "mark,n\n0,1\n");
    app.upload("shared", "mark,n\n0,1\n");
    // For each client, the mark that it is about to send, and those that were added.
    let mut clients = [1, 2, 3, 4].map(|client| (client * 1_000_000, vec![]));
    for _ in 0..kills {
        std::thread::scope(|scope| {
            for (mark, added) in &mut clients {
                let client = app.client.clone();
                scope.spawn(move || {
                    while let Some(is_added) = add_shared_row(&client, *mark) {
                        added.extend(is_added.then_some(*mark));
                        *mark += 1;
                    }
                });
            }
            // This is the moment of the kill, and no wait for anything.
            std::thread::sleep(Duration::from_millis(rng.u64(..500)));
            app.process.kill();
        });
        app.restart();
    }
    let mut expected = vec![0];
    for (mark, added) in clients {
        expected.extend(added);
        expected.extend(add_shared_row(&app, mark).unwrap().then_some(mark));
    }
    let content = app.content("shared");
    let mut found: Vec<u64> = content
        .lines()
        .skip(1)
        .map(|line| line.trim_end_matches(",1").parse().unwrap())
        .collect();
    found.sort();
    assert_eq!(found, expected);
    println!("{kills} kills, {} rows added", found.len());
}

#[test]
fn a_job_that_every_run_dies_on_fails_after_three() {
    let mut app = App::start(&[]);
    let job = app.submit(&endless(&app));
    for _ in 0..3 {
        app.process.wait_for("job started", 1);
        app.restart();
    }
    let job = app.ended(&job);
    assert_eq!((&job["status"], &job["attempts"]), (&json!("failed"), &json!(3)));
}

#[test]
fn sigterm_queues_a_running_job_again_without_counting_the_attempt() {
    let mut app = App::start(&["--drain-timeout", "100ms"]);
    let job = app.submit(&endless(&app));
    app.process.wait_for("job started", 1);
    app.process.terminate();
    app.restart();
    app.process.wait_for("job started", 1);
    assert_eq!(app.get(&job_path(&job, "")).json()["attempts"], 1);
}

#[test]
fn a_second_process_on_one_data_directory_is_refused() {
    let app = App::start(&[]);
    let second = joind()
        .args(["--listen", "127.0.0.1:0", "--data-dir"])
        .arg(app.folder.path())
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&second.stderr).contains("Another joind is using"),
        "{second:?}"
    );
}

#[test]
fn a_request_is_logged_while_the_server_is_idle_and_just_before_sigterm() {
    let mut app = App::start(&[]);
    app.with("x-request-id", "before-idling").get("/v1/datasets");
    app.process.wait_for("before-idling", 1);
    app.with("x-request-id", "before-stopping").get("/v1/datasets");
    app.process.terminate();
    app.process.wait_for("before-stopping", 1);
}
