//! SQL gives on the cluster what it does in the embedded engine.

use serde_json::json;

use super::Cluster;
use super::results::{SMALL_TASKS, assert_same, upload_events};

/// Each has one order of its rows.
const QUERIES: &[&str] = &[
    "SELECT 1 AS one",
    "SELECT n, code FROM events UNION ALL SELECT id, code FROM users UNION ALL SELECT n, note FROM events WHERE n < 9",
    "SELECT n, code FROM events UNION ALL VALUES (1, 'a'), (2, NULL)",
    "SELECT code FROM events UNION SELECT code FROM users ORDER BY 1",
    "SELECT code FROM events EXCEPT ALL SELECT code FROM users ORDER BY 1",
    "SELECT code FROM events INTERSECT SELECT code FROM users ORDER BY 1",
    "SELECT note, n % 3 AS r, sum(amount) FROM events GROUP BY ROLLUP (note, n % 3) ORDER BY 1, 2",
    "SELECT n, id FROM events ORDER BY id DESC, n",
    "SELECT n, id FROM events ORDER BY id NULLS FIRST LIMIT 50 OFFSET 1150",
    "SELECT n FROM events OFFSET 23000",
    "SELECT n, u.id FROM (SELECT n, code FROM events UNION ALL SELECT id, code FROM users) AS e \
     LEFT JOIN users AS u ON e.code = u.code AND n < u.id",
    "WITH w AS (SELECT e.code, count(*) AS c FROM events AS e JOIN users AS u ON n = u.id GROUP BY 1) \
     SELECT * FROM w WHERE c > (SELECT avg(c) FROM w) ORDER BY 1",
    // Both uses have the same rows, whichever the limit picks.
    "WITH w AS (SELECT * FROM (SELECT code FROM events GROUP BY code) AS g LIMIT 100) \
     SELECT count(*) FROM w WHERE code IN (SELECT code FROM w)",
    "SELECT n, (SELECT max(amount) FROM users) AS most FROM events WHERE EXISTS (SELECT 1 FROM users)",
    "SELECT n, code NOT IN (SELECT code FROM users) AS is_new FROM events",
    "SELECT n, (SELECT count(*) FROM users AS u WHERE u.code = e.code) AS c FROM events AS e",
    "SELECT n, best FROM events AS e, \
     LATERAL (SELECT u.id AS best FROM users AS u WHERE u.code = e.code ORDER BY u.id DESC LIMIT 1) AS l",
    "SELECT n, rank() OVER (PARTITION BY code ORDER BY amount), sum(amount) OVER (ORDER BY n) FROM events",
    "SELECT n, code FROM events QUALIFY row_number() OVER (PARTITION BY code ORDER BY amount DESC, n) = 1",
    "SELECT n, upper(unnest(string_to_array(code || ',x', ','))) FROM events WHERE n % 50 = 0",
];

#[test]
fn unions_subqueries_and_windows_give_the_same() {
    let cluster = Cluster::start(SMALL_TASKS);
    upload_events(&cluster);
    for sql in QUERIES {
        assert_same(&cluster, &json!({"sql": sql, "report": true}));
    }
}

#[test]
fn the_executors_join_a_union_and_a_shared_join_is_listed_once() {
    let cluster = Cluster::start(SMALL_TASKS);
    upload_events(&cluster);
    let sql = "WITH w AS (SELECT n FROM (SELECT n FROM events UNION ALL SELECT id FROM users) AS e \
               JOIN users ON n = id) SELECT n FROM w UNION ALL SELECT n FROM w";
    let job = cluster.run_on("cluster", &json!({"sql": sql}));
    let strategies = Vec::from_iter(job["joins"].as_array().unwrap().iter().map(|join| &join["strategy"]));
    assert_eq!(strategies, ["partitioned"], "{job}");
}
