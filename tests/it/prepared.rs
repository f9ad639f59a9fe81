//! Views that are lookups, and cached indexes that outlast writes. Both must answer as a server without them does.

use serde_json::{Value, json};

use crate::app::{App, Client, numbered, until};
use crate::lookups::{metric, start_uncached};
use crate::random_joins::scale;

const TYPES: &str = "type.id=integer&type.code=text&type.n=integer";

fn put_view(client: &Client, name: &str, job: &Value) {
    let body = json!({"job": job}).to_string();
    client.call("PUT", &format!("/v1/views/{name}"), body).ok();
}

/// All of an answer that does not depend on the server.
fn seen(client: &Client, method: &str, path: &str, body: &str) -> (u16, Option<String>, String) {
    let answer = client.call(method, path, body);
    let warnings = answer.headers.get("joind-warnings");
    let warnings = warnings.map(|codes| codes.to_str().unwrap().to_owned());
    (answer.status, warnings, answer.text())
}

fn call(client: &Client, view: &str, body: &Value) -> Value {
    let path = format!("/v1/views/{view}/call");
    client.call("POST", &path, body.to_string()).ok().json()
}

/// Some of its cells are null, and its keys repeat unless they are `distinct`.
fn random_rows(rng: &mut fastrand::Rng, count: usize, distinct: bool) -> String {
    let first = rng.usize(..40);
    let mut file = "id,code,n\n".to_owned();
    for row in 0..count {
        let id = if distinct { first + row } else { rng.usize(..40) };
        let code = ["ab", "cd", "e f", "\"g,h\"", ""][rng.usize(..5)];
        let n = rng.usize(..10).checked_sub(1).map(|n| n.to_string());
        file += &format!("{id},{code},{}\n", n.unwrap_or_default());
    }
    file
}

/// The same random write to `t` on each server. Enough of them make it compact its segments.
fn write(rng: &mut fastrand::Rng, apps: [&App; 2]) {
    let count = rng.usize(1..4);
    let (path, file) = match rng.usize(..3) {
        0 => (format!("rows?{TYPES}"), random_rows(rng, count, false)),
        1 => (format!("rows?by=id&{TYPES}"), random_rows(rng, count, true)),
        _ => ("deletions?by=id".to_owned(), format!("id\n{}\n", rng.usize(..40))),
    };
    for app in apps {
        app.call("POST", &format!("/v1/datasets/t/{path}"), &file).ok();
    }
}

fn upload_tables(rng: &mut fastrand::Rng, apps: [&App; 2], distinct: bool) {
    // The rows that are never asked for keep the first segment from being merged or rewritten.
    let others = String::from_iter((100..1500).map(|id| format!("{id},zz,{id}\n")));
    let file = random_rows(rng, 30, distinct) + &others;
    for app in apps {
        app.upload(&format!("t?{TYPES}"), &file);
        app.upload("u", "n,word\n1,one\n2,two\n2,pair\n5,five\n");
        app.upload("strangers", "n,word\n-1,none\n");
    }
}

fn jobs_by_rows() -> Vec<Value> {
    let joins = [
        json!({"on": "id"}),
        json!({"on": "id", "type": "left"}),
        json!({"on": "id", "type": "right", "where": "id < 50"}),
        json!({"on": "id", "type": "left", "where": "n > 2"}),
        json!({"on": "id", "type": "left", "where": "_row > 9"}),
        json!({"on": "id", "multiple": "first"}),
        json!({"on": "id", "multiple": "last"}),
        json!({"on": "id", "multiple": "pair", "type": "left"}),
        json!({"on": "id", "multiple": "first", "condition": "t.n % 2 = 0"}),
        json!({"on": "id", "multiple": "last", "order_by": ["n"]}),
        json!({"condition": "t.id BETWEEN asked.id AND asked.id + 2"}),
        json!({"condition": "t.id <= asked.id", "multiple": "last"}),
        json!({"asof": {"left": "id", "right": "id", "direction": "nearest"}}),
        json!({"asof": {"left": "id", "right": "id", "direction": "forward"}}),
        json!({"on": "id", "type": "semi"}),
        json!({"on": "id", "type": "anti"}),
    ];
    let job = |mut join: Value| {
        let only_filters = join["type"] == "semi" || join["type"] == "anti";
        let select = if only_filters {
            json!(["*"])
        } else {
            json!(["*", {"expr": "t._row", "as": "place"}])
        };
        join["dataset"] = json!("t");
        json!({"from": {"rows": [{"id": 1}], "as": "asked"}, "joins": [join], "select": select})
    };
    joins.into_iter().map(job).collect()
}

