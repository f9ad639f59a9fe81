//! A one-call join leaves out the columns that its `spec` cannot use. Its result is that of a job on whole datasets.

use serde_json::{Value, json};

use crate::app::{App, Client};

const ROWS: usize = 9_000;

fn orders() -> String {
    let row = |n: usize| {
        let note = [
            "\"late, again\"",
            "",
            "a note that is longer than all the cells beside it together",
        ][n % 3];
        format!(
            "{note},{n},{note},{},2024-02-{:02},{}.50,{note}\n",
            n % 40,
            n % 28 + 1,
            n % 97
        )
    };
    format!(
        "first,id,second,Buyer_Id,day,total,last\n{}",
        String::from_iter((0..ROWS).map(row))
    )
}

fn buyers() -> String {
    let row = |n: usize| format!("{n},{}.25,city {},{n}\n", n * 3, n % 7);
    format!("Buyer_Id,total,city,id\n{}", String::from_iter((5..45).map(row)))
}

fn in_one_call(client: &Client, spec: &Value, files: &[(&str, Vec<u8>)]) -> crate::app::Answer {
    let mut form = format!("--cut\r\nContent-Disposition: form-data; name=\"spec\"\r\n\r\n{spec}\r\n").into_bytes();
    for (alias, file) in files {
        form.extend(
            format!("--cut\r\nContent-Disposition: form-data; name=\"{alias}\"; filename=\"f\"\r\n\r\n").bytes(),
        );
        form.extend([&file[..], b"\r\n"].concat());
    }
    form.extend(b"--cut--\r\n");
    let client = client.with("Content-Type", "multipart/form-data; boundary=cut");
    client.call("POST", "/v1/join", form)
}

#[test]
fn the_result_is_that_of_whole_files_in_every_format() {
    let app = App::start(&[]);
    app.upload("orders", orders());
    app.upload("buyers", buyers());
    let joined = |kind: &str| json!([{"dataset": "buyers", "type": kind, "on": "buyer_id"}]);
    let jobs = [
        json!({"joins": joined("left"), "select": ["ID", "buyers.total"], "where": "day > DATE '2024-02-09'"}),
        json!({"joins": joined("full"), "select": ["total_buyers", {"expr": "orders.total * 2", "as": "x"}]}),
        json!({"joins": joined("inner"), "select": ["first", "buyers.*"], "order_by": ["city"], "limit": 500}),
        json!({"joins": joined("inner"), "select": ["last"], "distinct": true}),
        json!({"joins": joined("anti")}),
        json!({"joins": [{"dataset": "buyers", "type": "cross"}], "select": [{"expr": "1", "as": "x"}], "limit": 9}),
    ];
    for format in ["csv", "tsv", "jsonl", "parquet", "arrow", "avro"] {
        let files = ["orders", "buyers"].map(|name| {
            let file = app
                .get(&format!("/v1/datasets/{name}/content?format={format}"))
                .ok()
                .body;
            app.upload(&format!("{name}_{format}"), &file);
            (name, file)
        });
        for mut spec in jobs.clone() {
            spec["from"] = json!("orders");
            let from_files = in_one_call(&app, &spec, &files).ok().text();
            spec["from"] = json!({"dataset": format!("orders_{format}"), "as": "orders"});
            spec["joins"][0]["dataset"] = json!(format!("buyers_{format}"));
            spec["joins"][0]["as"] = json!("buyers");
            assert!(from_files.lines().count() > 3, "{format}: {spec}");
            assert!(from_files == app.result(&app.run(&spec)).text(), "{format}: {spec}");
        }
    }
}

#[test]
fn a_misspelled_column_is_still_suggested() {
    let app = App::start(&[]);
    let spec = json!({"from": "orders", "select": ["secnod"]});
    let refused = in_one_call(&app, &spec, &[("orders", orders().into_bytes())]);
    assert_eq!(refused.code(), "unknown_column");
    assert!(refused.text().contains("second"), "{}", refused.text());
}
