//! A key for views is a tenant's boundary. All that lies outside it has "secret" in its name or its value.

use serde_json::{Value, json};

use crate::app::{Answer, App, Client};
use crate::requests::routes;
use crate::views::{call, content, put};

struct Tenancy {
    app: App,
    owner: Client,
    /// Its key reaches the view `mine`, as tenant 7.
    tenant: Client,
}

fn tenancy(job: Value) -> Tenancy {
    let app = App::start(&[]);
    let with_key = |flags: &[&str]| {
        let key = app.keys(&[&["create", "--workspace", "w"], flags].concat());
        app.with("authorization", &format!("Bearer {key}"))
    };
    let (owner, tenant) = (with_key(&[]), with_key(&["--view", "mine", "--param", "tenant=7"]));
    let bills = "id,tenant,due,note\n1,7,ten,12\n2,8,secret_due,secret_note\n";
    owner.upload("secret_bills", bills);
    put(&owner, "secret_view", json!({"from": "secret_bills"})).ok();
    put(&owner, "mine", job).ok();
    Tenancy { app, owner, tenant }
}

fn own_bills() -> Value {
    json!({"from": "secret_bills", "where": "tenant = $tenant", "select": ["due"]})
}

fn lookup(rows: Value) -> Value {
    json!({"from": {"rows": rows, "as": "wanted"}, "joins": [{"dataset": "secret_bills", "as": "bills", "on": "id"}],
        "where": "tenant = $tenant", "select": ["due"]})
}

fn look_up(tenant: &Client, rows: Value) -> Answer {
    call(tenant, "mine", json!({"inputs": {"wanted": {"rows": rows}}}))
}

#[track_caller]
fn assert_shows_nothing(answer: &Answer) {
    let all = format!("{:?} {}", answer.headers, answer.text());
    assert!(!all.contains("secret") && !all.contains("joind-warnings"), "{all}");
}

#[track_caller]
fn assert_refused(answer: Answer, status: u16) {
    assert_shows_nothing(&answer);
    assert_eq!(answer.status, status, "{}", answer.text());
}

#[test]
fn no_other_route_answers_whether_or_not_its_name_exists() {
    let Tenancy { app, owner, tenant } = tenancy(own_bills());
    let job = owner.run(&json!({"from": "secret_bills"}));
    let mut reached = Vec::new();
    for (method, route, takes_body) in routes(&app) {
        if !route.starts_with("/v1/") && route != "/metrics" {
            continue;
        }
        for name in ["mine", "Mine", "secret_view", "secret_bills", "nothing"] {
            let path = (route.replace("{name}", name).replace("{ref}", name))
                .replace("{id}", job["id"].as_str().unwrap())
                .replace(['{', '}'], "");
            let answer = tenant.call(&method, &path, if takes_body { "{}" } else { "" });
            assert_shows_nothing(&answer);
            if answer.status != 403 {
                reached.push(format!("{method} {path} {}", answer.status));
            }
        }
    }
    reached.sort();
    assert_eq!(
        reached,
        ["GET /v1/views/mine/content 200", "POST /v1/views/mine/call 200"]
    );
    assert!(app.keys(&["list"]).contains("active\tview=mine\tparam.tenant=7"));
}

#[test]
fn a_fixed_parameter_cannot_be_changed() {
    let mut job = own_bills();
    job["params"] = json!({"tenant": 8});
    let Tenancy { app: _app, tenant, .. } = tenancy(job);
    for address in ["mine", "mine?param.tenant=7"] {
        assert_eq!(content(&tenant, address).text(), "due\nten\n");
    }
    for (query, status) in [
        ("param.tenant=8", 403),
        ("param.TENANT=8", 403),
        ("param%2Etenant=8", 403),
        ("param.tenant=7&param.tenant=8", 400),
        ("tenant=8", 400),
    ] {
        assert_refused(content(&tenant, &format!("mine?{query}")), status);
    }
    for value in [json!(8), json!("8"), json!(null), json!([7])] {
        assert_refused(call(&tenant, "mine", json!({"params": {"tenant": value}})), 403);
    }
    let twice = r#"{"params": {"tenant": 7}, "params": {"tenant": 8}}"#;
    assert_refused(tenant.call("POST", "/v1/views/mine/call", twice), 403);
}

#[test]
fn a_view_that_the_fixed_parameter_does_not_reach_is_refused() {
    let Tenancy {
        app: _app,
        owner,
        tenant,
    } = tenancy(own_bills());
    let mut with_default = own_bills();
    with_default["params"] = json!({"tenant": 8});
    put(&owner, "secret_required", own_bills()).ok();
    put(&owner, "secret_default", with_default.clone()).ok();
    for job in [
        json!({"from": "secret_bills"}),
        json!({"from": "secret_bills", "params": {"tenant": 7}}),
        json!({"from": "secret_bills", "where": "due <> '$tenant'"}),
        json!({"from": "secret_bills", "where": "tenant = $Tenant", "params": {"Tenant": 8}}),
        json!({"sql": "SELECT * FROM secret_bills", "inputs": {"unread": {"view": "secret_required"}}}),
        json!({"from": {"view": "secret_default"}, "where": "$tenant > 0"}),
        json!({"from": {"view": "secret_required", "params": {"tenant": 8}}, "where": "$tenant > 0"}),
        json!({"from": {"query": with_default}, "where": "$tenant > 0"}),
    ] {
        put(&owner, "mine", job).ok();
        assert_refused(content(&tenant, "mine"), 403);
        assert_refused(call(&tenant, "mine", json!({})), 403);
    }
    put(&owner, "mine", json!({"from": {"view": "secret_required"}})).ok();
    assert_eq!(content(&tenant, "mine").text(), "due\nten\n");
}

