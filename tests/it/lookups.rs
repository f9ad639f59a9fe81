//! Lookups, and the indexes that they and jobs cache.

use serde_json::{Value, json};

use crate::app::{App, Client, numbered, until, with_and_without_optimizer};
use crate::random_joins::{SMALL, scale};
use crate::{naive, naive_fuzzy};

fn look_up(client: &Client, body: impl ToString) -> String {
    client.call("POST", "/v1/join", body.to_string()).ok().text()
}

fn by_id(rows: Value, dataset: &str) -> Value {
    json!({"from": {"rows": rows}, "joins": [{"dataset": dataset, "type": "left", "on": "id"}]})
}

pub fn metric(client: &Client, name: &str) -> u64 {
    let text = client.get("/metrics").text();
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(&format!("joind_{name} ")));
    value.unwrap().parse().unwrap()
}

/// A server that caches no index and runs jobs as they are written.
pub fn start_uncached() -> App {
    App::start(&["--no-kept-indexes", "--no-optimizer"])
}

/// Runs each job, which starts from the dataset `a`, as it is and as a lookup with the rows of `a` in its body. Many
/// jobs meet the same datasets, so an index that was cached under a key of another would show.
fn check_against_fresh_indexes(tables: &[(String, String)], query: &str, specs: impl Iterator<Item = Value>) {
    let (caching, fresh) = (with_and_without_optimizer(&[]), start_uncached());
    for app in caching.iter().chain([&fresh]) {
        for (name, file) in tables {
            app.upload(&format!("{name}?{query}"), file);
        }
    }
    let rows = fresh.get("/v1/datasets/a/content?format=json").ok().json();
    let counts = |app: &App| ["index_builds_total", "index_hits_total"].map(|name| metric(app, name));
    let (mut compared, mut with_rows) = (0, 0);
    for (mut spec, app) in specs.zip(caching.iter().cycle()) {
        spec["output"] = json!({"format": "jsonl"});
        let expected = look_up(&fresh, &spec);
        let mut lookup = spec.clone();
        lookup["from"] = json!({"rows": rows, "as": "a"});
        assert_eq!(look_up(app, &lookup), expected, "{spec}");

        let [builds, hits] = counts(app);
        assert_eq!(look_up(app, &lookup), expected, "{spec}");
        let [builds_after, hits_after] = counts(app);
        // With a limit of 0, no join runs.
        let joins = spec["joins"].as_array().unwrap().len() as u64 * u64::from(spec["limit"] != 0);
        assert!(
            builds_after == builds && hits_after >= hits + joins,
            "a join has no cached index: {spec}"
        );

        assert_eq!(look_up(app, &spec), expected, "{spec}");
        compared += 1;
        with_rows += usize::from(!expected.is_empty());
    }
    assert!(with_rows * 2 > compared, "{with_rows} of {compared}");
    assert_eq!(counts(&fresh), [0, 0]);
}

#[test]
fn cached_indexes_give_the_rows_of_fresh_ones_for_every_kind_of_match() {
    let trials = || (0..250 * scale()).filter_map(|seed| naive::trial(seed, SMALL));
    let rows_of_shortest = |trial: &naive::Trial| trial.files.iter().map(|(_, file)| file.lines().count()).min();
    let tables = trials()
        .max_by_key(|trial| (trial.files.len(), rows_of_shortest(trial)))
        .unwrap()
        .files;
    let tables = Vec::from_iter(tables.into_iter().map(|(name, file)| (name.to_string(), file)));
    let query = "header=true&type.n=integer&type.j=integer&type.t=integer";
    check_against_fresh_indexes(&tables, query, trials().map(|trial| trial.spec));
}

#[test]
fn cached_fuzzy_indexes_do_too() {
    let trials = || (0..120 * scale()).map(|seed| naive_fuzzy::trial(seed, 24));
    let size = |trial: &naive_fuzzy::Trial| trial.files.iter().map(|(_, file)| file.len()).min();
    let tables = trials().max_by_key(size).unwrap().files;
    let tables = Vec::from_iter(tables.into_iter().map(|(name, file)| (name.to_string(), file)));
    let query = "header=true&type.name=text&type.land=integer";
    check_against_fresh_indexes(&tables, query, trials().map(|trial| trial.spec));
}

