//! Joins in every order give what they give as written, and a poor order is changed.

use serde_json::{Value, json};

use crate::filter_pushdown::{Servers, table};

/// A sale has a customer and an item, and a customer a town. Keys repeat on both sides, some are null, and no table is
/// in the order of its keys. `size` has one value in two spellings.
fn shop(flags: &[&str]) -> Servers {
    let sale = |n: usize| {
        let customer = if n % 50 == 49 {
            String::new()
        } else {
            (n * 7 % 3_100).to_string()
        };
        format!(
            "{n},{customer},i{},{},{}",
            n * 13 % 400,
            ["\u{e9}", "e\u{301}", "m"][n % 3],
            n % 11
        )
    };
    let tables = [
        ("sales", table("sale,s_customer,s_item,size,stock", 30_000, sale)),
        (
            "customers",
            table("c_id,c_town,c_name", 3_300, |n| {
                format!("{},{},name {n}", n * 11 % 3_000, n % 97)
            }),
        ),
        (
            "items",
            table("i_code,i_kind", 420, |n| format!("i{},kind {}", n * 3 % 400, n % 23)),
        ),
        (
            "towns",
            table("t_id,t_name", 100, |n| format!("{},town {}", 99 - n, n % 30)),
        ),
    ];
    Servers::start(flags, &tables)
}

const TABLES: [&str; 4] = ["sales", "customers", "items", "towns"];
/// Each of two columns, after the position of its table.
const EDGES: [[(usize, &str); 2]; 3] = [
    [(0, "s_customer"), (1, "c_id")],
    [(0, "s_item"), (2, "i_code")],
    [(1, "c_town"), (3, "t_id")],
];
const FILTER: &str = "t_name = 'town 7' AND i_kind LIKE '%1%'";

/// A table that has no key with those before it is a cross join.
fn job(order: [usize; 4], filter: &str) -> Value {
    let join = |position: usize| {
        let key = |&[one, other]: &[(usize, &str); 2]| {
            let (left, right) = if one.0 == order[position] {
                (other, one)
            } else {
                (one, other)
            };
            let is_own = right.0 == order[position] && order[..position].contains(&left.0);
            is_own.then(|| json!({"left": left.1, "right": right.1}))
        };
        let (dataset, on) = (TABLES[order[position]], Vec::from_iter(EDGES.iter().filter_map(key)));
        if on.is_empty() {
            json!({"dataset": dataset, "type": "cross"})
        } else {
            json!({"dataset": dataset, "on": on})
        }
    };
    json!({"from": TABLES[order[0]], "joins": Vec::from_iter((1..4).map(join)), "where": filter})
}

fn with(mut spec: Value, more: &Value) -> Value {
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    spec
}

/// All in which each table has a key with an earlier one, and one with a small cross product.
fn orders() -> Vec<[usize; 4]> {
    let all = (0..256).map(|n: usize| [n % 4, n / 4 % 4, n / 16 % 4, n / 64]);
    let is_order = |order: &[usize; 4]| (0..4).all(|table| order.contains(&table));
    let has_keys = |order: &[usize; 4]| !job(*order, "").to_string().contains("cross");
    all.filter(is_order).filter(has_keys).chain([[3, 2, 1, 0]]).collect()
}

/// What depends on the order of the joined rows, each in a way of its own.
fn endings() -> [Value; 7] {
    let aggregate = |sql: &str| json!({"expr": sql, "as": "x"});
    [
        json!({}),
        json!({"group_by": ["size"], "select": ["size", aggregate("string_agg(c_name, ',')")]}),
        json!({"order_by": ["stock"], "limit": 25}),
        json!({"select": ["size", "stock"], "distinct": true}),
        json!({"group_by": [], "select": [aggregate("sum(stock) + count(*)")]}),
        json!({"select": ["sale", "customers._row"], "limit": 25}),
        json!({"select": [aggregate("CAST(c_name AS integer)")]}),
    ]
}

