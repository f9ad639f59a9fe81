//! Seeded random groups, unions and queries against plain loops, and the limits on them.

use serde_json::{Value, json};

use crate::app::{App, Client, numbered, with_and_without_optimizer};
use crate::naive_groups;
use crate::random_joins::{assert_lines, scale};

/// The servers take the trials in turn. Returns how many of the jobs spilled.
pub fn run_trials(apps: &[App], count: u64, size: usize, engine: &str) -> usize {
    let mut spilled = 0;
    for (seed, client) in (0..count * scale()).zip(apps.iter().cycle()) {
        let mut trial = naive_groups::trial(seed, size);
        for (name, file) in &trial.files {
            // A random last row may happen to be the sum of the others.
            let options = "header=true&type.k=integer&type.x=float&summary_rows=keep";
            client.upload(&format!("{name}?{options}"), file);
        }
        let keeps_order = !seed.is_multiple_of(3);
        trial.spec["keep_order"] = json!(keeps_order);
        trial.spec["engine"] = json!(engine);
        let job = client.run(&trial.spec);
        assert_eq!(job["status"], "succeeded", "seed {seed}: {job}");
        let context = format!("seed {seed}: {}", trial.spec);
        assert_lines(&client.result(&job).text(), &trial.lines, keeps_order, &context);
        spilled += usize::from(job["spilled_bytes"] != 0);
    }
    spilled
}

#[test]
fn small_groups_give_the_rows_of_plain_loops() {
    run_trials(&with_and_without_optimizer(&[]), 150, 12, "embedded");
}

#[test]
fn groups_in_several_blocks_give_them_in_memory_and_while_they_spill() {
    let within = |memory| with_and_without_optimizer(&["--memory-limit", memory]);
    assert_eq!(run_trials(&within("2GiB"), 6, 20_000, "embedded"), 0);
    assert!(run_trials(&within("512KiB"), 12, 5_000, "embedded") > 6);
}

fn outcome(client: &Client, spec: Value) -> String {
    let answer = client.call("POST", "/v1/jobs", spec.to_string());
    if answer.status != 202 {
        return answer.code();
    }
    let job = client.ended(&answer.json());
    job["error"]["code"].as_str().unwrap_or("succeeded").into()
}

/// The job is run at its limit, and refused one past it.
#[track_caller]
fn sweep(client: &Client, limit: usize, job: impl Fn(usize) -> Value) {
    assert_eq!(
        [limit, limit + 1].map(|size| outcome(client, job(size))),
        ["succeeded", "too_large"]
    );
}

#[test]
fn the_limits_on_queries_rules_and_aggregates_hold_at_their_edge() {
    let app = App::start(&[]);
    app.upload("t", numbered("name", 0..50));
    sweep(&app, 16, |depth| {
        let around = |inner, _| json!({"from": {"query": inner}, "group_by": ["id"], "select": ["id"], "order_by": ["id"], "limit": 40});
        (0..depth).fold(json!({"from": "t"}), around)
    });
    sweep(&app, 64, |inputs| {
        let join =
            |n| json!({"dataset": "t", "as": format!("t{n}"), "type": "semi", "on": "id", "rule": format!("r{n}")});
        let query = json!({"from": "t", "joins": Vec::from_iter((2..inputs).map(join))});
        json!({"from": "t", "joins": [{"query": query, "as": "q", "on": "id"}]})
    });
    sweep(
        &app,
        32,
        |rules| json!({"from": "t", "joins": [{"dataset": "t", "as": "u", "condition": "false", "otherwise": vec![json!({"condition": "t.id < u.id - 48"}); rules]}]}),
    );
    sweep(&app, 64, |count| {
        let distinct = |n| json!({"expr": format!("count(DISTINCT id % {})", n + 1), "as": format!("c{n}")});
        json!({"from": "t", "group_by": [], "select": Vec::from_iter((0..count).map(distinct))})
    });
    sweep(
        &app,
        10_000,
        |count| json!({"from": {"union": vec!["t"; count]}, "limit": 1}),
    );
}

