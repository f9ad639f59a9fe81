//! Seeded random windows against plain loops over their definitions, and windows larger than memory.

use std::cmp::Ordering;

use fastrand::Rng;
use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::app::{App, job_path, numbered, until, with_and_without_optimizer};
use crate::naive_tables::cell;
use crate::random_joins::{assert_lines, scale};

struct Row {
    number: usize,
    key: Option<i64>,
    order: Option<i64>,
    value: Option<i64>,
}

/// A partition in its window's order.
struct Partition<'a> {
    rows: Vec<&'a Row>,
    /// The number of each row's group of peers.
    groups: Vec<i64>,
}

struct Window {
    is_partitioned: bool,
    /// Whether it is descending, and whether nulls come first.
    order: Option<(bool, bool)>,
    units: &'static str,
    /// Nothing where it is unbounded.
    start: Option<i64>,
    end: Option<i64>,
}

impl Window {
    fn random(rng: &mut Rng, size: usize) -> Self {
        let order = (rng.u8(..5) > 0).then(|| (rng.bool(), rng.bool()));
        let units = ["ROWS", "RANGE", "GROUPS"][if order.is_some() { rng.usize(..3) } else { 0 }];
        let reach = [1, 4, size as i64 / 2][rng.usize(..3)];
        let mut offsets = [rng.i64(-reach..=reach), rng.i64(-reach..=reach)];
        offsets.sort_unstable();
        Self {
            is_partitioned: rng.u8(..3) > 0,
            order,
            units,
            start: (rng.u8(..3) > 0).then_some(offsets[0]),
            end: (rng.u8(..4) > 0).then_some(offsets[1]),
        }
    }

    fn sql(&self) -> String {
        let bound = |offset: Option<i64>, side: &str| match offset {
            None => format!("UNBOUNDED {side}"),
            Some(0) => "CURRENT ROW".to_owned(),
            Some(offset @ ..0) => format!("{} PRECEDING", -offset),
            Some(offset) => format!("{offset} FOLLOWING"),
        };
        let order = match self.order {
            None => "",
            Some((false, false)) => "ORDER BY o",
            Some((false, true)) => "ORDER BY o NULLS FIRST",
            Some((true, true)) => "ORDER BY o DESC",
            Some((true, false)) => "ORDER BY o DESC NULLS LAST",
        };
        let partition = if self.is_partitioned { "PARTITION BY k" } else { "" };
        let (start, end) = (bound(self.start, "PRECEDING"), bound(self.end, "FOLLOWING"));
        format!("OVER ({partition} {order} {} BETWEEN {start} AND {end})", self.units)
    }

    /// A number that rises with the order. Null is further from every value than any offset reaches.
    fn place(&self, row: &Row) -> i64 {
        match (self.order, row.order) {
            (None, _) => 0,
            (Some((_, true)), None) => -1_000_000_000,
            (Some((_, false)), None) => 1_000_000_000,
            (Some((true, _)), Some(value)) => -value,
            (Some((false, _)), Some(value)) => value,
        }
    }

    fn partitions<'a>(&self, rows: &'a [Row]) -> Vec<Partition<'a>> {
        let mut by_key = IndexMap::<Option<i64>, Vec<&Row>>::new();
        for row in rows {
            by_key
                .entry(row.key.filter(|_| self.is_partitioned))
                .or_default()
                .push(row);
        }
        let mut partitions = Vec::new();
        for mut rows in by_key.into_values() {
            rows.sort_by_key(|row| self.place(row));
            let peers = rows.chunk_by(|row, next| self.place(row) == self.place(next));
            let groups = peers
                .zip(0_i64..)
                .flat_map(|(peers, group)| vec![group; peers.len()])
                .collect();
            partitions.push(Partition { rows, groups });
        }
        partitions
    }

    /// The values in the frame of the row at `own`.
    fn frame(&self, partition: &Partition, own: usize) -> Vec<Option<i64>> {
        let is_within = |other: &usize| {
            let (row, other_row) = (partition.rows[own], partition.rows[*other]);
            let distance = match self.units {
                "ROWS" => *other as i64 - own as i64,
                "GROUPS" => partition.groups[*other] - partition.groups[own],
                _ => self.place(other_row) - self.place(row),
            };
            if self.units == "RANGE" && row.order.is_none() && other_row.order.is_none() {
                return true;
            }
            self.start.is_none_or(|start| start <= distance) && self.end.is_none_or(|end| distance <= end)
        };
        let within = (0..partition.rows.len()).filter(is_within);
        within.map(|other| partition.rows[other].value).collect()
    }
}