/// A field that is null or left out has no type, so the same condition is searched by other comparisons.
#[test]
fn no_lookup_depends_on_the_lookups_before_it() {
    let (caching, fresh) = (with_and_without_optimizer(&[]), start_uncached());
    for app in caching.iter().chain([&fresh]) {
        app.upload("t", "id,v,n\n1,b,1\n2,m,5\n3,x,9\n4,M,5\n5,,\n");
    }
    let texts = [json!("b"), json!("m"), json!("X"), Value::Null];
    let numbers = [json!(1), json!(5), json!(5.5), json!(1e20), Value::Null];
    let conditions = [
        ("v >= coalesce(a, '') AND v <= coalesce(b, 'zz')", &texts[..]),
        (
            "lower(v) >= coalesce(a, '') AND upper(v) >= coalesce(b, '')",
            &texts[..],
        ),
        ("v = a OR v > b", &texts[..]),
        ("n >= coalesce(a, 0) AND n <= coalesce(b, 99)", &numbers[..]),
        ("n + 1 > coalesce(a, 0) AND n * 2 > coalesce(b, 0)", &numbers[..]),
        ("abs(n - coalesce(a, 5)) <= coalesce(b, 4)", &numbers[..]),
    ];
    let options = [
        json!({}),
        json!({"type": "left", "multiple": "last"}),
        json!({"multiple": "first", "order_by": [{"column": "n", "desc": true}]}),
        json!({"otherwise": [{"condition": "id = 5"}]}),
    ];
    let mut rng = fastrand::Rng::with_seed(1);
    for app in caching.iter().cycle().take(600 * scale() as usize) {
        let (condition, values) = conditions[rng.usize(..conditions.len())];
        let mut row = json!({"call": 1});
        for field in ["a", "b"] {
            if let Some(value) = values.get(rng.usize(..=values.len())) {
                row[field] = value.clone();
            }
        }
        let mut join = options[rng.usize(..options.len())].clone();
        join["dataset"] = json!("t");
        join["condition"] = json!(condition.replace("(a,", "(t1.a,").replace("(b,", "(t1.b,"));
        let body = json!({"from": {"rows": [row]}, "joins": [join], "select": ["id"]}).to_string();
        let [found, expected] = [app, &fresh].map(|app| app.call("POST", "/v1/join", &body).text());
        assert_eq!(found, expected, "{body}");
    }
    assert!(caching.iter().all(|app| metric(app, "index_hits_total") > 50));
}

