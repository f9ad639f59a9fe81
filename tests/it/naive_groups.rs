//! Random jobs with unions, `unnest`, groups, queries and `distinct_on`, and what plain loops make of them. It shares
//! no code with the engine.

use fastrand::Rng;
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use crate::naive_tables::cell;

#[derive(Clone, Default)]
struct Row {
    part: usize,
    key: Option<u32>,
    cents: Option<i64>,
    /// It is a whole number, so sums of it are exact in 128 bits and not in a float.
    float: Option<i128>,
    tags: Vec<u8>,
    tag: Option<u8>,
}

pub struct Trial {
    pub files: Vec<(String, String)>,
    pub spec: Value,
    pub lines: Vec<String>,
}

fn amount(cents: i64) -> String {
    format!(
        "{}{}.{:02}",
        if cents < 0 { "-" } else { "" },
        cents.abs() / 100,
        cents.abs() % 100
    )
}

fn joined(items: impl Iterator<Item = impl ToString>) -> Option<String> {
    Some(Vec::from_iter(items.map(|item| item.to_string())).join("+")).filter(|text| !text.is_empty())
}

fn cents<'a>(rows: &'a [&Row]) -> impl Iterator<Item = i64> + 'a {
    rows.iter().filter_map(|row| row.cents)
}

fn total(cents: impl Iterator<Item = i64>) -> String {
    cell(cents.reduce(|sum, more| sum + more).map(amount))
}