#[test]
fn the_text_or_list_of_a_group_ends_at_the_limit_on_a_record() {
    let app = App::start(&[]);
    app.upload("t", numbered("name", 0..17));
    let job = |sql: &str, rows: usize| {
        let from = json!({"dataset": "t", "where": format!("id < {rows}")});
        json!({"from": from, "group_by": [], "select": [{"expr": sql, "as": "all"}]})
    };
    sweep(&app, 16, |rows| {
        job("string_agg(repeat('x', 1048576 + id * 0), '')", rows)
    });
    sweep(&app, 15, |rows| job("array_agg(repeat('x', 1048576 + id * 0))", rows));
}

#[test]
fn a_plan_shows_each_operator_and_warns_of_a_join_that_tries_every_pair() {
    let app = App::start(&[]);
    app.upload("a_1", numbered("name", 0..10_000));
    app.upload("a_2", numbered("name", 0..1));
    let plan = |spec: Value| app.call("POST", "/v1/plans", spec.to_string()).ok().json();
    let shown = plan(json!({
        "from": {"union": ["a_*"], "unnest": {"column": "name", "split": " ", "as": "word"}},
        "joins": [{"query": {"from": "a_1", "joins": [{"dataset": "a_2", "on": "id"}]}, "as": "q", "on": "id", "otherwise": [{"on": "name"}]}],
        "group_by": ["word"], "select": ["word"], "order_by": ["word"], "distinct_on": ["word"], "limit": 1,
    }));
    let steps = Vec::from_iter(
        shown["steps"]
            .as_array()
            .unwrap()
            .iter()
            .map(|step| step["operator"].as_str().unwrap()),
    );
    assert_eq!(
        steps.join(" "),
        "union unnest scan scan join match_by_rules group distinct sort limit"
    );
    assert_eq!(shown["joins"].as_array().unwrap().len(), 1);

    for (right, condition, warnings) in [
        ("a_1", "(a_1.id + b.id) % 7 = 0", 1),
        ("a_1", "abs(a_1.id - b.id) <= 1", 0),
        ("a_2", "(a_1.id + b.id) % 7 = 0", 0),
    ] {
        let shown = plan(json!({"from": "a_1", "joins": [{"dataset": right, "as": "b", "condition": condition}]}));
        let codes = Vec::from_iter(
            shown["warnings"]
                .as_array()
                .unwrap()
                .iter()
                .map(|warning| &warning["code"]),
        );
        assert_eq!(codes, vec!["slow_join"; warnings], "{condition}");
    }
}

#[test]
fn a_pattern_in_one_call_stands_for_the_files_that_fit_it() {
    let app = App::start(&[]);
    app.upload("m_stored", "k,v\nx,100\n");
    let spec = json!({"from": {"union": ["m_*"]}, "group_by": ["k"], "select": ["k", {"expr": "sum(v)", "as": "v"}]});
    let query = format!(
        "spec={}",
        url::form_urlencoded::byte_serialize(spec.to_string().as_bytes()).collect::<String>()
    );
    let files = [("m_2", "k,v\ny,1.5\nx,1\n"), ("m_1", "k,v\nx,2\n")];
    assert_eq!(app.join_files(&query, &files).ok().text(), "k,v\nx,3.0\ny,1.5\n");
}

#[test]
fn a_parameter_that_would_lose_digits_is_refused() {
    let app = App::start(&[]);
    app.upload("t", "id\n1\n");
    let submit = |number: &str| {
        let query =
            format!(r#"{{"from": "t", "select": [{{"expr": "id * $p", "as": "x"}}], "params": {{"p": {number}}}}}"#);
        app.call(
            "POST",
            "/v1/jobs?wait=60",
            format!(r#"{{"from": {{"query": {query}}}}}"#),
        )
        .json()
    };
    for (number, result) in [
        ("18446744073709551615", "18446744073709551615"),
        ("0.30000000000000004", "0.30000000000000004"),
        ("1.50e2", "150.0"),
    ] {
        assert_eq!(app.result(&submit(number)).text(), format!("x\n{result}\n"));
    }
    for number in ["18446744073709551617", "1.00000000000000000001"] {
        assert_eq!(submit(number)["pointer"], "/from/query/params/p");
    }
}
