//! Random jobs, and what a nested loop makes of them. It shares no code with the engine.

use std::collections::HashMap;

use fastrand::Rng;
use serde_json::{Value, json};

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

#[derive(Clone, Copy)]
pub struct Size {
    /// The most rows of a table.
    pub rows: usize,
    /// The mean length of a row.
    pub row_bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Spelling {
    Integer,
    Decimal,
    Float,
    Text,
    /// Text in any letter case and with stray zeros, for `normalize`.
    Untidy,
}

pub struct Row {
    number: usize,
    keys: [Option<u32>; 2],
    time: Option<i64>,
    pad: String,
}

struct Join {
    kind: &'static str,
    keys: usize,
    nulls_match: bool,
    condition: Option<Condition>,
    multiple: &'static str,
    asof: Option<(&'static str, Option<i64>)>,
    filtered: bool,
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

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn rows(rng: &mut Rng, count: usize, keys: u32, row_bytes: usize) -> Vec<Row> {
    let (hot, nulls) = (pick(rng, &[0.0, 0.0, 0.5]), pick(rng, &[0.0, 0.1, 0.1]));
    let row = |number| {
        let key = if rng.f64() < hot { 1 } else { rng.u32(..keys) };
        let keys = [key, rng.u32(..2)].map(|key| (rng.f64() >= nulls).then_some(key));
        Row {
            number,
            keys,
            pad: format!("{} {number}", "x".repeat(1 + number % 40 * row_bytes / 20)),
            time: (rng.f64() >= nulls).then(|| rng.i64(0..40)),
        }
    };
    (1..=count).map(row).collect()
}

fn file(rng: &mut Rng, rows: &[Row], spelling: Spelling) -> String {
    let mut line = |row: &Row| {
        let key = row.keys[0].map(|key| match spelling {
            Spelling::Integer => format!("{key}"),
            Spelling::Decimal => format!("{key}{}", pick(rng, &["", ".0", ".00"])),
            Spelling::Float => format!("{key}.0e+0"),
            Spelling::Text => format!("k{key}"),
            Spelling::Untidy => format!("{}{}{key}", pick(rng, &["", "00"]), pick(rng, &["k", "K", "k-"])),
        });
        let (second, time) = (cell(row.keys[1]), cell(row.time));
        format!("{},{},{second},{time},{}\n", row.number, cell(key), row.pad)
    };
    rows.iter().fold("n,k,j,t,pad\n".into(), |file, row| file + &line(row))
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

impl Join {
    fn random(rng: &mut Rng, may_lack_keys: bool) -> Self {
        let asof = (rng.u8(..5) == 0).then(|| {
            (
                pick(rng, &["backward", "forward", "nearest"]),
                pick(rng, &[None, Some(3)]),
            )
        });
        let kinds = ["inner", "left", "right", "full", "semi", "anti"];
        let condition = rng.bool().then(|| pick(rng, &CONDITIONS));
        let has_no_keys = may_lack_keys && rng.u8(..if condition.is_some() { 2 } else { 5 }) == 0;
        let keys = if has_no_keys { 0 } else { pick(rng, &[1, 1, 1, 2]) };
        let cross = keys == 0 && condition.is_none() && asof.is_none();
        Self {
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
            filtered: rng.u8(..5) == 0,
            keys,
            condition,
            asof,
        }
    }

    fn spec(&self, alias: &str, normalized: bool) -> Value {
        let on: Vec<_> = ["k", "j"][..self.keys]
            .iter()
            .map(|key| json!({"left": format!("a.{key}"), "right": key}))
            .collect();
        json!({
            "dataset": alias, "type": self.kind, "on": (self.keys > 0).then_some(on), "nulls_match": self.nulls_match,
            "multiple": self.multiple, "where": self.filtered.then_some("n % 3 <> 0"),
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

    fn partners<'a>(&self, left: Option<&Row>, right: &[&'a Row], used: &[bool]) -> Vec<&'a Row> {
        let mut all = right.iter().copied().filter(|row| self.matches(left, row));
        let Some((direction, most)) = self.asof else {
            return match self.multiple {
                "first" => all.next().into_iter().collect(),
                "last" => all.next_back().into_iter().collect(),
                "pair" => all.find(|row| !used[row.number]).into_iter().collect(),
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
            .filter(|row| !self.filtered || row.number % 3 != 0)
            .collect();
        let (mut out, mut used, mut matched) = (Vec::new(), vec![false; table.len() + 1], 0);
        let with = |row: &Joined<'a>, partner| [&row[..], &[partner]].concat();
        for row in left {
            let partners = self.partners(row[0], &right, &used);
            partners.iter().for_each(|partner| used[partner.number] = true);
            matched += usize::from(!partners.is_empty());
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
            "output_rows": out.len(),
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
    let line = |row: &Joined| {
        shown
            .iter()
            .flat_map(|n| columns.iter().map(|column| text(row[*n], column)))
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
    let spec = json!({
        "from": "a",
        "joins": joins.iter().zip(&ALIASES[1..]).map(|(join, alias)| join.spec(alias, family[0] == Spelling::Untidy)).collect::<Vec<_>>(),
        "select": shown.iter().flat_map(named).collect::<Vec<_>>(),
        "where": (!parts.is_empty()).then(|| parts.join(" AND ")),
        "distinct": distinct, "limit": limit, "output": {"header": false},
        "order_by": if sorted { json!([{"column": "t0", "desc": true}]) } else { json!([]) },
    });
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