type Aggregate = (&'static str, fn(&[&Row]) -> String);

const AGGREGATES: [Aggregate; 12] = [
    ("count(v)", |rows| cents(rows).count().to_string()),
    ("sum(v)", |rows| total(cents(rows))),
    ("sum(DISTINCT v)", |rows| {
        total(IndexSet::<i64>::from_iter(cents(rows)).into_iter())
    }),
    ("sum(v) FILTER (WHERE v > $least)", |rows| {
        total(cents(rows).filter(|cents| *cents > 150))
    }),
    ("count(DISTINCT k)", |rows| {
        IndexSet::<u32>::from_iter(rows.iter().filter_map(|row| row.key))
            .len()
            .to_string()
    }),
    ("max(v) - min(v)", |rows| {
        cell(
            cents(rows)
                .max()
                .zip(cents(rows).min())
                .map(|(max, min)| amount(max - min)),
        )
    }),
    ("bool_and(v > 0)", |rows| {
        cell(cents(rows).map(|cents| cents > 0).reduce(|all, one| all && one))
    }),
    ("bool_or(v > 0)", |rows| {
        cell(cents(rows).map(|cents| cents > 0).reduce(|any, one| any || one))
    }),
    ("string_agg(v::text, '+')", |rows| cell(joined(cents(rows).map(amount)))),
    ("string_agg(DISTINCT part, '+') FILTER (WHERE v < 0)", |rows| {
        let parts = rows.iter().filter(|row| row.cents.is_some_and(|cents| cents < 0));
        cell(joined(
            IndexSet::<String>::from_iter(parts.map(|row| format!("part_{}", row.part))).into_iter(),
        ))
    }),
    ("array_to_string(array_agg(k), '+', 'none')", |rows| {
        cell(joined(
            rows.iter()
                .map(|row| row.key.map_or("none".into(), |key| key.to_string())),
        ))
    }),
    ("sum(x)", |rows| {
        let sum = rows.iter().filter_map(|row| row.float).reduce(|sum, more| sum + more);
        cell(sum.map(|sum| format!("{:?}", sum as f64).replace('e', "e+")))
    }),
];

/// One of a union's datasets. The second lacks `tags`, and the third has its columns in another order.
fn part(rng: &mut Rng, part: usize, count: usize, keys: u32) -> (Vec<Row>, String) {
    let mut file = ["k,v,x,tags,n\n", "k,v,x,n\n", "n,tags,x,V,k\n"][part].to_owned();
    let mut rows = Vec::new();
    for number in 0..count {
        let mut present = || rng.u8(..8) > 0;
        let (has_key, has_cents, has_float) = (present(), present(), present());
        let row = Row {
            part,
            key: has_key.then(|| if rng.u8(..4) == 0 { 0 } else { rng.u32(..keys) }),
            cents: has_cents.then(|| rng.i64(-300..300)),
            float: has_float.then(|| rng.i128(1..9) * [-1, 1][rng.usize(..2)] * 10_i128.pow(rng.u32(..20))),
            tags: (0..if part == 1 { 0 } else { rng.usize(..4) })
                .map(|_| rng.u8(..5))
                .collect(),
            tag: None,
        };
        let tags = Vec::from_iter(row.tags.iter().map(|tag| format!("t{tag}"))).join(" | ");
        let (k, v, x) = (
            cell(row.key),
            cell(row.cents.map(amount)),
            cell(row.float.map(|x| format!("{x}.0"))),
        );
        file += &match part {
            0 => format!("{k},{v},{x},{tags},{number}\n"),
            1 => format!("{k},{v},{x},{number}\n"),
            _ => format!("{number},{tags},{x},{v},{k}\n"),
        };
        rows.push(row);
    }
    (rows, file)
}

type Key = (&'static str, fn(&Row) -> Option<String>);

const KEYS: [Key; 4] = [
    ("k", |row| row.key.map(|key| key.to_string())),
    ("k % 3", |row| row.key.map(|key| (key % 3).to_string())),
    ("part", |row| Some(format!("part_{}", row.part))),
    ("tag", |row| row.tag.map(|tag| format!("t{tag}"))),
];

pub fn trial(seed: u64, size: usize) -> Trial {
    let rng = &mut Rng::with_seed(seed);
    let key_count = rng.u32(1..=2 * size as u32);
    let mut rows = Vec::new();
    let mut files = Vec::new();
    for number in 0..3 {
        let count = rng.usize(..=size);
        let (own, file) = part(rng, number, count, key_count);
        rows.extend(own);
        files.push((format!("part_{number}"), file));
    }

    let mut from = json!({"union": ["part_*"], "source_column": "part"});
    let unnests = rng.bool();
    if unnests {
        from["unnest"] = json!({"column": "tags", "split": "|", "as": "tag"});
        let with_tags = |row: &Row| match &row.tags[..] {
            [] => vec![row.clone()],
            tags => tags
                .iter()
                .map(|tag| Row {
                    tag: Some(*tag),
                    ..row.clone()
                })
                .collect(),
        };
        rows = rows.iter().flat_map(with_tags).collect();
    }
    if rng.u8(..3) == 0 {
        let mut query = json!({"from": from, "order_by": [{"column": "v", "desc": true}]});
        rows.sort_by_key(|row| std::cmp::Reverse(row.cents));
        if rng.bool() {
            query["distinct_on"] = json!(["k"]);
            let mut seen = IndexSet::new();
            rows.retain(|row| seen.insert(row.key));
        }
        from = json!({"query": query});
    }

    let keys = Vec::from_iter(KEYS[..3 + usize::from(unnests)].iter().filter(|_| rng.u8(..5) < 2));
    let mut groups = IndexMap::<_, Vec<&Row>>::from_iter(keys.is_empty().then(Default::default));
    for row in &rows {
        groups
            .entry(Vec::from_iter(keys.iter().map(|(_, key)| key(row))))
            .or_default()
            .push(row);
    }
    let aggregates = Vec::from_iter(AGGREGATES.iter().filter(|_| rng.u8(..3) == 0));
    let least_rows = rng.usize(..3);
    let line = |(key, rows): (Vec<Option<String>>, Vec<&Row>)| {
        let cells = key.into_iter().map(cell).chain([rows.len().to_string()]);
        let cells = cells.chain(aggregates.iter().map(|(_, value)| value(&rows)));
        (rows.len() >= least_rows).then(|| Vec::from_iter(cells).join(","))
    };

    let named =
        |prefix: &str, (position, sql): (usize, &str)| json!({"expr": sql, "as": format!("{prefix}{position}")});
    let computed = ["count(*)"]
        .into_iter()
        .chain(aggregates.iter().map(|(sql, _)| *sql))
        .enumerate();
    let mut spec = json!({
        "from": from,
        "group_by": Vec::from_iter(keys.iter().map(|(sql, _)| *sql).enumerate().map(|key| named("key", key))),
        "select": Vec::from_iter([json!("*")].into_iter().chain(computed.map(|one| named("value", one)))),
        "having": "value0 >= $rows",
    });
    if rng.bool() {
        spec = json!({"from": {"query": spec}});
    }
    spec["params"] = json!({"least": 1.5, "rows": least_rows});
    spec["output"] = json!({"header": false});
    Trial {
        files,
        spec,
        lines: groups.into_iter().filter_map(line).collect(),
    }
}
