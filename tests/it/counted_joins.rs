//! Groups that only count the pairs of a join.

use serde_json::json;

use crate::app::App;

fn edges(count: usize, nodes: usize) -> String {
    let edge = |n: usize| match n % 11 {
        0 => format!("{},\n", n % nodes),
        _ => format!("{},{}\n", n * 7 % nodes, n * n % (nodes + 3)),
    };
    (0..count).fold("src,dst\n".to_owned(), |table, n| table + &edge(n))
}

#[test]
fn pairs_that_are_only_counted_are_never_formed() {
    let app = App::start(&[]);
    app.upload("t", "k,v\n".to_owned() + &"1,2\n".repeat(200_000));
    let join = json!({"dataset": "t", "as": "u", "on": "k"});
    let select = json!(["v", {"expr": "count(*)", "as": "n"}]);
    let job = app.run(&json!({"from": "t", "joins": [join], "group_by": ["v"], "select": select}));
    assert_eq!(app.result(&job).text(), "v,n\n2,40000000000\n");
}

#[test]
fn counts_are_those_of_the_pairs_under_every_strategy() {
    for memory in ["512KiB", "1GiB"] {
        let app = App::start(&["--memory-limit", memory]);
        app.upload("few?summary_rows=keep", edges(30, 400));
        app.upload("many?summary_rows=keep", edges(6_000, 400));
        for (from, strategy) in [
            ("many", "auto"),
            ("few", "auto"),
            ("many", "partitioned"),
            ("many", "sort_merge"),
        ] {
            // A count of a right column needs the pairs.
            let [counted, formed] = ["count(*)", "count(b.src)"].map(|count| {
                let join = json!({"dataset": "many", "as": "b", "on": [{"left": "dst", "right": "src"}], "strategy": strategy});
                let aggregates = [count, "max(a.dst)", "count(DISTINCT a.dst)"].into_iter().enumerate();
                let select = aggregates.map(|(n, sql)| json!({"expr": sql, "as": format!("c{n}")}));
                let select = Vec::from_iter(select.chain([json!("a.src")]));
                let from = json!({"dataset": from, "as": "a"});
                let job = app.run(&json!({"from": from, "joins": [join], "group_by": ["a.src"], "select": select}));
                app.result(&job).text()
            });
            assert_eq!(counted, formed, "{from} by {strategy} in {memory}");
        }
    }
}
