//! Random jobs, and what a nested loop makes of them. It shares no code with the engine.

use std::collections::HashMap;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::naive_tables::{Row, Spelling, cell, file, pick, rows};

const ALIASES: [&str; 3] = ["a", "b", "c"];
const MOST_ROWS: usize = 30_000;
const MOST_BYTES: usize = 16 << 20;

/// A condition in SQL, with `R` for the right side, and whether it is true. Nothing stands for SQL's null.
type Condition = (&'static str, fn(&Row, &Row) -> Option<bool>);

const CONDITIONS: [Condition; 9] = [
    ("a.t < R.t", |a, b| Some(a.time? < b.time?)),
    ("a.t BETWEEN R.t - 2 AND R.t + 1", |a, b| {
        Some((-2..=1).contains(&(a.time? - b.time?)))
    }),
    ("(a.t + R.t) % 3 = 0", |a, b| Some((a.time? + b.time?) % 3 == 0)),
    ("abs(a.t - R.t) <= 2", |a, b| Some((a.time? - b.time?).abs() <= 2)),
    ("R.t - a.t BETWEEN 1 AND 3", |a, b| {
        Some((1..=3).contains(&(b.time? - a.time?)))
    }),
    ("a.t = R.t OR a.n = R.n", |a, b| {
        Some(a.number == b.number || a.time? == b.time?)
    }),
    ("a.t BETWEEN R.t AND R.n", |a, b| {
        Some((b.time?..=b.number as i64).contains(&a.time?))
    }),
    ("R.t BETWEEN a.t AND a.n", |a, b| {
        Some((a.time?..=a.number as i64).contains(&b.time?))
    }),
    ("a.pad >= R.pad", |a, b| Some(a.pad >= b.pad)),
];

/// One part of a join's `order_by`: an expression, whether it descends, and its value.
type OrderPart = (&'static str, bool, fn(Option<&Row>, &Row) -> Option<i64>);

const ORDERS: [&[OrderPart]; 5] = [
    &[("R.t", false, |_, b| b.time)],
    &[("R.t", true, |_, b| b.time)],
    &[("a.t", true, |a, _| a?.time)],
    &[("a.t", false, |a, _| a?.time), ("R.t", true, |_, b| b.time)],
    &[("abs(a.t - R.t)", false, |a, b| Some((a?.time? - b.time?).abs()))],
];

/// The count of keys, and a condition.
type Rule = (usize, Option<Condition>);

const FURTHER_RULES: [Rule; 3] = [
    (1, None),
    (2, Some(CONDITIONS[3])),
    (0, Some(("a.n = R.n", |a, b| Some(a.number == b.number)))),
];

/// The `where` of a join's right side, and whether a row passes it.
type Filter = (&'static str, fn(&Row) -> bool);

const KEEPS_MOST: Filter = ("n % 3 <> 0", |row| !row.number.is_multiple_of(3));
const KEEPS_FEW: Filter = ("n % 8 = 0", |row| row.number.is_multiple_of(8));

#[derive(Clone, Copy)]
pub struct Size {
    /// The most rows of a table.
    pub rows: usize,
    /// The mean length of a row.
    pub row_bytes: usize,
}

#[derive(Clone)]
struct Join {
    kind: &'static str,
    keys: usize,
    nulls_match: bool,
    condition: Option<Condition>,
    multiple: &'static str,
    asof: Option<(&'static str, Option<i64>)>,
    filter: Option<Filter>,
    order: &'static [OrderPart],
    otherwise: Vec<Rule>,
}

/// A row of each input so far.
type Joined<'a> = Vec<Option<&'a Row>>;

pub struct Trial {
    pub files: Vec<(&'static str, String)>,
    pub spec: Value,
    pub keyed: Vec<bool>,
    pub lines: Vec<String>,
    /// What the match report must hold.
    pub report: Value,
}

impl Join {
    fn random(rng: &mut Rng, is_small: bool) -> Self {
        let asof = (rng.u8(..5) == 0).then(|| {
            (
                pick(rng, &["backward", "forward", "nearest"]),
                pick(rng, &[None, Some(3)]),
            )
        });
        let kinds = ["inner", "left", "right", "full", "semi", "anti"];
        let condition = rng.bool().then(|| pick(rng, &CONDITIONS));
        let has_no_keys = is_small && rng.u8(..if condition.is_some() { 2 } else { 5 }) == 0;
        let keys = if has_no_keys { 0 } else { pick(rng, &[1, 1, 1, 2]) };
        let cross = keys == 0 && condition.is_none() && asof.is_none();
        let mut join = Self {
            kind: if cross {
                "cross"
            } else {
                pick(rng, &kinds[..if asof.is_some() { 2 } else { 6 }])
            },
            nulls_match: keys > 0 && rng.u8(..4) == 0,
            multiple: if cross || asof.is_some() {
                "all"
            } else {
                pick(rng, &["all", "all", "all", "first", "last", "pair"])
            },
            filter: (rng.u8(..5) == 0).then_some(KEEPS_MOST),
            keys,
            condition,
            asof,
            order: &[],
            otherwise: Vec::new(),
        };
        if join.multiple != "all" && rng.u8(..3) > 0 {
            join.order = pick(rng, &ORDERS);
        }
        // Such a join ranks every candidate pair, and a key that half the rows of both sides have gives very many.
        if !is_small && join.multiple == "pair" && !join.order.is_empty() {
            join.filter = Some(KEEPS_FEW);
        }
        if !cross && rng.u8(..4) == 0 {
            join.otherwise = (0..rng.usize(1..3)).map(|_| pick(rng, &FURTHER_RULES)).collect();
        }
        join
    }

    /// Each rule as a join of its own.
    fn rules(&self) -> Vec<Self> {
        let further = self.otherwise.iter().map(|&(keys, condition)| Self {
            keys,
            condition,
            ..self.clone()
        });
        std::iter::once(self.clone()).chain(further).collect()
    }

    fn shows_rule(&self) -> bool {
        !self.otherwise.is_empty() && !matches!(self.kind, "semi" | "anti")
    }

    /// Sorts as `order_by` does, with nulls last.
    fn rank(&self, left: Option<&Row>, right: &Row) -> Vec<(bool, i64)> {
        let part = |(_, descends, value): &OrderPart| match value(left, right) {
            Some(value) => (false, if *descends { -value } else { value }),
            None => (true, 0),
        };
        self.order.iter().map(part).collect()
    }

    fn spec(&self, alias: &str, normalized: bool) -> Value {
        let on: Vec<_> = ["k", "j"][..self.keys]
            .iter()
            .map(|key| json!({"left": format!("a.{key}"), "right": key}))
            .collect();
        let rule = |rule: &Self| {
            let whole = Self {
                otherwise: Vec::new(),
                ..rule.clone()
            }
            .spec(alias, normalized);
            json!({"on": whole["on"], "condition": whole["condition"], "normalize": whole["normalize"]})
        };
        let ordered =
            |(sql, descends, _): &OrderPart| json!({"expr": sql.replace("R.", &format!("{alias}.")), "desc": descends});
        json!({
            "otherwise": Vec::from_iter(self.rules()[1..].iter().map(rule)), "rule": self.shows_rule().then(|| format!("rule_{alias}")),
            "order_by": Vec::from_iter(self.order.iter().map(ordered)),
            "dataset": alias, "type": self.kind, "on": (self.keys > 0).then_some(on), "nulls_match": self.nulls_match,
            "multiple": self.multiple, "where": self.filter.map(|(sql, _)| sql),
            "condition": self.condition.map(|(sql, _)| sql.replace("R.", &format!("{alias}."))),
            "normalize": if normalized && self.keys > 0 { &["case", "zeros", "punctuation"][..] } else { &[] },
            "asof": self.asof.map(|(direction, most)| json!({"left": "a.t", "right": "t", "direction": direction, "tolerance": most})),
        })
    }

    fn key(&self, row: Option<&Row>) -> [Option<u32>; 2] {
        [0, 1].map(|n| {
            if n < self.keys {
                row.and_then(|row| row.keys[n])
            } else {
                Some(0)
            }
        })
    }

    fn matches(&self, left: Option<&Row>, right: &Row) -> bool {
        let key = self.key(left);
        let holds = |(_, test): Condition| left.and_then(|left| test(left, right)) == Some(true);
        key == self.key(Some(right)) && (self.nulls_match || !key.contains(&None)) && self.condition.is_none_or(holds)
    }

    fn partners<'a>(&self, left: Option<&Row>, right: &[&'a Row]) -> Vec<&'a Row> {
        let all = right.iter().copied().filter(|row| self.matches(left, row));
        let Some((direction, most)) = self.asof else {
            return match self.multiple {
                "first" => all.min_by_key(|row| self.rank(left, row)).into_iter().collect(),
                "last" => all.max_by_key(|row| self.rank(left, row)).into_iter().collect(),
                _ => all.collect(),
            };
        };
        let ahead = |row: &'a Row| Some((row.time? - left?.time?, row));
        let allowed = |(ahead, _): &(i64, &Row)| {
            (direction != "backward" || *ahead <= 0)
                && (direction != "forward" || *ahead >= 0)
                && most.is_none_or(|most| ahead.abs() <= most)
        };
        let best = all
            .rev()
            .filter_map(ahead)
            .filter(allowed)
            .min_by_key(|(ahead, _)| (ahead.abs(), *ahead > 0));
        best.map(|(_, row)| row).into_iter().collect()
    }

    fn side(&self, rows: impl Iterator<Item = [Option<u32>; 2]> + Clone, matched: usize) -> Value {
        let (mut counts, total) = (HashMap::new(), rows.clone().count());
        rows.filter(|key| !key.contains(&None))
            .for_each(|key| *counts.entry(key).or_insert(0) += 1);
        let mut side = json!({"rows": total, "matched_rows": matched, "unmatched_rows": total - matched});
        if self.keys > 0 {
            side["null_key_rows"] = json!(total - counts.values().sum::<usize>());
            side["distinct_keys"] = json!(counts.len());
            side["duplicate_keys"] = json!(counts.values().filter(|count| **count > 1).count());
        }
        side
    }

    /// The joined rows and their report, or nothing where there are too many.
    fn apply<'a>(&self, left: &[Joined<'a>], table: &'a [Row], position: usize) -> Option<(Vec<Joined<'a>>, Value)> {
        let right: Vec<_> = table
            .iter()
            .filter(|row| self.filter.is_none_or(|(_, keeps)| keeps(row)))
            .collect();
        let (mut out, mut used) = (Vec::new(), vec![false; table.len() + 1]);
        let mut found: Vec<Vec<&Row>> = vec![Vec::new(); left.len()];
        let mut matched_by_rule = Vec::new();
        let count_matched = |found: &[Vec<&Row>]| found.iter().filter(|partners| !partners.is_empty()).count();
        for rule in self.rules() {
            let before = count_matched(&found);
            let open = (0..left.len()).filter(|n| found[*n].is_empty());
            let mut pairs: Vec<_> = open
                .flat_map(|n| rule.partners(left[n][0], &right).into_iter().map(move |row| (n, row)))
                .collect();
            if self.multiple == "pair" {
                pairs.sort_by_cached_key(|(n, row)| self.rank(left[*n][0], row));
            }
            for (n, row) in pairs {
                if self.multiple != "pair" || found[n].is_empty() && !used[row.number] {
                    found[n].push(row);
                    used[row.number] = true;
                }
            }
            matched_by_rule.push(json!({"matched_rows": count_matched(&found) - before}));
        }
        let matched = count_matched(&found);
        let with = |row: &Joined<'a>, partner| [&row[..], &[partner]].concat();
        for (row, partners) in left.iter().zip(found) {
            match (self.kind, partners.is_empty()) {
                ("left" | "full" | "anti", true) | ("semi", false) => out.push(with(row, None)),
                ("anti", false) => {}
                _ => out.extend(partners.into_iter().map(|partner| with(row, Some(partner)))),
            }
            (out.len() <= MOST_ROWS).then_some(())?;
        }
        let lone = right
            .iter()
            .filter(|row| matches!(self.kind, "right" | "full") && !used[row.number]);
        let nobody = vec![None; position];
        out.extend(lone.map(|row| with(&nobody, Some(row))));
        let report = json!({
            "output_rows": out.len(), "rules": (!self.otherwise.is_empty()).then_some(matched_by_rule),
            "left": self.side(left.iter().map(|row| self.key(row[0])), matched),
            "right": self.side(right.iter().map(|row| self.key(Some(row))), used.iter().filter(|used| **used).count()),
        });
        Some((out, report))
    }
}