#[test]
fn every_kind_of_match_is_built_once() {
    let app = App::start(&[]);
    app.upload(
        "t",
        "id,name,low,high,day\n1,Ada Lind,0,9,2026-01-01\n2,Bo Ek,10,19,2026-02-01\n",
    );
    for join in [
        json!({"on": "id"}),
        json!({"condition": "n BETWEEN low AND high"}),
        json!({"asof": {"left": "at", "right": "day"}}),
        json!({"fuzzy": {"on": "name"}}),
        json!({"on": "name", "otherwise": [{"on": "id"}]}),
        json!({"condition": "n >= low", "multiple": "first", "order_by": [{"column": "day", "desc": true}]}),
    ] {
        let mut spec = json!({"from": {"rows": [{"id": 2, "name": "Bo Eck", "n": 12, "at": "2026-03-01"}]}, "joins": [join], "select": ["high"]});
        spec["joins"][0]["dataset"] = json!("t");
        assert_eq!(look_up(&app, &spec).replace('\n', ""), r#"[{"high":19}]"#, "{spec}");
        let builds = metric(&app, "index_builds_total");
        spec["from"]["rows"] = json!([{"at": "2026-01-09", "other": 1, "n": 3, "name": "Ada Lind", "id": 1}]);
        assert_eq!(look_up(&app, &spec).replace('\n', ""), r#"[{"high":9}]"#, "{spec}");
        assert_eq!(metric(&app, "index_builds_total"), builds, "{spec}");
    }
    app.call("DELETE", "/v1/datasets/t", "").ok();
    until(|| metric(&app, "index_bytes") == 0);
}

#[test]
fn values_come_back_as_they_were_sent() {
    let app = App::start(&[]);
    app.upload("t", "id,name\n1,Ada\n");
    let values = [
        "1",
        "1.50",
        "-0",
        "1e400",
        "1E-7",
        "123456789012345678901234567890123456789012",
        "true",
        "null",
        r#""""#,
        r#""1""#,
        r#""NA""#,
        r#""NaN""#,
        r#""\\N""#,
        r#"" a\n\"b\",""#,
        r#""2026-01-31""#,
        r#""2026-01-31 09:30""#,
        "[]",
        "{}",
        r#"[1,"x",null]"#,
        r#"{"a":{"b":1.0}}"#,
    ];
    for first in values {
        for second in values {
            let rows = format!(r#"[{{"id":1,"v":{first}}},{{"v":{second}}}]"#);
            let body =
                format!(r#"{{"from": {{"rows": {rows}}}, "joins": [{{"dataset": "t", "type": "left", "on": "id"}}]}}"#);
            let expected = format!(r#"[{{"id":1,"v":{first},"name":"Ada"}},{{"id":null,"v":{second},"name":null}}]"#);
            assert_eq!(look_up(&app, &body).replace('\n', ""), expected);
        }
    }
    let body = r#"{"from": {"rows": [{"v": 1.50}, {"v": "x"}]}, "output": {"format": "jsonl"}}"#;
    let job = app.call("POST", "/v1/jobs?wait=60", body).json();
    assert_eq!(app.result(&job).text(), "{\"v\":1.50}\n{\"v\":\"x\"}\n");
}

#[test]
fn a_field_that_all_rows_lack_is_null_but_a_misspelled_column_is_not() {
    let app = App::start(&[]);
    app.upload("t", "id,name\n1,Ada\n");
    let selecting = |rows: Value, select: Value| {
        let mut spec = by_id(rows, "t");
        spec["select"] = select;
        app.call("POST", "/v1/join", spec.to_string())
    };
    assert_eq!(
        selecting(json!([{}]), json!(["name", "t1.note"])).json(),
        json!([{"name": null, "note": null}])
    );
    assert_eq!(selecting(json!([]), json!(["event", "name"])).json(), json!([]));
    assert_eq!(selecting(json!([{"id": 1}]), json!(["nmae"])).code(), "unknown_column");
    assert_eq!(selecting(json!([1]), json!(["name"])).json()["pointer"], "/from/rows");
}

#[test]
fn callers_that_miss_together_share_one_build_and_see_each_write() {
    let app = App::start(&[]);
    app.upload("t", numbered("n", 0..200_000));
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| look_up(&app, by_id(json!([{"id": 7}]), "t")));
        }
    });
    assert_eq!(
        (metric(&app, "index_builds_total"), metric(&app, "index_hits_total")),
        (1, 7)
    );
    for round in 0..20 {
        let row = format!("id,v\n{round},{round}\n");
        match round % 3 {
            0 => drop(app.upload("u", row)),
            _ => drop(app.call("POST", "/v1/datasets/u/rows", row).ok()),
        }
        let found = app.call("POST", "/v1/join", by_id(json!([{"id": round}]), "u").to_string());
        assert_eq!(found.json()[0]["v"], round);
    }
}

#[test]
fn an_index_gives_way_and_a_table_that_does_not_fit_is_scanned() {
    let app = App::start(&["--memory-limit", "16MiB"]);
    app.upload("small", numbered("a", 0..20_000));
    app.upload("large", numbered("b", 0..600_000));
    look_up(&app, by_id(json!([{"id": 7}]), "small"));
    assert!(metric(&app, "index_bytes") > 0);
    let job = app.run(&json!({"from": "large", "order_by": ["b"], "output": {"format": "none"}}));
    assert_eq!((&job["status"], metric(&app, "index_bytes")), (&json!("succeeded"), 0));
    let rows = app
        .call(
            "POST",
            "/v1/join",
            by_id(json!([{"id": 599_999}, {"id": -1}]), "large").to_string(),
        )
        .json();
    assert!(!rows[0]["b"].is_null() && rows[1]["b"].is_null(), "{rows}");
    assert_eq!(metric(&app, "index_bytes"), 0);
}

#[test]
fn a_read_only_key_looks_rows_up_until_it_is_revoked() {
    let app = App::start(&[]);
    app.upload("t", numbered("n", 0..10));
    let key = app.keys(&["create", "--workspace", "default", "--read-only"]);
    let reader = app.with("authorization", &format!("Bearer {}", key.trim()));
    let many = Vec::from_iter((0..9_000).map(|n| json!({"id": n % 10})));
    for rows in [&many[..1], &many[..2_500], &many] {
        let answer = reader.call("POST", "/v1/join", by_id(json!(rows), "t").to_string());
        assert_eq!(answer.json().as_array().unwrap().len(), rows.len());
    }
    app.keys(&["revoke", key.trim()]);
    assert_eq!(
        reader
            .call("POST", "/v1/join", by_id(json!([]), "t").to_string())
            .status,
        401
    );
}