#[test]
fn every_order_gives_the_bytes_that_it_gives_as_written() {
    let servers = shop(&[]);
    let mut changed = 0;
    for (n, order) in orders().into_iter().enumerate() {
        let spec = job(order, FILTER);
        changed += usize::from(servers.outline(&spec).contains("restore_order"));
        let endings = endings();
        servers.assert_same(&with(spec.clone(), &endings[0]));
        servers.assert_same(&with(spec, &endings[1 + n % 6]));
    }
    assert!(changed >= 5, "{changed}");
}

#[test]
fn the_order_does_not_show_in_any_ending_nor_while_the_joins_spill() {
    for flags in [&[][..], &["--memory-limit", "1MiB"]] {
        let servers = shop(flags);
        for ending in endings() {
            servers.assert_same(&with(job([3, 1, 0, 2], FILTER), &ending));
        }
        servers.assert_same(&with(job([0, 2, 1, 3], FILTER), &json!({"report": true})));
    }
}

#[test]
fn a_poor_order_is_changed_and_sorted_only_where_that_shows() {
    let servers = shop(&[]);
    let filter = "t_name = 'town 7'";
    assert_eq!(
        servers.outline(&job([0, 1, 3, 2], filter)),
        "sales customers towns filter join join items join"
    );
    let poor = job([3, 1, 0, 2], filter);
    let count = json!({"group_by": [], "select": [{"expr": "count(*)", "as": "n"}]});
    for (more, is_sorted) in [(json!({}), true), (json!({"keep_order": false}), false), (count, false)] {
        let steps = servers.outline(&with(poor.clone(), &more));
        assert!(steps.starts_with("sales"), "{steps}");
        assert_eq!(steps.contains("restore_order"), is_sorted, "{steps}");
    }
    let mut forced = poor.clone();
    forced["joins"][1]["strategy"] = json!("broadcast");
    for spec in [forced, with(poor, &json!({"limit": 5}))] {
        assert!(servers.outline(&spec).starts_with("towns"), "{spec}");
    }
}

#[test]
fn groups_are_sorted_in_place_of_their_rows() {
    for flags in [&[][..], &["--memory-limit", "1MiB"]] {
        let servers = shop(flags);
        for key in ["t_name", "size", "sale"] {
            let select = json!([key, {"expr": "sum(stock)", "as": "total"}, {"expr": "count(*)", "as": "n"}]);
            let ending = json!({"group_by": [key], "select": select});
            servers.assert_same(&with(job([3, 1, 0, 2], FILTER), &ending));
            let steps = servers.outline(&with(job([3, 1, 0, 2], "t_name = 'town 7'"), &ending));
            assert!(steps.ends_with("group restore_order"), "{steps}");
            // Many groups tie, and the limit takes those that come first.
            let best = with(ending, &json!({"order_by": ["n"], "limit": 9}));
            let spec = with(job([3, 1, 0, 2], "t_name = 'town 7'"), &best);
            servers.assert_same(&spec);
            let steps = servers.outline(&spec);
            assert!(steps.ends_with("group sort limit"), "{steps}");
        }
    }
}

#[test]
fn groups_are_sorted_in_place_of_rows_whose_numbers_take_two_words() {
    let servers = shop(&[]);
    let sales =
        |alias: &str, left: &str| json!({"dataset": "sales", "as": alias, "on": [{"left": left, "right": "sale"}]});
    // Their order is restored by five or more row numbers of 15 bits each.
    let spec = json!({"from": {"dataset": "sales", "as": "a"}, "joins": [
            sales("b", "a.s_customer"), sales("c", "a.sale"), sales("d", "a.sale"), sales("e", "a.sale"),
            sales("f", "a.sale"),
            {"dataset": "customers", "on": [{"left": "e.s_customer", "right": "c_id"}]},
            {"dataset": "towns", "on": [{"left": "c_town", "right": "t_id"}]}],
        "where": "t_name = 'town 7'",
        "group_by": ["c_name"], "select": ["c_name", {"expr": "sum(b.stock + c.stock + d.stock)", "as": "total"}]});
    assert_eq!(servers.assert_same(&spec)["status"], "succeeded");
    let steps = servers.outline(&spec);
    assert!(steps.ends_with("group restore_order"), "{steps}");
}

