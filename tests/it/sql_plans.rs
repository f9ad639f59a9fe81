//! What each rule of the optimizer makes of SQL. Each statement also runs with `--no-optimizer`, and gives the same.

use serde_json::{Value, json};

use crate::filter_pushdown::{Servers, outline, table};

/// Each customer has about 13 sales, and each town 31 customers. Some sales have no customer.
fn shop() -> Servers {
    let sale = |n: usize| format!("{n},{},{},{}", n * 7 % 3_100, n % 100, n % 11);
    let customer = |n: usize| format!("{n},{},name {n}", n % 97);
    let tables = [
        ("sales", table("sale,s_customer,s_town,amount", 40_000, sale)),
        ("customers", table("c_id,c_town,c_name", 3_000, customer)),
        ("towns", table("t_id,t_name", 100, |n| format!("{n},town {n}"))),
    ];
    Servers::start(&[], &tables)
}

/// The job of the server that optimizes. It has rows.
#[track_caller]
fn run(servers: &Servers, sql: &str) -> Value {
    let job = servers.assert_same(&json!({"sql": sql}));
    assert!(job["result"]["rows"].as_u64() > Some(0), "{sql}: {job}");
    job
}

/// The rows that the scan of an input has handed on.
#[track_caller]
fn scanned(servers: &Servers, sql: &str, input: &str) -> u64 {
    let job = run(servers, sql);
    let mut steps = job["steps"].as_array().unwrap().iter();
    let scan = steps.find(|step| step["operator"] == "scan" && step["input"] == input);
    scan.unwrap()["rows"].as_u64().unwrap()
}

#[track_caller]
fn assert_outlines(servers: &Servers, start: &str, cases: &[(&str, &str)]) {
    for (end, steps) in cases {
        let sql = format!("{start} {end}");
        assert_eq!(outline(&run(servers, &sql)), *steps, "{sql}");
    }
}

#[test]
fn a_conjunct_passes_those_of_its_statement_that_may_fail() {
    let sql = "SELECT sale FROM sales JOIN customers ON s_customer = c_id
        WHERE amount > 0 AND 100 / amount > 9 AND 200 / amount > 20 AND sale < 1000";
    assert!(scanned(&shop(), sql, "sales") < 1_000);
}

#[test]
fn a_filter_enters_queries_sorts_groups_unions_and_windows() {
    let servers = shop();
    let is_entered = |query: &str| {
        let sql = format!("SELECT * FROM ({query}) q WHERE s_customer = 7 AND x >= 0 ORDER BY x");
        scanned(&servers, &sql, "sales") < 20
    };
    for query in [
        "SELECT s_customer, amount * 2 AS x FROM sales ORDER BY amount",
        "SELECT s_customer, sum(amount) AS x FROM sales GROUP BY 1",
        "SELECT s_customer, amount AS x FROM sales UNION ALL SELECT c_town, c_id FROM customers",
        "SELECT s_customer, count(*) OVER (PARTITION BY s_customer) AS x FROM sales",
    ] {
        assert!(is_entered(query), "{query}");
    }
    for query in [
        "SELECT s_customer, amount AS x FROM sales LIMIT 5000",
        "SELECT s_customer, count(*) OVER (PARTITION BY amount) AS x FROM sales",
        "SELECT min(s_customer) AS s_customer, sale AS x FROM sales GROUP BY 2",
    ] {
        assert!(!is_entered(query), "{query}");
    }
}

#[test]
fn an_outer_join_drops_the_unmatched_rows_that_a_filter_rejects() {
    let on = "customers ON s_customer = c_id WHERE";
    let (servers, start) = (shop(), format!("SELECT sale, c_name FROM sales LEFT JOIN {on}"));
    let cases = [
        ("c_town = 7", "sales customers filter join"),
        ("c_town = 7 OR c_name LIKE '%77'", "sales customers filter join"),
        ("c_town = 7 OR c_town IS NULL", "sales customers join filter"),
        ("c_town = 7 OR amount = 3", "sales customers join filter"),
    ];
    assert_outlines(&servers, &start, &cases);
    let start = format!("SELECT sale, c_name FROM sales FULL JOIN {on}");
    assert_outlines(&servers, &start, &[("amount = 3", "sales filter customers join")]);
}

#[test]
fn a_condition_on_one_side_filters_that_side_unless_its_rows_are_kept() {
    let servers = shop();
    let start = "SELECT c_id, count(sale) FROM customers LEFT JOIN sales ON c_id = s_customer AND";
    let cases = [
        (
            "amount <> 3 GROUP BY 1 ORDER BY 1",
            "customers sales filter join group sort",
        ),
        ("c_town < 50 GROUP BY 1 ORDER BY 1", "customers sales join group sort"),
    ];
    assert_outlines(&servers, start, &cases);
    let fruitless = json!({"sql": format!("{start} amount = 99 GROUP BY 1 ORDER BY 1")});
    assert_eq!(servers.assert_same(&fruitless)["warnings"][0]["code"], "no_matches");
}

