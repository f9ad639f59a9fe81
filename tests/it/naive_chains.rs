//! Random chains of three to five joins, with filters, divisions and groups, and what plain loops make of them: the
//! rows, their order, the report, and whether the job fails. It shares no code with the engine.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::naive_tables::{self, Spelling, cell, pick};

const TABLES: [&str; 5] = ["p", "q", "r", "s", "u"];
const ALIASES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
const MOST_ROWS: usize = 10_000;

/// A job takes the types of its joins from one of these, so that runs of inner joins are common.
const MIXES: [&[&str]; 4] = [
    &["inner"],
    &["inner", "inner", "left", "semi"],
    &["inner", "left", "right", "full"],
    &["inner", "left", "right", "full", "semi", "anti"],
];

#[derive(Clone, Copy, Default)]
struct Row {
    n: Option<i64>,
    k: Option<i64>,
    j: Option<i64>,
    t: Option<i64>,
}

impl Row {
    fn key(self, column: &str) -> Option<i64> {
        match column {
            "n" => self.n,
            "k" => self.k,
            _ => self.j,
        }
    }

    /// `100 / nullif(t % 8, 0)`.
    fn quotient(self) -> Option<i64> {
        100_i64.checked_div(self.t? % 8)
    }

    fn divides_by_zero(self) -> bool {
        self.t.is_some() && self.quotient().is_none()
    }
}

/// A row of each input. Those that are not joined yet, or that had no match, are all null.
type Joined = [Row; ALIASES.len()];

pub struct Table {
    pub name: &'static str,
    pub file: String,
    rows: Vec<Row>,
}

/// Whether the job, run as it is written, divides by zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Failure {
    Never,
    /// Only in rows that the job's `where` rejects, which the optimizer may drop before they reach the division.
    InRejectedRows,
    Always,
}

pub struct Trial {
    pub spec: Value,
    pub lines: Vec<String>,
    /// What the match report must hold.
    pub report: Value,
    pub failure: Failure,
}