#[test]
fn an_equality_of_two_inputs_is_a_key_wherever_it_is_written() {
    let servers = shop(&[]);
    let cross = json!({"from": "towns", "joins": [{"dataset": "customers", "type": "cross"}],
        "where": "c_town = t_id AND t_name <> c_name"});
    let by_condition = json!({"from": "sales", "joins": [
        {"dataset": "customers", "condition": "s_customer = c_id AND stock < c_town"},
        {"dataset": "towns", "on": [{"left": "c_town", "right": "t_id"}]}], "where": "t_name = 'town 7'"});
    let two_of_one_input = json!({"from": "customers", "where": "c_town = 0", "joins": [
        {"dataset": "sales", "on": [{"left": "c_id", "right": "s_customer"}, {"left": "c_id", "right": "sale"}]}]});
    for spec in [cross, by_condition, two_of_one_input] {
        assert_ne!(servers.assert_same(&spec)["result"]["rows"], 0, "{spec}");
    }
    // As written, this would try 900 million pairs.
    let pairs = json!({"from": "sales", "joins": [{"dataset": "sales", "as": "b", "type": "cross"}],
        "where": "sales.sale = b.sale"});
    assert_eq!(servers.outline(&pairs), "sales b join");
    assert_eq!(servers.optimizing.run(&pairs)["result"]["rows"], 30_000);
}

#[test]
fn a_query_and_the_joins_before_a_run_are_moved_as_a_whole() {
    let servers = shop(&[]);
    let sales = json!({"dataset": "sales", "on": [{"left": "c_id", "right": "s_customer"}]});
    let sorted = json!({"from": "customers", "where": "c_town = 7", "order_by": [{"column": "c_name", "desc": true}]});
    let semi = json!({"dataset": "towns", "type": "semi", "on": [{"left": "c_town", "right": "t_id"}], "rule": "r"});
    for spec in [
        json!({"from": {"query": sorted}, "joins": [sales]}),
        json!({"from": "customers", "joins": [semi, sales], "where": "c_town = 7"}),
    ] {
        assert!(servers.outline(&spec).starts_with("sales"), "{spec}");
        servers.assert_same(&spec);
    }
}

#[test]
fn only_a_written_join_without_a_match_warns() {
    let servers = shop(&[]);
    let nothing_passes = job([3, 1, 0, 2], "t_name = 'nowhere'");
    let mut fruitless = job([3, 1, 0, 2], FILTER);
    fruitless["joins"][2]["on"][0]["left"] = json!("c_name");
    let unread = with(fruitless.clone(), &json!({"limit": 0}));
    for (spec, warnings) in [(nothing_passes, 0), (fruitless, 1), (unread, 0)] {
        assert_eq!(
            servers.assert_same(&spec)["warnings"].as_array().unwrap().len(),
            warnings,
            "{spec}"
        );
    }
}

#[test]
fn more_inputs_than_are_searched_in_full_are_ordered_too() {
    let servers = shop(&[]);
    let town =
        |n: usize| json!({"dataset": "towns", "as": format!("t{n}"), "on": [{"left": "stock", "right": "t_id"}]});
    let spec = json!({"from": "sales", "joins": Vec::from_iter((0..14).map(town)), "where": "t13.t_name = 'town 2'",
        "select": ["sale", "t0.t_name"]});
    assert!(!servers.outline(&spec).ends_with("join t13 filter join"));
    assert_ne!(servers.assert_same(&spec)["result"]["rows"], 0);
}