fn rank(partition: &Partition, own: usize) -> usize {
    partition.groups.partition_point(|group| *group < partition.groups[own]) + 1
}

fn thousandths(part: usize, whole: usize) -> String {
    ((part as f64 / whole.max(1) as f64 * 1000.0).round_ties_even() as i64).to_string()
}

fn sum(values: impl Iterator<Item = i64>) -> String {
    cell(values.reduce(|sum, more| sum + more))
}

fn present(frame: &[Option<i64>]) -> impl DoubleEndedIterator<Item = i64> {
    frame.iter().flatten().copied()
}

/// A call, in which `@` stands for its window, and its value for a row of a partition with its frame.
type Function = (&'static str, fn(&Partition, usize, &[Option<i64>]) -> String);

/// A filter on the first three keeps only the best rows.
const FUNCTIONS: [Function; 19] = [
    ("row_number() @", |_, own, _| (own + 1).to_string()),
    ("rank() @", |partition, own, _| rank(partition, own).to_string()),
    ("dense_rank() @", |partition, own, _| {
        (partition.groups[own] + 1).to_string()
    }),
    ("(percent_rank() @ * 1000)::bigint", |partition, own, _| {
        thousandths(rank(partition, own) - 1, partition.rows.len() - 1)
    }),
    ("(cume_dist() @ * 1000)::bigint", |partition, own, _| {
        let groups = &partition.groups;
        thousandths(groups.partition_point(|group| *group <= groups[own]), groups.len())
    }),
    ("ntile(7) @", |partition, own, _| {
        let mut buckets = Vec::from_iter((0..partition.rows.len()).map(|row| row % 7 + 1));
        buckets.sort_unstable();
        buckets[own].to_string()
    }),
    ("lag(v) @", |partition, own, _| {
        cell(own.checked_sub(1).and_then(|earlier| partition.rows[earlier].value))
    }),
    ("lead(v, 3, -n) @", |partition, own, _| {
        let default = -(partition.rows[own].number as i64);
        cell(partition.rows.get(own + 3).map_or(Some(default), |later| later.value))
    }),
    ("lag(v, 2) IGNORE NULLS @", |partition, own, _| {
        cell(partition.rows[..own].iter().rev().filter_map(|row| row.value).nth(1))
    }),
    ("first_value(v) @", |_, _, frame| cell(frame.first().copied().flatten())),
    ("last_value(v) IGNORE NULLS @", |_, _, frame| {
        cell(present(frame).next_back())
    }),
    ("nth_value(v, 3) @", |_, _, frame| cell(frame.get(2).copied().flatten())),
    ("count(*) @", |_, _, frame| frame.len().to_string()),
    ("sum(v) @", |_, _, frame| sum(present(frame))),
    ("sum(v) FILTER (WHERE v > 0) @", |_, _, frame| {
        sum(present(frame).filter(|value| *value > 0))
    }),
    ("(sum(v::float) @)::bigint", |_, _, frame| sum(present(frame))),
    ("min(v) @", |_, _, frame| cell(present(frame).min())),
    ("max('x' || v) @", |_, _, frame| {
        cell(present(frame).map(|value| format!("x{value}")).max())
    }),
    ("string_agg(v::text, '+') FILTER (WHERE v > 95) @", |_, _, frame| {
        Vec::from_iter(
            present(frame)
                .filter(|value| *value > 95)
                .map(|value| value.to_string()),
        )
        .join("+")
    }),
];

/// A table, a job on it, and the lines of its result.
fn trial(seed: u64, size: usize) -> (String, Value, Vec<String>) {
    let rng = &mut Rng::with_seed(seed);
    let keys = [1, 3, size as i64][rng.usize(..3)];
    let orders = [2, 9, 2 * size as i64][rng.usize(..3)];
    let count = rng.usize(if size > 100 { size / 2..=size } else { 0..=size });
    let mut nullable = |values: std::ops::Range<i64>| (rng.u8(..8) > 0).then(|| rng.i64(values));
    let rows = Vec::from_iter((0..count).map(|number| Row {
        number,
        key: nullable(0..keys),
        order: nullable(0..orders),
        value: nullable(-99..100),
    }));
    let line = |row: &Row| {
        format!(
            "{},{},{},{}\n",
            row.number,
            cell(row.key),
            cell(row.order),
            cell(row.value)
        )
    };
    let table = rows
        .iter()
        .fold("n,k,o,v\n".to_owned(), |table, row| table + &line(row));

    let is_limited = rng.u8(..4) == 0;
    let mut select = vec![json!("n")];
    let mut cells = Vec::from_iter(rows.iter().map(|row| vec![row.number.to_string()]));
    for _ in 0..if is_limited { 1 } else { rng.usize(1..3) } {
        let window = Window::random(rng, size);
        let choices = if is_limited { 3 } else { FUNCTIONS.len() };
        let functions = Vec::from_iter((0..4).map(|_| FUNCTIONS[rng.usize(..choices)]));
        for (sql, _) in &functions {
            let name = format!("c{}", select.len());
            select.push(json!({"expr": sql.replace('@', &window.sql()), "as": name}));
        }
        for partition in window.partitions(&rows) {
            for (own, row) in partition.rows.iter().enumerate() {
                let frame = window.frame(&partition, own);
                cells[row.number].extend(functions.iter().map(|(_, value)| value(&partition, own, &frame)));
            }
        }
    }
    let mut spec = json!({"from": "t", "select": select});
    if is_limited {
        let (operator, kept) = [("<", Ordering::Less), ("=", Ordering::Equal)][rng.usize(..2)];
        let bound = rng.usize(1..6);
        cells.retain(|row| row[1].parse::<usize>().unwrap().cmp(&bound) == kept);
        let condition = format!("c1 {operator} {bound}");
        if rng.bool() {
            spec = json!({"from": {"query": spec}, "where": condition});
        } else {
            spec["having"] = json!(condition);
        }
    }
    spec["output"] = json!({"header": false});
    (table, spec, cells.iter().map(|row| row.join(",")).collect())
}

/// The servers take the trials in turn. Returns how many of the jobs spilled.
pub fn run_trials(apps: &[App], count: u64, size: usize, engine: &str) -> usize {
    let mut spilled = 0;
    for (seed, client) in (0..count * scale()).zip(apps.iter().cycle()) {
        let (table, mut spec, lines) = trial(seed, size);
        let types = "type.n=integer&type.k=integer&type.o=integer&type.v=integer";
        client.upload(&format!("t?header=true&summary_rows=keep&{types}"), table);
        let keeps_order = !seed.is_multiple_of(3);
        spec["keep_order"] = json!(keeps_order);
        spec["engine"] = json!(engine);
        let job = client.run(&spec);
        assert_eq!(job["status"], "succeeded", "seed {seed}: {job}");
        assert_lines(
            &client.result(&job).text(),
            &lines,
            keeps_order,
            &format!("seed {seed}: {spec}"),
        );
        spilled += usize::from(job["spilled_bytes"] != 0);
    }
    spilled
}

#[test]
fn small_windows_give_the_rows_of_plain_loops() {
    run_trials(&with_and_without_optimizer(&[]), 300, 14, "embedded");
}

#[test]
fn frames_over_several_blocks_give_them_while_they_spill() {
    let apps = with_and_without_optimizer(&["--memory-limit", "512KiB"]);
    assert!(run_trials(&apps, 24, 3_000, "embedded") > 4);
}

#[test]
fn one_partition_may_be_larger_than_memory() {
    const ROWS: usize = 300_000;
    let app = App::start(&["--memory-limit", "8MiB"]);
    app.upload("t", numbered("name", (0..ROWS).rev()));
    let checks = [
        "rank() OVER (ORDER BY id) = id + 1",
        "sum(id) OVER (ORDER BY id) = id * (id + 1) / 2",
        "count(*) OVER () = 300000",
        "min(id) OVER (ORDER BY id ROWS 100000 PRECEDING) = greatest(id - 100000, 0)",
        "count(*) OVER (ORDER BY id RANGE BETWEEN CURRENT ROW AND 70000 FOLLOWING) = least(300000 - id, 70001)",
        "lead(id, 200000, 0) OVER (ORDER BY id) = CASE WHEN id < 100000 THEN id + 200000 ELSE 0 END",
        "row_number() OVER () = 300000 - id",
    ];
    let query = json!({"from": "t", "select": ["name", {"expr": checks.join(" AND "), "as": "holds"}]});
    let job = app.run(&json!({"from": {"query": query}, "where": "holds"}));
    assert_eq!(job["result"]["rows"], ROWS, "{job}");
    assert_ne!(job["spilled_bytes"], 0);
}

#[test]
fn a_filter_on_a_rank_spares_the_other_rows_their_sort() {
    let apps = with_and_without_optimizer(&["--memory-limit", "16MiB"]);
    let select =
        json!(["id", "name", {"expr": "rank() OVER (PARTITION BY id % 9 ORDER BY id * 7919 % 10007)", "as": "r"}]);
    let spec = json!({"from": {"query": {"from": "t", "select": select}}, "where": "r <= 3"});
    let [limited, whole] = apps.each_ref().map(|app| {
        app.upload("t", numbered("name", 0..300_000));
        let job = app.run(&spec);
        (app.result(&job).text(), job["spilled_bytes"] != 0)
    });
    assert_eq!((limited.0, limited.1, whole.1), (whole.0, false, true));
}

#[test]
fn a_plan_has_a_step_for_each_partition_and_order() {
    let app = App::start(&[]);
    app.upload("t", numbered("name", 0..9));
    let sql = "lag(id) OVER (ORDER BY id) + sum(id) OVER (ORDER BY id ROWS 1 PRECEDING) + row_number() OVER ()";
    let spec = json!({"from": "t", "select": [{"expr": sql, "as": "x"}]});
    let plan = app.call("POST", "/v1/plans", spec.to_string()).ok().json();
    let steps = Vec::from_iter(plan["steps"].as_array().unwrap().iter().map(|step| &step["operator"]));
    assert_eq!(steps, ["scan", "window", "window"]);
}

#[test]
fn a_cancel_ends_a_window_whose_frames_take_long() {
    let app = App::start(&["--workers", "1"]);
    app.upload("t", numbered("name", 0..200_000));
    let select = json!([{"expr": "length(string_agg(name, '') OVER (ORDER BY id))", "as": "x"}]);
    let job = app.submit(&json!({"from": "t", "select": select}));
    until(|| {
        app.get(&job_path(&job, "")).json()["progress"]
            .as_f64()
            .is_some_and(|share| share > 0.3)
    });
    assert_eq!(
        app.call("POST", &job_path(&job, "/cancel"), "").json()["status"],
        "cancelled"
    );
    assert_eq!(app.run(&json!({"from": "t", "limit": 1}))["status"], "succeeded");
}