/// SQL about the inputs `X` and `Y`, and its value. Nothing stands for null, and for a division by zero.
type Predicate = (&'static str, fn(Row, Row) -> Option<bool>);

/// These never fail, unless a division is parted from its guard.
const SAFE: [Predicate; 9] = [
    ("X.t >= 8", |x, _| Some(x.t? >= 8)),
    ("X.k <> 1", |x, _| Some(x.k? != 1)),
    ("(X.t IS NULL OR X.t < 30)", |x, _| Some(x.t.is_none_or(|t| t < 30))),
    ("coalesce(X.j, 1) = 1", |x, _| Some(x.j.unwrap_or(1) == 1)),
    ("X.j = Y.j", |x, y| Some(x.j? == y.j?)),
    ("X.t <= Y.t + 10", |x, y| Some(x.t? <= y.t? + 10)),
    ("X.j <> 0 AND Y.t / X.j > 5", |x, y| Some(x.j? != 0 && y.t? > 5)),
    ("(X.j = 0 OR Y.t / X.j > 15)", |x, y| Some(x.j? == 0 || y.t? > 15)),
    (
        "CASE WHEN Y.t % 8 = 0 THEN true ELSE 100 / (Y.t % 8) > 15 END",
        |_, y| Some(y.divides_by_zero() || y.quotient()? > 15),
    ),
];

/// These fail where `Y` [divides by zero](Row::divides_by_zero), unless a join or a filter has dropped that row.
const UNGUARDED: [Predicate; 2] = [
    ("100 / (Y.t % 8) > 15", |_, y| Some(y.quotient()? > 15)),
    ("(X.t + 100 / (Y.t % 8)) % 4 <> 0", |x, y| {
        Some((x.t? + y.quotient()?) % 4 != 0)
    }),
];

struct Conjunct {
    predicate: Predicate,
    is_safe: bool,
    x: usize,
    y: usize,
}

impl Conjunct {
    fn random(rng: &mut Rng, x: usize, y: usize, may_fail: bool) -> Self {
        let is_safe = !may_fail || rng.bool();
        let predicate = if is_safe {
            pick(rng, &SAFE)
        } else {
            pick(rng, &UNGUARDED)
        };
        Self {
            predicate,
            is_safe,
            x,
            y,
        }
    }

    fn value(&self, row: &Joined) -> Option<bool> {
        (self.predicate.1)(row[self.x], row[self.y])
    }
}

fn sql(conjuncts: &[Conjunct]) -> Option<String> {
    let parts = conjuncts.iter().map(|conjunct| {
        let text = conjunct.predicate.0.replace('X', ALIASES[conjunct.x]);
        text.replace('Y', ALIASES[conjunct.y])
    });
    parts.reduce(|all, part| format!("{all} AND {part}"))
}

/// Evaluates from left to right, up to the first that is false, and notes a division by zero in `failure`.
/// `job_filter` is the job's `where`, if a row that it rejects need not be evaluated.
fn all_hold(conjuncts: &[Conjunct], row: &Joined, job_filter: &[Conjunct], failure: &mut Failure) -> bool {
    let mut evaluated = conjuncts
        .iter()
        .take_while(|conjunct| conjunct.value(row) != Some(false));
    if evaluated.any(|conjunct| !conjunct.is_safe && row[conjunct.y].divides_by_zero()) {
        let rejects = |conjunct: &Conjunct| conjunct.is_safe && conjunct.value(row) != Some(true);
        *failure = (*failure).max(if job_filter.iter().any(rejects) {
            Failure::InRejectedRows
        } else {
            Failure::Always
        });
    }
    conjuncts.iter().all(|conjunct| conjunct.value(row) == Some(true))
}

struct Input {
    position: usize,
    table: usize,
    filter: Vec<Conjunct>,
}

impl Input {
    fn random(rng: &mut Rng, position: usize, may_fail: bool) -> Self {
        Self {
            position,
            table: rng.usize(..TABLES.len()),
            filter: Vec::from_iter((rng.u8(..5) == 0).then(|| Conjunct::random(rng, position, position, may_fail))),
        }
    }

    fn spec(&self) -> Value {
        json!({"dataset": TABLES[self.table], "as": ALIASES[self.position], "where": sql(&self.filter)})
    }

    /// Its filter meets every row, also those that no join would keep.
    fn scan(&self, tables: &[Table], failure: &mut Failure) -> Vec<Joined> {
        let rows = tables[self.table].rows.iter().map(|row| {
            let mut alone = Joined::default();
            alone[self.position] = *row;
            alone
        });
        rows.filter(|row| all_hold(&self.filter, row, &[], failure)).collect()
    }
}

/// An earlier input, a column of it, and a column of the right side.
type Key = (usize, &'static str, &'static str);

struct Join {
    right: Input,
    kind: &'static str,
    keys: Vec<Key>,
    nulls_match: bool,
    takes_first: bool,
    condition: Vec<Conjunct>,
}

fn only_filters(kind: &str) -> bool {
    matches!(kind, "semi" | "anti")
}

impl Join {
    /// Its keys go to any of the `earlier` inputs, which makes chains, stars and cycles.
    fn random(rng: &mut Rng, position: usize, kind: &'static str, earlier: &[usize], may_fail: bool) -> Self {
        let (left, right) = pick(rng, &[("k", "k"), ("k", "n"), ("k", "n"), ("n", "k")]);
        let mut keys = vec![(pick(rng, earlier), left, right)];
        if rng.u8(..8) == 0 {
            keys.push((pick(rng, earlier), "j", "j"));
        }
        let takes_first = rng.u8(..8) == 0;
        let mut condition = Vec::new();
        if rng.u8(..5) == 0 {
            // A join that needs only one match is free to try any of the pairs.
            let tries_every_pair = !only_filters(kind) && !takes_first;
            let x = pick(rng, earlier);
            condition.push(Conjunct::random(rng, x, position, may_fail && tries_every_pair));
        }
        Self {
            right: Input::random(rng, position, may_fail),
            kind,
            keys,
            nulls_match: rng.u8(..6) == 0,
            takes_first,
            condition,
        }
    }

    fn spec(&self) -> Value {
        let key = |&(input, left, right): &Key| json!({"left": format!("{}.{left}", ALIASES[input]), "right": right});
        let mut spec = self.right.spec();
        spec["type"] = json!(self.kind);
        spec["on"] = self.keys.iter().map(key).collect();
        spec["nulls_match"] = json!(self.nulls_match);
        spec["multiple"] = json!(if self.takes_first { "first" } else { "all" });
        spec["condition"] = json!(sql(&self.condition));
        spec
    }

    /// The joined rows and their report, or nothing where there are too many.
    fn apply(
        &self,
        left: &[Joined],
        right: &[Joined],
        job_filter: &[Conjunct],
        failure: &mut Failure,
    ) -> Option<(Vec<Joined>, Value)> {
        let position = self.right.position;
        let mut by_key = HashMap::<Vec<Option<i64>>, Vec<usize>>::new();
        for (number, row) in right.iter().enumerate() {
            let key = Vec::from_iter(self.keys.iter().map(|&(_, _, column)| row[position].key(column)));
            if self.nulls_match || !key.contains(&None) {
                by_key.entry(key).or_default().push(number);
            }
        }
        let (mut out, mut used, mut matched) = (Vec::new(), HashSet::new(), 0);
        for row in left {
            let key = Vec::from_iter(self.keys.iter().map(|&(input, column, _)| row[input].key(column)));
            let mut pairs = Vec::new();
            for &number in by_key.get(&key).into_iter().flatten() {
                let mut pair = *row;
                pair[position] = right[number][position];
                if all_hold(&self.condition, &pair, job_filter, failure) {
                    pairs.push(pair);
                    used.insert(number);
                    if self.takes_first {
                        break;
                    }
                }
            }
            matched += usize::from(!pairs.is_empty());
            match (self.kind, pairs.is_empty()) {
                ("left" | "full" | "anti", true) | ("semi", false) => out.push(*row),
                ("anti", false) => {}
                _ => out.extend(pairs),
            }
            (out.len() <= MOST_ROWS).then_some(())?;
        }
        if matches!(self.kind, "right" | "full") {
            let unmatched = (0..right.len()).filter(|number| !used.contains(number));
            out.extend(unmatched.map(|number| right[number]));
        }
        let report = json!({
            "output_rows": out.len(),
            "left": {"rows": left.len(), "matched_rows": matched},
            "right": {"rows": right.len(), "matched_rows": used.len()},
        });
        Some((out, report))
    }
}

/// Groups by a key of the input `x`, with aggregates of `y`. Gives the job's fields and its lines.
fn grouped(rng: &mut Rng, rows: &[Joined], [x, y]: [usize; 2], quotient: &str) -> (Value, Vec<String>) {
    let key = pick(rng, &["k", "j"]);
    // A list shows the order of a group's rows, but keeps the optimizer from grouping before a join.
    let lists = rng.bool();
    let mut groups = IndexMap::<Option<i64>, Vec<Row>>::new();
    for row in rows {
        groups.entry(row[x].key(key)).or_default().push(row[y]);
    }
    let line = |(key, rows): (Option<i64>, Vec<Row>)| {
        let total = rows
            .iter()
            .filter_map(|row| row.quotient())
            .reduce(|sum, more| sum + more);
        let numbers = rows.iter().filter_map(|row| row.n);
        let numbers = if lists {
            Vec::from_iter(numbers.map(|n| n.to_string())).join("+")
        } else {
            HashSet::<i64>::from_iter(numbers).len().to_string()
        };
        format!("{},{},{},{numbers}", cell(key), rows.len(), cell(total))
    };
    let numbers = if lists {
        format!("string_agg({}.n::text, '+')", ALIASES[y])
    } else {
        format!("count(DISTINCT {}.n)", ALIASES[y])
    };
    let spec = json!({
        "group_by": [{"expr": format!("{}.{key}", ALIASES[x]), "as": "key"}],
        "select": [
            "key",
            {"expr": "count(*)", "as": "size"},
            {"expr": format!("sum({quotient})"), "as": "total"},
            {"expr": numbers, "as": "numbers"},
        ],
    });
    (spec, groups.into_iter().map(line).collect())
}

/// Selects the row numbers of `x` and of most other inputs, and the quotient of `y`.
fn selected(
    rng: &mut Rng,
    rows: &[Joined],
    inputs: &[usize],
    [x, y]: [usize; 2],
    quotient: &str,
) -> (Value, Vec<String>) {
    let shown = Vec::from_iter(inputs.iter().copied().filter(|input| *input == x || rng.u8(..4) > 0));
    let numbers = shown
        .iter()
        .map(|&input| json!({"column": format!("{}.n", ALIASES[input]), "as": format!("n{input}")}));
    let select = Vec::from_iter(numbers.chain([json!({"expr": quotient, "as": "quotient"})]));
    let line = |row: &Joined| {
        let values = shown.iter().map(|&input| row[input].n).chain([row[y].quotient()]);
        Vec::from_iter(values.map(cell)).join(",")
    };
    (json!({"select": select}), rows.iter().map(line).collect())
}

/// Tables of unequal sizes, of at most `size` rows. `n` is unique and ascends, and `k` repeats.
pub fn tables(seed: u64, size: usize) -> Vec<Table> {
    let rng = &mut Rng::with_seed(seed);
    let table = |name| {
        let count = pick(rng, &[size, size, size, size / 3]);
        let rows = naive_tables::rows(rng, count, size as u32 / 3, 200);
        let numbers = rows.iter().map(|row| Row {
            n: Some(row.number as i64),
            k: row.keys[0].map(i64::from),
            j: row.keys[1].map(i64::from),
            t: row.time,
        });
        Table {
            name,
            file: naive_tables::file(rng, &rows, Spelling::Integer),
            rows: numbers.collect(),
        }
    };
    TABLES.into_iter().map(table).collect()
}

/// A job over these tables, or nothing where it makes too many rows.
pub fn trial(seed: u64, tables: &[Table]) -> Option<Trial> {
    let rng = &mut Rng::with_seed(seed);
    let may_fail = rng.u8(..3) == 0;
    let from = Input::random(rng, 0, may_fail);
    let kinds = pick(rng, &MIXES);
    // `inputs` are those whose columns the joined rows have.
    let (mut joins, mut inputs) = (Vec::new(), vec![0]);
    for position in 1..=rng.usize(3..=5) {
        let kind = pick(rng, kinds);
        joins.push(Join::random(rng, position, kind, &inputs, may_fail));
        inputs.extend((!only_filters(kind)).then_some(position));
    }
    let mut filter = Vec::new();
    for _ in 0..rng.usize(..4) {
        let x = pick(rng, &inputs);
        let y = if rng.bool() { x } else { pick(rng, &inputs) };
        filter.push(Conjunct::random(rng, x, y, may_fail));
    }

    let mut failure = Failure::Never;
    let (mut rows, mut reports) = (from.scan(tables, &mut failure), Vec::new());
    for join in &joins {
        let right = join.right.scan(tables, &mut failure);
        let (joined, report) = join.apply(&rows, &right, &filter, &mut failure)?;
        rows = joined;
        reports.push(report);
    }
    rows.retain(|row| all_hold(&filter, row, &filter, &mut failure));

    let [x, y] = [pick(rng, &inputs), pick(rng, &inputs)];
    let is_guarded = !may_fail || rng.bool();
    if !is_guarded && rows.iter().any(|row| row[y].divides_by_zero()) {
        failure = Failure::Always;
    }
    let quotient = if is_guarded {
        format!("100 / nullif({}.t % 8, 0)", ALIASES[y])
    } else {
        format!("100 / ({}.t % 8)", ALIASES[y])
    };
    let (mut spec, mut lines) = if rng.u8(..3) == 0 {
        grouped(rng, &rows, [x, y], &quotient)
    } else {
        selected(rng, &rows, &inputs, [x, y], &quotient)
    };
    let keeps_order = rng.u8(..4) > 0;
    // A job with a limit may end before the row that fails.
    if keeps_order && failure == Failure::Never && rng.u8(..8) == 0 {
        lines.truncate(lines.len() / 2);
        spec["limit"] = json!(lines.len());
    }
    spec["from"] = from.spec();
    spec["joins"] = joins.iter().map(Join::spec).collect();
    spec["where"] = json!(sql(&filter));
    spec["keep_order"] = json!(keeps_order);
    spec["report"] = json!(rng.u8(..3) == 0);
    spec["output"] = json!({"header": false});
    Some(Trial {
        spec,
        lines,
        report: json!({"joins": reports}),
        failure,
    })
}
