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

pub fn in_one_call(client: &Client, spec: &Value, files: &[(&str, Vec<u8>)]) -> crate::app::Answer {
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
        json!({"joins": joined("inner"), "select": ["first"], "order_by": ["city"], "limit": 500}),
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
fn a_row_stays_whose_used_cells_are_empty_and_a_blank_one_goes() {
    let app = App::start(&[]);
    let spec = json!({"from": "t", "select": ["n", "day"]});
    for blank in ["", "\"\";\"\";\"\"\n"] {
        let file = format!("n;note;day\n1;\"a\";2026-01-31\n;\"b\";\n{blank}3;\"c\";2026-02-01\n");
        let rows = in_one_call(&app, &spec, &[("t", file.into_bytes())]).ok().text();
        assert_eq!(rows, "n,day\n1,2026-01-31\n,\n3,2026-02-01\n");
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

/// Joins two files, of which `orders` has a column `due` whose dates are in doubt. That warns only if it is read.
/// Returns the result, and whether it was.
fn result_and_is_due_read(client: &Client, mut spec: Value) -> (String, bool) {
    let orders = "id,Qty,Unit Price,due\n1,2,5,03/04/2024\n2,3,7,01/05/2024\n";
    let buyers = "id,city\n1,Graz\n2,due\n";
    spec["from"] = json!("orders");
    spec["joins"] = json!([{"dataset": "buyers", "on": "id"}]);
    let answer = in_one_call(client, &spec, &[("orders", orders.into()), ("buyers", buyers.into())]).ok();
    (answer.text(), answer.headers.contains_key("joind-warnings"))
}

#[test]
fn a_column_that_only_an_expression_names_is_read_and_no_other() {
    let app = App::start(&[]);
    for (spec, result) in [
        (
            json!({"select": [{"expr": "Qty * \"Unit Price\"", "as": "x"}]}),
            "x\n10\n21\n",
        ),
        (json!({"select": ["id"], "where": "orders.Qty > 2"}), "id\n2\n"),
    ] {
        assert_eq!(result_and_is_due_read(&app, spec), (result.to_owned(), false));
    }
}

#[test]
fn a_star_reads_all_columns_of_the_inputs_that_it_stands_for() {
    let app = App::start(&[]);
    for (star, first_lines, is_read) in [
        ("*", "id,Qty,Unit Price,due,city\n1,2,5,03/04/2024,Graz\n", true),
        ("orders.*", "id,Qty,Unit Price,due\n1,2,5,03/04/2024\n", true),
        ("buyers.*", "id,city\n1,Graz\n", false),
    ] {
        let (result, was_read) = result_and_is_due_read(&app, json!({"select": [star]}));
        assert!(result.starts_with(first_lines), "{star}: {result}");
        assert_eq!(was_read, is_read, "{star}");
    }
}

#[test]
fn a_column_is_read_under_another_letter_case() {
    let spec = json!({"select": ["QTY", {"expr": "orders.\"unit price\" + 1", "as": "x"}]});
    let found = result_and_is_due_read(&App::start(&[]), spec);
    assert_eq!(found, ("Qty,x\n2,6\n3,8\n".to_owned(), false));
}

#[test]
fn a_name_inside_a_string_literal_reads_no_column() {
    let spec = json!({"select": ["id"], "where": "city = 'due'"});
    let found = result_and_is_due_read(&App::start(&[]), spec);
    assert_eq!(found, ("id\n2\n".to_owned(), false));
}