fn jobs_by_parameter() -> Vec<Value> {
    let statements = [
        "SELECT * FROM t WHERE id = $key",
        "SELECT id, n FROM t WHERE $key = code AND n > 6",
        "SELECT id FROM t WHERE id = $key AND 6 / n > 1",
        "SELECT count(*) AS rows, sum(n) AS total FROM t WHERE id = $key",
        "SELECT id, n, $key AS asked FROM t WHERE id = $key",
        "SELECT t.id, word FROM t JOIN u ON u.n = t.n WHERE t.id = $key ORDER BY word",
    ];
    let joined = |right: &str| json!([{"dataset": right, "on": "n", "type": "left"}]);
    let mut jobs = Vec::from_iter(statements.map(|sql| json!({"sql": sql})));
    jobs.extend([
        json!({"from": "t", "where": "id = $key", "params": {"key": 0}}),
        json!({"from": "t", "joins": joined("u"), "where": "id = $key"}),
        json!({"from": "t", "joins": joined("strangers"), "where": "id = $key"}),
        json!({"from": {"dataset": "t", "where": "id = $key"}, "joins": joined("u"), "limit": 2}),
        json!({"from": {"view": "key0"}, "joins": joined("u")}),
    ]);
    jobs
}

#[test]
fn random_lookups_between_writes_answer_as_jobs_do() {
    for seed in 0_u64..2 * scale() {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (app, plain) = (App::start(&[]), start_uncached());
        upload_tables(&mut rng, [&app, &plain], seed.is_multiple_of(2));
        let (by_rows, by_parameter) = (jobs_by_rows(), jobs_by_parameter());
        for (name, jobs) in [("rows", &by_rows), ("key", &by_parameter)] {
            for (position, job) in jobs.iter().enumerate() {
                put_view(&app, &format!("{name}{position}"), job);
                put_view(&plain, &format!("{name}{position}"), job);
            }
        }
        for _ in 0..600 {
            if rng.usize(..20) == 0 {
                write(&mut rng, [&app, &plain]);
            }
            let id = rng.usize(..45);
            let odd_keys = json!(["ab", "e f", "g,h", "", "07", "7.0", 7.5, -1, 1_i64 << 40, true]);
            let key = [json!(id), json!(id.to_string()), odd_keys[rng.usize(..10)].clone()][rng.usize(..3)].clone();
            let keyed = format!("/v1/views/key{}", rng.usize(..by_parameter.len()));
            let (method, path, body) = match rng.usize(..4) {
                0 => ("GET", format!("{keyed}/content?param.key={id}"), String::new()),
                1 => ("POST", keyed + "/call", json!({"params": {"key": key}}).to_string()),
                _ => {
                    let rows = [json!({"id": id}), json!({"id": id / 2}), json!({"id": id}), json!({})];
                    let body = json!({"inputs": {"asked": {"rows": rows[..rng.usize(..=4)]}}});
                    let path = format!("/v1/views/rows{}/call", rng.usize(..by_rows.len()));
                    ("POST", path, body.to_string())
                }
            };
            let [found, expected] = [&app, &plain].map(|app| seen(app, method, &path, &body));
            assert_eq!(found, expected, "seed {seed}: {path} {body}");
        }
        assert!(metric(&app, "prepared_answers_total") > 300 && metric(&app, "index_updates_total") > 50);
        assert_eq!(metric(&plain, "prepared_answers_total"), 0);
    }
}