#[test]
fn an_or_filters_each_input_that_all_its_alternatives_test() {
    let cases = [
        ("amount = 3 AND c_town = 4)", "sales filter customers filter join"),
        ("c_town = 4)", "sales customers filter join"),
    ];
    let start = "SELECT sale FROM sales, customers WHERE s_customer = c_id AND (amount = 1 AND c_town = 2 OR";
    assert_outlines(&shop(), start, &cases);
}

#[test]
fn a_key_in_all_alternatives_of_an_or_filters_the_other_side() {
    let servers = shop();
    let start = "SELECT sale FROM sales, customers WHERE";
    let repeated = format!(
        "{start} s_customer = c_id AND amount < 9 AND c_town = 2 OR s_customer = c_id AND amount > 1 AND c_town = 4"
    );
    assert!(scanned(&servers, &repeated, "sales") < 2_000);
    let once = format!("{start} s_customer = c_id AND (amount < 9 AND c_town = 2 OR amount > 1 AND c_town = 4)");
    let rows = |sql: &str| servers.optimizing.result(&run(&servers, sql)).text();
    assert_eq!(rows(&repeated), rows(&once));
    let start = "SELECT sale FROM sales WHERE amount = 3";
    assert_eq!(rows(&format!("{start} OR amount = 3 AND sale < 9")), rows(start));
}

#[test]
fn a_subquery_tests_its_table_before_the_joins_unless_those_leave_fewer_rows() {
    let cases = [
        (
            "c_town IN (SELECT t_id FROM towns WHERE t_name = 'town 7')",
            "sales customers towns filter join join",
        ),
        (
            "c_town = 7 AND s_town IN (SELECT t_id FROM towns)",
            "sales customers filter join towns join",
        ),
    ];
    let start = "SELECT sale, c_name FROM sales JOIN customers ON s_customer = c_id WHERE";
    assert_outlines(&shop(), start, &cases);
}

#[test]
fn a_comparison_with_one_row_is_made_before_the_joins() {
    let sql = "SELECT sum(amount) FROM sales, customers
        WHERE s_customer = c_id AND c_town > (SELECT max(t_id) - 10 FROM towns)";
    let steps = outline(&run(&shop(), sql));
    assert_eq!(steps, "sales customers towns group join filter join group");
}

#[test]
fn a_small_left_side_is_built_and_filters_the_right_also_with_a_condition() {
    let servers = shop();
    let (few, on) = (
        "a.amount = 3 AND a.sale < 500",
        "b.s_customer = a.s_customer AND b.amount <> a.amount",
    );
    let exists = format!("EXISTS (SELECT 1 FROM sales b WHERE {on} AND b.sale < 3300)");
    for sql in [
        format!("SELECT sale FROM sales a WHERE {few} AND {exists}"),
        format!("SELECT sale FROM sales a WHERE {few} AND NOT {exists}"),
        format!("SELECT a.sale, b.sale FROM sales a LEFT JOIN sales b ON {on} WHERE {few}"),
    ] {
        assert!(scanned(&servers, &sql, "b") < 1_000, "{sql}");
    }
    // Many rows of each side have one key.
    let sql = format!(
        "SELECT sale FROM sales a WHERE {few} AND EXISTS
            (SELECT 1 FROM sales b WHERE b.amount = a.amount AND b.s_town <> a.s_town)"
    );
    run(&servers, &sql);
}

#[test]
fn an_inner_join_builds_the_few_rows_that_are_left_of_its_larger_table() {
    let item = |n: usize| format!("{},{},{}", n / 4, n % 1_000, n % 500);
    let tables = [
        ("orders", table("o_id", 20_000, |n| n.to_string())),
        ("items", table("i_order,kind,shelf", 80_000, item)),
    ];
    let sql = "SELECT count(*) FROM orders JOIN items ON o_id = i_order WHERE kind = 7 AND shelf = 7";
    assert!(scanned(&Servers::start(&[], &tables), sql, "orders") < 1_000);
}

#[test]
fn a_runtime_filter_passes_sorts_and_the_keys_of_groups() {
    let servers = shop();
    for (query, passes) in [
        ("SELECT s_customer AS k, sum(amount) AS x FROM sales GROUP BY 1", true),
        ("SELECT s_customer AS k, sale AS x FROM sales ORDER BY amount", true),
        (
            "SELECT min(s_customer) AS k, sale % 5000 AS x FROM sales GROUP BY 2",
            false,
        ),
        (
            "SELECT s_customer AS k, sum(1 / (sale + 1)) AS x FROM sales GROUP BY 1",
            false,
        ),
        (
            "SELECT s_customer AS k, sale AS x FROM sales ORDER BY amount LIMIT 30000",
            false,
        ),
    ] {
        let keys = "SELECT c_id FROM customers WHERE c_town = 7";
        let sql = format!("SELECT * FROM ({query}) q WHERE k IN ({keys}) ORDER BY 1, 2");
        assert_eq!(scanned(&servers, &sql, "sales") < 1_000, passes, "{query}");
    }
}