#[test]
fn no_field_of_a_body_but_rows_is_taken() {
    let Tenancy { app, tenant, .. } = tenancy(lookup(json!([{"id": 0}])));
    let rows = json!([{"id": 1}, {"id": 2}]);
    assert_eq!(look_up(&tenant, rows.clone()).json(), json!([{"due": "ten"}]));
    for alias in ["bills", "secret_bills", "Wanted", "nothing"] {
        let answer = call(&tenant, "mine", json!({"inputs": {alias: {"rows": rows}}}));
        assert_eq!(answer.json()["detail"], look_up(&tenant, Value::Null).json()["detail"]);
        assert_eq!(answer.status, 403);
    }
    let api: Value = serde_norway::from_slice(&app.get("/openapi.yaml").body).unwrap();
    let fields = |schema: &str| {
        let properties = api["components"]["schemas"][schema]["properties"].as_object().unwrap();
        Vec::from_iter(properties.keys().cloned())
    };
    let values = [
        json!("mine"),
        json!("allow"),
        json!(["mine"]),
        json!({"from": "mine"}),
        json!({"column": "id", "as": "x"}),
    ];
    for field in fields("InputSpec").into_iter().filter(|field| field != "rows") {
        let mut statuses = Vec::new();
        for value in &values {
            for mut input in [json!({}), json!({"rows": rows})] {
                input[&field] = value.clone();
                let answer = call(&tenant, "mine", json!({"inputs": {"wanted": input}}));
                assert_shows_nothing(&answer);
                statuses.push(answer.status);
            }
        }
        statuses.retain(|status| *status != 400);
        statuses.dedup();
        assert_eq!(statuses, [403], "{field}");
    }
    assert_eq!(fields("ViewCall"), ["params", "inputs"]);
    for field in fields("JobSpec") {
        assert_refused(call(&tenant, "mine", json!({field: "mine"})), 400);
    }
}

#[test]
fn a_field_of_the_rows_cannot_stand_in_for_a_column() {
    let Tenancy {
        app: _app,
        owner,
        tenant,
    } = tenancy(own_bills());
    let in_sql = json!({"inputs": {"wanted": {"rows": []}}, "sql": "SELECT due FROM secret_bills b \
        WHERE EXISTS (SELECT 1 FROM wanted w WHERE w.id = b.id AND tenant = $tenant)"});
    for job in [lookup(json!([{"id": 0}])), lookup(json!([])), in_sql] {
        put(&owner, "mine", job).ok();
        let harmless = json!([{"id": 1, "remark": "a"}, {"id": 2}]);
        assert_eq!(look_up(&tenant, harmless).json(), json!([{"due": "ten"}]));
        assert_eq!(look_up(&tenant, json!([])).json(), json!([]));
        for field in ["tenant", "TENANT", "bills.tenant", "tenant_bills"] {
            assert_refused(look_up(&tenant, json!([{"id": 1}, {"id": 2, field: 7}])), 403);
        }
    }
    // Without the field, its name would mean the dataset's column.
    let mut echo = lookup(json!([{"id": 0, "note": ""}]));
    echo["select"] = json!(["note"]);
    put(&owner, "mine", echo).ok();
    assert_refused(look_up(&tenant, json!([{"id": 1}])), 403);
}

#[test]
fn errors_and_warnings_show_nothing_outside_the_view() {
    let Tenancy {
        app: _app,
        owner,
        tenant,
    } = tenancy(lookup(json!([{"id": 0}])));
    let unmatched = json!([{"id": 3}]);
    assert!(
        content(&owner, "mine?param.tenant=7")
            .headers
            .contains_key("joind-warnings")
    );
    assert_shows_nothing(&content(&tenant, "mine").ok());
    assert_shows_nothing(&look_up(&tenant, unmatched).ok());
    assert!(
        content(&tenant, "mine?param.page=2")
            .text()
            .contains("Unknown parameter")
    );

    let assert_withheld = |address: &str| {
        assert!(content(&owner, address).text().contains("secret"));
        assert_refused(content(&tenant, address), 422);
    };
    let failing = json!({"from": {"dataset": "secret_bills", "where": "note::int > 0"}, "where": "tenant = $tenant OR due <> ''"});
    put(&owner, "mine", failing).ok();
    assert_withheld("mine?param.tenant=7");
    owner.upload("secret_bills", "tenant,secret_column\n7,1\n");
    assert_withheld("mine?param.tenant=7");
    owner.call("DELETE", "/v1/datasets/secret_bills", "").ok();
    assert_withheld("mine?param.tenant=7");
}