/// A job over random tables, or nothing where its result would be too large.
pub fn trial(seed: u64, Size { rows: size, row_bytes }: Size) -> Option<Trial> {
    let rng = &mut Rng::with_seed(seed);
    let (inputs, keys) = (pick(rng, &[2, 2, 3]), rng.u32(size as u32 / 8 + 1..size as u32 + 2));
    let mut table = |_| {
        let count = if size < 100 {
            rng.usize(..=size)
        } else {
            pick(rng, &[size, size, size / 40])
        };
        rows(rng, count, keys, row_bytes)
    };
    let tables: Vec<_> = (0..inputs).map(&mut table).collect();
    let numbers = [Spelling::Integer, Spelling::Decimal, Spelling::Float];
    let family = pick(rng, &[&numbers[..1], &numbers, &[Spelling::Text], &[Spelling::Untidy]]);
    let mut written = |(alias, rows): (&'static str, &Vec<Row>)| {
        let spelling = pick(rng, family);
        (alias, file(rng, rows, spelling))
    };
    let files = ALIASES.into_iter().zip(&tables).map(&mut written).collect();
    let joins: Vec<_> = (1..inputs).map(|_| Join::random(rng, size < 100)).collect();

    let (mut joined, mut reports): (Vec<Joined>, _) =
        (tables[0].iter().map(|row| vec![Some(row)]).collect(), Vec::new());
    for (n, join) in joins.iter().enumerate() {
        (joined.len() * tables[n + 1].len() <= 4 * size * size).then_some(())?;
        let (rows, report) = join.apply(&joined, &tables[n + 1], n + 1)?;
        (rows.len() * (n + 2) * row_bytes <= MOST_BYTES).then_some(())?;
        joined = rows;
        reports.push(report);
    }

    let shown: Vec<_> = (0..inputs)
        .filter(|n| *n == 0 || !matches!(joins[n - 1].kind, "semi" | "anti"))
        .collect();
    // Each part of this filter reads one input, so the engine may apply it before the joins.
    let filtered: Vec<_> = shown.iter().copied().filter(|_| rng.u8(..3) == 0).collect();
    joined.retain(|row| {
        filtered
            .iter()
            .all(|n| row[*n].and_then(|row| row.time).is_none_or(|time| time >= 12))
    });
    let parts: Vec<_> = filtered
        .iter()
        .map(|n| format!("({0}.t >= 12 OR {0}.t IS NULL)", ALIASES[*n]))
        .collect();
    let (distinct, sorted, limit) = (
        rng.u8(..6) == 0,
        rng.u8(..5) == 0,
        (rng.u8(..8) == 0).then(|| rng.usize(..=size)),
    );
    let (columns, time): (&[_], _) = (
        if distinct { &["t", "j"] } else { &["t", "n", "pad"] },
        |row: &Joined| row[0].and_then(|row| row.time),
    );
    if sorted {
        joined.sort_by_key(|row| std::cmp::Reverse(time(row)));
    }
    let text = |row: Option<&Row>, column| match column {
        "t" => cell(row.and_then(|row| row.time)),
        "j" => cell(row.and_then(|row| row.keys[1])),
        "n" => cell(row.map(|row| row.number)),
        _ => cell(row.map(|row| &row.pad)),
    };
    // A pair of rows that an earlier rule allows would have been made by that one.
    let numbered: Vec<_> = (1..inputs).filter(|n| joins[n - 1].shows_rule() && !distinct).collect();
    let rule_number = |row: &Joined, n: usize| {
        let allows = |rule: &Join| row[n].is_some_and(|right| !rule.partners(row[0], &[right]).is_empty());
        let has_left = row[..n].iter().any(Option::is_some);
        cell(
            joins[n - 1]
                .rules()
                .iter()
                .position(allows)
                .filter(|_| has_left)
                .map(|position| position + 1),
        )
    };
    let compares = shown.contains(&1) && !distinct && family[0] != Spelling::Untidy && rng.u8(..3) == 0;
    let changes = |row: &Joined| {
        let (a, b) = (row[0]?, row[1]?);
        let differing = [
            ("n", a.number != b.number),
            ("k", a.keys[0] != b.keys[0]),
            ("j", a.keys[1] != b.keys[1]),
            ("t", a.time != b.time),
            ("pad", a.pad != b.pad),
        ];
        Some(format!(
            ">{}",
            Vec::from_iter(differing.iter().filter(|(_, differs)| *differs).map(|(name, _)| *name)).join("+")
        ))
    };
    let line = |row: &Joined| {
        shown
            .iter()
            .flat_map(|n| columns.iter().map(|column| text(row[*n], column)))
            .chain(numbered.iter().map(|n| rule_number(row, *n)))
            .chain(compares.then(|| cell(changes(row))))
            .collect::<Vec<_>>()
            .join(",")
    };
    let mut seen = std::collections::HashSet::new();
    let lines = joined
        .iter()
        .map(line)
        .filter(|line| !distinct || seen.insert(line.clone()));
    let named = |n: &usize| {
        columns
            .iter()
            .map(|column| json!({"column": format!("{}.{column}", ALIASES[*n]), "as": format!("{column}{n}")}))
            .collect::<Vec<_>>()
    };
    let made = numbered.iter().map(|n| json!(format!("rule_{}", ALIASES[*n])));
    let made = made.chain(compares.then(|| json!({"expr": "'>' || array_to_string(changed, '+')", "as": "changed"})));
    let mut spec = json!({
        "from": "a",
        "joins": joins.iter().zip(&ALIASES[1..]).map(|(join, alias)| join.spec(alias, family[0] == Spelling::Untidy)).collect::<Vec<_>>(),
        "select": shown.iter().flat_map(named).chain(made).collect::<Vec<_>>(),
        "where": (!parts.is_empty()).then(|| parts.join(" AND ")),
        "distinct": distinct, "limit": limit, "output": {"header": false},
        "order_by": if sorted { json!([{"column": "t0", "desc": true}]) } else { json!([]) },
    });
    spec["joins"][0]["changes"] = json!(compares.then_some("changed"));
    let (keyed, report) = (
        joins.iter().map(|join| join.keys > 0).collect(),
        json!({"joins": reports}),
    );
    Some(Trial {
        files,
        spec,
        keyed,
        lines: lines.take(limit.unwrap_or(usize::MAX)).collect(),
        report,
    })
}