#[test]
fn a_view_is_bound_once_and_its_indexes_are_built_once() {
    let app = App::start(&[]);
    app.upload("t", numbered("a", 0..100));
    app.upload("u", numbered("b", 0..100));
    let joins = json!([{"dataset": "u", "on": "id"}]);
    let (asked, sql) = (
        json!({"rows": [{"id": 1}], "as": "asked"}),
        "SELECT * FROM t JOIN u USING (id) WHERE t.id = $id",
    );
    put_view(&app, "rows", &json!({"from": asked, "joins": joins}));
    put_view(&app, "sql", &json!({"sql": sql}));
    put_view(
        &app,
        "json",
        &json!({"from": "t", "joins": joins, "where": "t.id = $id"}),
    );
    let mut builds = Vec::new();
    for id in 1..10 {
        let rows = call(&app, "rows", &json!({"inputs": {"asked": {"rows": [{"id": id}]}}}));
        let of_sql = call(&app, "sql", &json!({"params": {"id": id}}));
        let of_json = app.get(&format!("/v1/views/json/content?format=json&param.id={id}"));
        for found in [rows, of_sql, of_json.json()] {
            assert_eq!(found[0]["b"], format!("b number {id}"));
        }
        builds.push(metric(&app, "index_builds_total"));
    }
    assert_eq!(call(&app, "sql", &json!({"params": {"id": -1}})), json!([]));
    assert!(builds[0] > 0 && builds[0] == builds[8], "{builds:?}");
    assert_eq!(metric(&app, "prepared_binds_total"), 3);
    assert_eq!(metric(&app, "prepared_answers_total"), 28);

    put_view(&app, "sql", &json!({"sql": "SELECT a FROM t WHERE id = $id"}));
    assert_eq!(
        call(&app, "sql", &json!({"params": {"id": 1}})),
        json!([{"a": "a number 1"}])
    );
}

#[test]
fn no_small_write_and_no_compaction_rebuilds_an_index() {
    let app = App::start(&[]);
    app.upload("t", numbered("a", 0..100_000));
    put_view(&app, "v", &json!({"sql": "SELECT a FROM t WHERE id = $id"}));
    let look_up = |id: usize| call(&app, "v", &json!({"params": {"id": id}}));
    let write = |path: &str, file: String| drop(app.call("POST", &format!("/v1/datasets/t/{path}"), file).ok());
    write("rows?by=id", "id,a\n0,first\n".into());
    assert_eq!(look_up(0), json!([{"a": "first"}]));
    let builds = metric(&app, "index_builds_total");
    for id in 1..9 {
        write("rows", format!("id,a\n{},added\n", 100_000 + id));
        assert_eq!(look_up(100_000 + id), json!([{"a": "added"}]));
        write("deletions?by=id", format!("id\n{}\n", 50 + id));
        assert_eq!(look_up(50 + id), json!([]));
        write("rows?by=id", format!("id,a\n{id},replaced\n"));
        assert_eq!(look_up(id), json!([{"a": "replaced"}]));
    }
    // The first segment, and fewer small ones than are worth a merge.
    until(|| app.count_files("files") <= 4);
    assert_eq!(look_up(0), json!([{"a": "first"}]));
    assert_eq!(metric(&app, "index_builds_total"), builds);

    write("rows", numbered("a", 200_000..400_000));
    assert_eq!(look_up(200_000), json!([{"a": "a number 200000"}]));
    assert_eq!(metric(&app, "index_builds_total"), builds + 1);
}

#[test]
fn a_plan_that_was_bound_for_one_tenant_serves_no_other() {
    let app = App::start(&[]);
    app.upload("t", "tenant,id,secret\nab,1,first\ncd,1,second\n");
    put_view(
        &app,
        "v",
        &json!({"sql": "SELECT secret FROM t WHERE tenant = $tenant AND id = $id"}),
    );
    for (tenant, other, secret) in [("ab", "cd", "first"), ("cd", "ab", "second")] {
        let fixed = format!("tenant={tenant}");
        let key = app.keys(&["create", "--workspace", "default", "--view", "v", "--param", &fixed]);
        let client = app.with("authorization", &format!("Bearer {}", key.trim()));
        for params in [json!({"id": 1}), json!({"id": 1, "tenant": tenant})] {
            assert_eq!(
                call(&client, "v", &json!({"params": params})),
                json!([{"secret": secret}])
            );
        }
        let body = json!({"params": {"id": 1, "tenant": other}}).to_string();
        assert_eq!(client.call("POST", "/v1/views/v/call", body).status, 403);
    }
}
