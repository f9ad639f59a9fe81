//! A doubt through a dataset's life: appends, `save_as` and `PATCH`.

use serde_json::{Value, json};

use crate::app::{Answer, App, Client};

const OPEN: &str = "id,day\n1,03/04/2024\n2,01/05/2024\n";

fn settle(client: &Client, name: &str, read: &Value) -> Answer {
    client.call(
        "PATCH",
        &format!("/v1/datasets/{name}"),
        json!({"read": read}).to_string(),
    )
}

fn append(client: &Client, name: &str, file: &str) -> Value {
    client
        .call("POST", &format!("/v1/datasets/{name}/rows"), file)
        .ok()
        .json()
}

fn codes(dataset: &Value) -> Vec<&str> {
    let warnings = dataset["warnings"].as_array().unwrap().iter();
    warnings.map(|warning| warning["code"].as_str().unwrap()).collect()
}

#[test]
fn every_answer_settles_its_doubt() {
    let app = App::start(&[]);
    let columns = [
        ["03/04/2024", "01/05/2024 9:30 PM", "7/7/2024"],
        ["25.01.24", "03.02.24", "04.02.24"],
        ["21-JUN-07", "3-mai-09", "01-JAN-99"],
        ["Sep-26", "Oct-26", "Jan-27"],
        ["1,234", "850", "2,000"],
        ["3.120", "850", "1.000"],
        ["€1.250", "€850", "€3"],
        ["1.1", "1.10", "2"],
        ["4.00638E+12", "4.00639E+12", "5"],
        ["NULL", "SPRING", "FALL"],
        ["9", "-", "100"],
        ["1.250,5", "tbd", "7,25"],
        ["2026-01-31", "2026-02-01", "open"],
        ["$5", "€7", "$9"],
        ["5.00 DR", "7.00 CR", "1.00 CR"],
        ["9%", "0.5", "12%"],
    ];
    for cells in columns {
        let file = format!("id;x\n1;{}\n2;{}\n3;{}\n", cells[0], cells[1], cells[2]);
        let doubt = app.upload("t", &file)["columns"][1]["doubt"].clone();
        let answers = doubt["answers"]
            .as_array()
            .unwrap_or_else(|| panic!("{cells:?} are in no doubt"));
        assert_eq!(answers.len(), 2, "{doubt}");
        for answer in answers {
            app.upload("t", &file);
            let settled = settle(&app, "t", &answer["read"]).ok().json();
            assert_eq!(settled["columns"][1]["doubt"], Value::Null, "{cells:?} after {answer}");
            assert!(!codes(&settled).contains(&"ambiguous_values"), "{settled}");
            let job = json!({"from": "t", "select": ["x"], "distinct": true, "order_by": ["x"]});
            assert_eq!(app.run(&job)["status"], "succeeded");
        }
    }
}

#[test]
fn a_patch_that_does_not_fit_changes_nothing() {
    let app = App::start(&[]);
    let before = app.upload("t", OPEN);
    assert_eq!(settle(&app, "t", &json!({"type.day": "integer"})).code(), "bad_value");
    assert_eq!(settle(&app, "t", &json!({"type.dya": "text"})).code(), "unknown_column");
    assert_eq!(settle(&app, "t", &json!({"delimiter": ";"})).code(), "invalid_request");
    assert_eq!(app.get("/v1/datasets/t").json(), before);

    app.upload("t", "day;sum\n25/03/2024;1,250\n01/04/2024;0,500\n");
    assert_eq!(
        settle(&app, "t", &json!({"date_format.day": "%m/%d/%Y"})).code(),
        "bad_value"
    );
    settle(&app, "t", &json!({"decimal.sum": ",", "date_format.day": "%d/%m/%Y"})).ok();
    assert_eq!(app.content("t"), "day,sum\n2024-03-25,1.250\n2024-04-01,0.500\n");
}

#[test]
fn an_append_keeps_a_doubt_until_its_rows_settle_it() {
    let mut app = App::start(&[]);
    app.upload("t", OPEN);
    let still_open = append(&app, "t", "id,day\n3,2024-12-24\n");
    assert!(still_open["columns"][1]["doubt"].is_object());
    assert!(codes(&still_open).contains(&"ambiguous_values"));

    let settled = append(&app, "t", "id,day\n4,25/12/2024\n");
    assert_eq!(
        settled["columns"][1],
        json!({"name": "day", "type": "date", "nulls": 0})
    );
    assert!(!codes(&settled).contains(&"ambiguous_values"));
    append(&app, "t", "id,day\n5,02/01/2025\n");
    app.restart();
    let expected = "id,day\n1,2024-04-03\n2,2024-05-01\n3,2024-12-24\n4,2024-12-25\n5,2025-01-02\n";
    assert_eq!(app.content("t"), expected);
}