#[test]
fn a_correlated_subquery_reads_only_the_rows_that_are_asked_for() {
    let sql = "SELECT sale FROM sales, customers WHERE s_customer = c_id AND c_town = 7
        AND amount > (SELECT avg(b.amount) FROM towns, sales b WHERE b.s_town = t_id AND b.s_customer = c_id)";
    assert!(scanned(&shop(), sql, "b") < 1_000);
}

#[test]
fn shared_rows_are_reordered_for_all_uses_and_take_the_filter_of_none() {
    let servers = shop();
    let with = "WITH j AS (SELECT sale, c_town, amount FROM customers JOIN sales ON c_id = s_customer)";
    for (second, shows_order) in [("sum(sale)", false), ("sale", true)] {
        let first = "SELECT count(*) FROM j WHERE c_town = 7";
        let sql = format!("{with} {first} UNION ALL SELECT {second} FROM j WHERE amount = 3");
        let steps = outline(&run(&servers, &sql));
        assert!(!steps.contains("restore_order"), "{steps}");
        assert_eq!(steps.contains("customers sales join"), shows_order, "{steps}");
    }
}

#[test]
fn of_several_joins_without_rows_only_the_one_that_met_no_match_warns() {
    let sql =
        "SELECT sale FROM sales JOIN towns a ON s_town = a.t_id JOIN customers ON s_customer = c_id AND c_town > 99
        JOIN towns b ON c_town = b.t_id JOIN towns c ON amount = c.t_id";
    let job = shop().assert_same(&json!({"sql": sql}));
    assert_eq!(job["warnings"].as_array().unwrap().len(), 1, "{job}");
    assert_eq!(job["warnings"][0]["code"], "no_matches");
}

#[test]
fn an_outer_join_drops_the_unmatched_rows_that_the_next_join_rejects() {
    let servers = shop();
    let start = "SELECT sale, t_name FROM sales LEFT JOIN customers ON s_customer = c_id";
    let most_joined = |end: &str| {
        let job = run(&servers, &format!("{start} {end}"));
        let joins = job["steps"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|step| step["operator"] == "join");
        joins.map(|step| step["rows"].as_u64().unwrap()).max().unwrap()
    };
    assert!(most_joined("JOIN towns ON c_town = t_id") < 40_000);
    assert_eq!(most_joined("JOIN towns ON s_town = t_id"), 40_000);
    assert_eq!(most_joined("LEFT JOIN towns ON c_town = t_id"), 40_000);
}

#[test]
fn shared_rows_are_filtered_by_a_column_that_every_use_tests() {
    let servers = shop();
    let with = "WITH g AS (SELECT s_town, amount, sum(sale) AS total FROM sales GROUP BY 1, 2)";
    let scanned_for = |second: &str| {
        let first = "SELECT total FROM g WHERE s_town = 7 AND amount > 2";
        let sql = format!("{with} {first} UNION ALL SELECT total FROM g WHERE {second} ORDER BY 1");
        scanned(&servers, &sql, "sales")
    };
    assert_eq!(scanned_for("s_town = 8"), 800);
    assert_eq!(scanned_for("total > 0"), 40_000);
    assert_eq!(scanned_for("s_town = 8 OR amount = 1"), 40_000);
}

#[test]
fn groups_are_estimated_by_the_table_that_their_keys_come_from() {
    let sql = "SELECT c_name, c_town, sum(amount)
        FROM (SELECT * FROM sales JOIN customers ON s_customer = c_id) q GROUP BY 1, 2 ORDER BY 1";
    let job = run(&shop(), sql);
    assert_eq!(
        job["steps"].as_array().unwrap().last().unwrap()["estimated_rows"],
        3_000
    );
}

#[test]
fn a_run_may_have_more_leaves_than_a_job_has_inputs_and_a_job_no_input() {
    let servers = shop();
    let towns = (0..62).map(|n| format!(" JOIN towns t{n} ON amount = t{n}.t_id"));
    let constants = (0..5).map(|n| format!(" JOIN (SELECT 3 AS k) v{n} ON amount = v{n}.k"));
    let joins = String::from_iter(towns.chain(constants));
    run(&servers, &format!("SELECT sum(sale) FROM sales{joins}"));
    run(&servers, "SELECT n FROM (VALUES (1), (2)) v(n) WHERE n IN (SELECT 2)");
}

#[test]
fn a_limit_above_a_cross_join_limits_its_sides() {
    let job = run(
        &shop(),
        "SELECT * FROM (SELECT sale, c_id, t_id FROM sales, customers, towns) q LIMIT 150",
    );
    let joins = (job["steps"].as_array().unwrap().iter()).filter(|step| step["operator"] == "join");
    let estimates = Vec::from_iter(joins.map(|step| step["estimated_rows"].as_u64().unwrap()));
    assert_eq!(estimates, [150 * 150, 150 * 100]);
}

#[test]
fn equal_or_both_null_is_a_key() {
    let sql = "SELECT count(*) FROM sales JOIN customers ON s_customer = c_id OR c_id IS NULL AND s_customer IS NULL";
    let job = shop().assert_same(&json!({"sql": sql, "report": true}));
    assert_eq!(job["warnings"], json!([]), "every pair is tried");
}
