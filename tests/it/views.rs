//! Views: storing them, their parameters, their etags and links, and views as inputs.

use serde_json::{Value, json};

use crate::app::{Answer, App, Client, joind};
use crate::stored::change_catalog;

pub fn put(client: &Client, name: &str, job: Value) -> Answer {
    client.call("PUT", &format!("/v1/views/{name}"), json!({"job": job}).to_string())
}

/// `name` may end in a query.
pub fn content(client: &Client, name: &str) -> Answer {
    let (name, query) = name.split_once('?').unwrap_or((name, ""));
    client.get(&format!("/v1/views/{name}/content?{query}"))
}

pub fn call(client: &Client, name: &str, body: Value) -> Answer {
    client.call("POST", &format!("/v1/views/{name}/call"), body.to_string())
}

fn etag(answer: &Answer) -> String {
    answer.headers["etag"].to_str().unwrap().into()
}

fn shop() -> App {
    let app = App::start(&[]);
    app.upload(
        "sales",
        "id,n,day,paid,code\n1,5,2026-01-02,true,007\n2,9,2026-02-03,false,A7\n",
    );
    app.upload("names", "id,name\n1,Ida\n2,Ole\n");
    let job = json!({"from": "sales", "joins": [{"dataset": "names", "on": "id"}], "where": "n >= $least",
        "select": ["id", "n", "name"], "params": {"least": 0}});
    assert_eq!(put(&app, "big", job).status, 201);
    app
}

#[test]
fn a_view_is_stored_replaced_and_deleted_under_its_conditions() {
    let mut app = shop();
    let first = app.get("/v1/views/big").ok();
    assert_eq!(first.json()["job"]["where"], "n >= $least");
    let job = json!({"from": "names", "where": "id = $id"});
    for (header, tags) in [("if-match", "\"other\""), ("if-none-match", "*")] {
        let conditional = app.with(header, tags);
        assert_eq!(put(&conditional, "big", job.clone()).code(), "precondition_failed");
        assert_eq!(conditional.call("DELETE", "/v1/views/big", "").status, 412);
    }
    let second = put(&app.with("if-match", &etag(&first)), "big", job.clone());
    assert_eq!(
        (second.status, &second.json()["required_params"]),
        (200, &json!(["id"]))
    );
    assert_ne!(etag(&first), etag(&second));
    put(&app, "later", job).ok();

    app.restart();
    let page = app.get("/v1/views?limit=1").json();
    assert_eq!(page["items"][0]["name"], "later");
    let rest = app.get(&format!("/v1/views?cursor={}", page["next"].as_str().unwrap()));
    assert_eq!(rest.json()["items"], json!([second.json()]));
    assert_eq!(app.call("DELETE", "/v1/views/big", "").status, 204);
    assert_eq!(content(&app, "big").code(), "not_found");
}

#[test]
fn a_condition_after_the_tenants_does_not_fail_on_the_cells_of_others() {
    let app = App::start(&[]);
    app.upload("t?type.val=text", "tenant,val\n1,7\n2,bad\n");
    let job = json!({"from": "t", "where": "tenant = $tenant AND val::int > 5"});
    put(&app, "own", job).ok();
    assert_eq!(content(&app, "own?param.tenant=1").text(), "tenant,val\n1,7\n");
}

#[test]
fn a_view_is_checked_although_its_parameters_have_no_values() {
    let app = shop();
    for (job, code) in [
        (json!({"from": "sale", "where": "id = $id"}), "unknown_dataset"),
        (
            json!({"from": "sales", "where": "id = $id AND m > 1"}),
            "unknown_column",
        ),
        (json!({"sql": "SELECT nothing($id) FROM sales"}), "invalid_expression"),
        (json!({"from": "sales", "wher": "id = $id"}), "invalid_request"),
        (json!({"from": "sales", "save_as": "names"}), "name_taken"),
        (
            json!({"from": {"view": "big", "params": {"leest": 1}}}),
            "invalid_request",
        ),
    ] {
        let answer = put(&app, "bad", job);
        assert_eq!(answer.code(), code);
        assert!(answer.json()["pointer"].as_str().unwrap().starts_with("/job"));
    }
    assert_eq!(app.get("/v1/views/bad").status, 404);
    let sql = "SELECT date_trunc($unit, day) AS start, '$text' AS t FROM sales -- $comment";
    let view = put(&app, "starts", json!({"sql": sql})).ok().json();
    assert_eq!(view["required_params"], json!(["unit"]));
}