#[test]
fn an_appended_file_is_read_in_the_order_that_it_shows() {
    let app = App::start(&[]);
    for query in ["", "?date_format=%25d/%25m/%25Y"] {
        app.call("PUT", &format!("/v1/datasets/t{query}"), "a,b\n25/03/2024,26/03/2024\n")
            .ok();
        append(&app, "t", "a,b\n03/25/2024,04/02/2024\n");
        assert_eq!(app.content("t"), "a,b\n2024-03-25,2024-03-26\n2024-03-25,2024-04-02\n");
    }
}

#[test]
fn an_append_keeps_a_reading_only_while_all_cells_have_it() {
    let app = App::start(&[]);
    let order = json!({"from": "t", "order_by": ["price"]});
    app.upload("t", "id,price\n1,$95\n");
    assert_eq!(
        append(&app, "t", "id,price\n2,$120.50\n")["columns"][1]["reads_as"],
        "decimal"
    );
    assert_eq!(app.result(&app.run(&order)).text(), "id,price\n1,$95\n2,$120.50\n");
    for (first, odd) in [("$95", "€7"), ("$95", "tbd"), ("95", "tbd")] {
        app.upload("t", format!("id,price\n1,{first}\n"));
        append(&app, "t", &format!("id,price\n2,{odd}\n"));
        assert_eq!(
            app.call("POST", "/v1/jobs", order.to_string()).code(),
            "ambiguous_values"
        );
    }
}

#[test]
fn a_saved_column_has_its_doubt_under_its_new_name() {
    let app = App::start(&[]);
    app.upload("t", OPEN);
    let select = json!([{"expr": "day", "as": "due"}, {"expr": "id * 2", "as": "twice"}]);
    app.run(&json!({"from": "t", "select": select, "save_as": "saved"}));
    let order = json!({"from": "saved", "order_by": ["due"]});
    let doubt = app.call("POST", "/v1/jobs", order.to_string()).json()["doubt"].clone();
    assert_eq!((&doubt["dataset"], &doubt["column"]), (&json!("saved"), &json!("due")));
    settle(&app, "saved", &doubt["answers"][1]["read"]).ok();
    assert_eq!(
        app.result(&app.run(&order)).text(),
        "due,twice\n2024-01-05,4\n2024-03-04,2\n"
    );
}

#[test]
fn the_items_of_a_saved_list_keep_their_readings_and_doubts() {
    let app = App::start(&[]);
    app.upload("t", "price,day\n$95,03/04/2024\n$100,01/05/2024\n");
    let lists = "SELECT array_agg(price) AS prices, array_agg(day) AS days FROM t";
    app.run(&json!({"sql": lists, "save_as": "saved"}));
    let dearest = json!({"sql": "SELECT max(u) AS u FROM saved, unnest(prices) u"});
    assert_eq!(app.result(&app.run(&dearest)).text(), "u\n$100\n");
    let latest = json!({"sql": "SELECT max(u) FROM saved, unnest(days) u"});
    let refusal = app.call("POST", "/v1/jobs", latest.to_string()).json();
    assert_eq!(refusal["code"], "ambiguous_values");
    assert!(refusal["detail"].as_str().unwrap().contains("\"days\" is in doubt"));
}

#[test]
fn a_file_of_one_call_is_read_with_the_columns_that_the_job_leaves_out() {
    let app = App::start(&[]);
    let file = "shop,opened,due,sold\nA,03/25/2024,04/02/2024,5\nB,03/26/2024,04/03/2024,7\nTotal,,,12\n";
    let spec = r#"{"from": "t", "group_by": [], "select": [{"expr": "sum(sold)", "as": "s"}, {"expr": "max(due)", "as": "d"}]}"#;
    let answer = app.join_files("", &[("t", file), ("spec", spec)]);
    assert_eq!(answer.ok().text(), "s,d\n12,2024-04-03\n");
}
