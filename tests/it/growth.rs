//! A job's cost grows no faster than the job needs.

use serde_json::json;

use crate::app::{App, numbered};

#[test]
fn steps_that_never_run_together_do_not_split_the_memory() {
    let app = App::start(&["--memory-limit", "4MiB"]);
    app.upload("a", numbered("a", 0..10));
    app.upload("b", numbered("b", 0..200_000));
    // The reason for partitioning names the join's share.
    let planned_join = |sorts: usize| {
        let sorted = (0..sorts).fold(
            json!("a"),
            |from, _| json!({"query": {"from": from, "order_by": ["a"]}}),
        );
        let join = json!({"dataset": "b", "on": "id", "type": "full", "multiple": "first"});
        let spec = json!({"from": sorted, "joins": [join]});
        app.call("POST", "/v1/plans", spec.to_string()).ok().json()["joins"].clone()
    };
    assert_eq!(planned_join(2)[0]["strategy"], "partitioned");
    assert_eq!(planned_join(2), planned_join(4));
}