#[test]
fn a_view_as_a_table_and_a_bare_parameter_are_refused_with_their_spelling() {
    let app = shop();
    let refusal = app.call("POST", "/v1/join", json!({"sql": "SELECT * FROM big"}).to_string());
    assert_eq!(refusal.code(), "unknown_dataset");
    assert!(
        refusal.json()["detail"]
            .as_str()
            .unwrap()
            .contains(r#"{"view": "big"}"#)
    );
    assert!(content(&app, "big?least=1").text().contains("param.least"));
}

#[test]
fn a_parameter_is_found_in_every_field_that_has_an_expression() {
    let app = shop();
    let key = |name: &str| json!([{"left": "id", "right": {"expr": format!("id + ${name}")}}]);
    let job = json!({
        "from": {"query": {"from": "sales", "where": "n > $a"}, "as": "s", "where": "n > $b"},
        "joins": [
            {"dataset": "names", "on": key("c"), "condition": "n > $d", "multiple": "first",
                "order_by": [{"expr": "n * $e"}], "otherwise": [{"on": key("f")}]},
            {"dataset": "sales", "as": "earlier", "asof": {"left": {"expr": "n + $g"}, "right": "n"}}],
        "where": "n > $h",
        "group_by": [{"expr": "n + $i", "as": "size"}],
        "select": ["size", {"expr": "count(*) + $j", "as": "many"}],
        "having": "many > $k",
    });
    let names = Vec::from_iter(('a'..='k').map(String::from));
    assert_eq!(put(&app, "all", job).ok().json()["required_params"], json!(names));
}

#[test]
fn a_parameter_in_an_address_takes_the_type_that_is_meant() {
    let app = shop();
    let sql = "SELECT id FROM sales WHERE id = $id AND day >= $day AND paid = $paid AND code = $code LIMIT $n";
    put(&app, "typed", json!({"sql": sql})).ok();
    let all = "typed?param.id=1&param.day=2026-01-01&param.paid=true&param.code=007";
    assert_eq!(content(&app, &format!("{all}&param.n=5")).text(), "id\n1\n");
    assert_eq!(content(&app, &format!("{all}&param.n=0")).text(), "id\n");
    assert_eq!(content(&app, "big?param.least=5.5").text(), "id,n,name\n2,9,Ole\n");
    for bad in [
        all,
        "big?param.leest=1",
        "big?param.least=1&param.least=1",
        "big?param.least=few",
        "big?least=1",
    ] {
        assert_eq!(content(&app, bad).code(), "invalid_request", "{bad}");
    }
}

#[test]
fn a_null_parameter_is_refused_by_name_with_a_recipe_that_works() {
    let app = shop();
    let recipe = "$n = '' OR name = $n";
    let job = json!({"from": "names", "where": recipe, "params": {"n": ""}});
    put(&app, "some", job).ok();
    let refusal = call(&app, "some", json!({"params": {"n": null}})).json();
    let detail = refusal["detail"].as_str().unwrap();
    assert!(detail.contains("\"n\"") && detail.contains(recipe), "{detail}");
    assert_eq!(content(&app, "some").text(), "id,name\n1,Ida\n2,Ole\n");
    assert_eq!(content(&app, "some?param.n=Ole").text(), "id,name\n2,Ole\n");
}

#[test]
fn only_a_queued_view_saves_and_a_later_put_does_not_change_it() {
    let app = App::start(&["--workers", "1"]);
    app.upload("jan", "id,n\n1,5\n");
    app.upload("feb", "id,n\n2,7\n3,1\n");
    let job = json!({"from": {"dataset": "jan", "as": "month", "where": "n > 2"}, "save_as": "kept", "report": true});
    put(&app, "saves", job).ok();
    assert_eq!(content(&app, "saves").text(), "id,n\n1,5\n");
    let rows = json!({"inputs": {"month": {"rows": [{"id": 8, "n": 3}, {"id": 9, "n": 0}]}}});
    assert_eq!(call(&app, "saves", rows).json(), json!([{"id": 8, "n": 3}]));
    assert_eq!(
        call(&app, "saves", json!({"inputs": {"mont": {"rows": []}}})).status,
        400
    );
    assert_eq!(app.get("/v1/datasets/kept").status, 404);

    let blocker = app.submit(&crate::app::endless(&app));
    let submit = || {
        let body = json!({"inputs": {"month": {"dataset": "feb"}}}).to_string();
        let repeatable = app.with("idempotency-key", "once");
        repeatable.call("POST", "/v1/views/saves/jobs", body).ok().json()
    };
    let queued = submit();
    put(&app, "saves", json!({"from": "jan"})).ok();
    assert_eq!(submit()["id"], queued["id"]);
    app.call("POST", &crate::app::job_path(&blocker, "/cancel"), "").ok();
    assert_eq!(app.ended(&queued)["status"], "succeeded");
    assert_eq!(app.content("kept"), "id,n\n2,7\n");
}

#[test]
fn the_rows_in_a_view_keep_their_digits() {
    let app = App::start(&[]);
    let body = r#"{"job": {"from": {"rows": [{"price": 1.50, "id": 12345678901234567890123}]}}}"#;
    app.call("PUT", "/v1/views/exact", body).ok();
    let expected = "price,id\n1.50,12345678901234567890123\n";
    assert_eq!(content(&app, "exact").text(), expected);
    assert_eq!(
        app.result(&app.run(&json!({"from": {"view": "exact"}}))).text(),
        expected
    );
}

#[test]
fn the_etag_follows_all_that_the_rows_are_made_of() {
    let app = shop();
    let outer = json!({"from": {"view": "big"}, "where": "n < $most", "params": {"most": 100}});
    put(&app, "outer", outer).ok();
    let mut seen = Vec::new();
    let mut is_new = |address: &str| {
        let tag = etag(&content(&app, address).ok());
        let again = content(&app.with("if-none-match", &tag), address);
        assert_eq!((again.status, etag(&again)), (304, tag.clone()));
        let is_new = !seen.contains(&tag);
        seen.push(tag);
        is_new
    };
    assert!(is_new("outer") && is_new("outer?param.most=6") && is_new("outer?format=tsv"));
    app.upload("unrelated", "id,n\n1,1\n");
    assert!(!is_new("outer"));
    app.call("POST", "/v1/datasets/names/rows", "id,name\n3,Eva\n").ok();
    assert!(is_new("outer"));
    put(&app, "big", json!({"sql": "SELECT n FROM sales GROUP BY n"})).ok();
    assert!(is_new("outer"));
    assert!(etag(&content(&app, "outer")).starts_with("W/"));
}

#[test]
fn a_view_of_a_connection_has_no_etag() {
    let (app, folder) = (App::start(&[]), tempfile::tempdir().unwrap());
    let place = format!("file://{}", folder.path().display());
    let mut add = joind();
    add.args([
        "connections",
        "add",
        "files",
        &place,
        "--workspace",
        "default",
        "--data-dir",
    ]);
    assert!(add.arg(app.folder.path()).status().unwrap().success());
    put(&app, "live", json!({"from": {"connection": "files", "path": "a.csv"}})).ok();
    std::fs::write(folder.path().join("a.csv"), "id,n\n1,2\n").unwrap();
    let answer = content(&app.with("if-none-match", "\"any\""), "live");
    assert_eq!(answer.text(), "id,n\n1,2\n");
    assert!(!answer.headers.contains_key("etag"));
}

#[test]
fn a_link_follows_its_view_and_fixes_its_parameters() {
    let app = shop();
    let link = |query: &str| {
        let made = app.call("POST", &format!("/v1/views/big/links{query}"), "").ok().json();
        made["url"].as_str().unwrap().to_owned()
    };
    let (fixed, plain) = (link("?param.least=6"), link(""));
    app.call("POST", "/v1/datasets/names/rows", "id,name\n2,Eva\n").ok();
    assert_eq!(app.get(&format!("{fixed}&header=false")).text(), "2,9,Ole\n2,9,Eva\n");
    for altered in [
        fixed.replace("least=6", "least=0"),
        fixed.replace("param.least=6&", ""),
        format!("{fixed}&param.least=0"),
        format!("{plain}&param%2Eleast=0"),
    ] {
        assert_eq!(app.get(&altered).code(), "unauthorized", "{altered}");
    }
    assert_eq!(app.call("POST", "/v1/views/big/links?param.leest=6", "").status, 400);
}

#[test]
fn a_view_is_an_input_wherever_a_job_is_taken() {
    let app = shop();
    let view = json!({"view": "big", "params": {"least": 6}});
    let joined = json!({"view": "big", "params": {"least": 6}, "on": "id"});
    for job in [
        json!({"from": view, "select": ["big.name"]}),
        json!({"from": {"query": {"from": view}}, "select": ["name"]}),
        json!({"from": "sales", "joins": [joined], "select": ["name"], "params": {"least": 100}}),
        json!({"sql": "SELECT name FROM v", "inputs": {"v": view}}),
    ] {
        assert_eq!(app.result(&app.run(&job)).text(), "name\nOle\n");
        let post = |path: &str| app.call("POST", path, job.to_string()).ok().json();
        assert_eq!(post("/v1/join"), json!([{"name": "Ole"}]));
        assert_eq!(post("/v1/plans")["columns"][0]["name"], "name");
        post("/v1/reports");
    }
    let with_file = |name: &str| {
        let spec = json!({"from": name, "joins": [joined], "select": ["name"]}).to_string();
        app.join_files("", &[("spec", spec.as_str()), (name, "id,x\n1,a\n2,b\n")])
    };
    assert_eq!(with_file("mine").text(), "name\nOle\n");
    assert_eq!(with_file("sales").code(), "invalid_job");
}

#[test]
fn a_required_parameter_comes_from_the_job_around_its_view() {
    let app = shop();
    put(&app, "one", json!({"from": "names", "where": "id = $id"})).ok();
    let outer = put(&app, "outer", json!({"from": {"view": "one"}})).ok();
    assert_eq!(outer.json()["required_params"], json!(["id"]));
    assert_eq!(content(&app, "outer?param.id=2").text(), "id,name\n2,Ole\n");
    let without = app.call("POST", "/v1/jobs", json!({"from": {"view": "one"}}).to_string());
    assert_eq!(
        (without.status, &without.json()["pointer"]),
        (400, &json!("/from/params"))
    );
}

#[test]
fn a_view_that_its_input_no_longer_fits_is_named() {
    let app = shop();
    put(&app, "outer", json!({"from": {"view": "big"}})).ok();
    app.upload("names", "id,title\n1,Dr\n");
    let as_input = app.call("POST", "/v1/jobs", json!({"from": {"view": "outer"}}).to_string());
    assert_eq!(as_input.json()["pointer"], "/from/view");
    for answer in [as_input, content(&app, "big"), content(&app, "outer")] {
        assert_eq!(answer.code(), "unknown_column");
        assert!(answer.text().contains("The view big: There is no column"));
    }
    app.call("DELETE", "/v1/views/big", "").ok();
    assert_eq!(content(&app, "outer").code(), "unknown_dataset");
    assert_eq!(app.get("/v1/views/outer").json()["error"]["code"], "unknown_dataset");
}

#[test]
fn views_form_no_circle_and_nest_within_bounds() {
    let app = shop();
    let reading = |name: &str| json!({"from": {"view": name}});
    assert_eq!(put(&app, "own", reading("own")).code(), "invalid_job");
    put(&app, "outer", reading("big")).ok();
    assert_eq!(put(&app, "big", reading("outer")).code(), "invalid_job");
    let replaced = json!({"inputs": {"sales": {"view": "outer"}}});
    assert_eq!(call(&app, "big", replaced).code(), "invalid_job");

    let twice = |name: &str| json!({"from": {"view": name}, "joins": [{"view": name, "as": "b", "on": "id"}], "select": ["id"]});
    let first_refused = |job: &dyn Fn(&str) -> Value| {
        put(&app, "v0", json!({"sql": "SELECT 1 AS id"})).ok();
        let mut answers = (1..20).map(|n| (n, put(&app, &format!("v{n}"), job(&format!("v{}", n - 1)))));
        let (level, refusal) = answers.find(|(_, answer)| answer.status >= 400).unwrap();
        assert_eq!(refusal.code(), "too_large");
        level
    };
    assert_eq!((first_refused(&reading), first_refused(&twice)), (17, 6));
}

#[test]
fn a_damaged_view_is_listed_found_by_check_and_can_be_deleted() {
    let mut app = shop();
    app.process.kill();
    change_catalog(&app.folder, "UPDATE views SET body = '{'");
    let checked = joind().arg("check").arg("--data-dir").arg(app.folder.path()).output();
    assert!(String::from_utf8_lossy(&checked.unwrap().stdout).contains("The view big"));
    app.restart();
    assert_eq!(content(&app, "big").code(), "storage_damaged");
    assert_eq!(
        app.get("/v1/views").json()["items"][0]["error"]["code"],
        "storage_damaged"
    );
    app.call("DELETE", "/v1/views/big", "").ok();
}
