//! Random fuzzy joins, and what scoring every pair makes of them. It follows `docs/matching.md`, and shares no code
//! with the engine.

use std::collections::{BTreeSet, HashMap};

use fastrand::Rng;
use serde_json::{Value, json};

struct Row {
    number: usize,
    /// Words in lower case, each of two letters or more.
    name: String,
    land: Option<u8>,
    size: i64,
    grams: BTreeSet<[u8; 3]>,
}

pub struct Trial {
    pub files: [(&'static str, String); 2],
    pub spec: Value,
    pub lines: Vec<String>,
    pub report: Value,
}

struct Join {
    kind: &'static str,
    has_key: bool,
    has_condition: bool,
    /// An exact rule on `size` goes first.
    is_fallback: bool,
    multiple: &'static str,
    /// Of a key's rows, those closest in size come first.
    is_ordered: bool,
    threshold: f64,
    margin: f64,
    top: usize,
}

/// A left row's position, a right row, and their score.
type Match<'a> = (usize, &'a Row, Option<f64>);

fn table(rng: &mut Rng, count: usize, words: &[String]) -> (Vec<Row>, String) {
    let mut file = "n,name,land,size\n".to_owned();
    let mut row = |number| {
        let mut parts = Vec::from_iter((0..rng.usize(..4)).map(|_| words[rng.usize(..words.len())].clone()));
        if let Some(word) = parts.first_mut().filter(|_| rng.u8(..3) == 0) {
            word.insert(rng.usize(..word.len()), rng.lowercase());
        }
        parts.extend((rng.u8(..6) == 0).then(|| rng.u8(..3).to_string()));
        let name = parts.join(" ");
        let typed = if rng.bool() {
            parts.join(" - ").to_uppercase()
        } else {
            name.clone()
        };
        let land = (rng.u8(..9) > 0).then(|| rng.u8(..3));
        let size = rng.i64(0..4 * count as i64);
        file += &format!(
            "{number},{typed},{},{size}\n",
            land.map(|land| land.to_string()).unwrap_or_default()
        );
        let grams = format!(" {name} ").as_bytes().array_windows().copied().collect();
        Row {
            number,
            name,
            land,
            size,
            grams,
        }
    };
    ((1..=count).map(&mut row).collect(), file)
}

/// Legal forms, with which numerals rank, and then trades' words.
const LISTS: [&str; 2] = [
    include_str!("../../src/engine/fuzzy/legal_forms.txt"),
    include_str!("../../src/engine/fuzzy/trades.txt"),
];

/// What the vetoes look at in a name.
struct Words<'a> {
    numerals: BTreeSet<&'a str>,
    /// Those that no list has, or else those of the last list that has any.
    core: Vec<&'a str>,
    has_unlisted: bool,
    has_listed: bool,
}

impl<'a> Words<'a> {
    fn of(row: &'a Row) -> Self {
        let words = || row.name.split_whitespace();
        let is_numeral = |word: &&str| {
            let ones = ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"];
            let tens = ["", "x", "xx", "xxx", "xl"];
            tens.into_iter()
                .filter_map(|tens| word.strip_prefix(tens))
                .any(|rest| ones.contains(&rest))
        };
        let list = |word: &str| {
            let has_it = |list: &&str| list.split_whitespace().any(|listed| listed == word);
            LISTS
                .iter()
                .position(has_it)
                .unwrap_or(if is_numeral(&word) { 0 } else { LISTS.len() })
        };
        let last = words().map(list).max();
        Self {
            numerals: words().filter(is_numeral).collect(),
            core: words().filter(|word| Some(list(word)) == last).collect(),
            has_unlisted: last == Some(LISTS.len()),
            has_listed: words().any(|word| list(word) < LISTS.len()),
        }
    }

    /// How many words of its core are like one of the other's.
    fn alike(&self, other: &Words) -> usize {
        let is_part = |part: &str, whole: &str| match part.len() {
            1 => false,
            2 => whole.starts_with(part),
            _ => whole.contains(part),
        };
        let are_alike =
            |a: &str, b: &str| is_part(a, b) || is_part(b, a) || strsim::osa_distance(a, b) <= a.len().max(b.len()) / 3;
        let has_like = |own: &&&str| other.core.iter().any(|others| are_alike(own, others));
        self.core.iter().filter(has_like).count()
    }

    fn vetoes(&self, other: &Words) -> bool {
        let names_differ = if self.has_unlisted || other.has_unlisted {
            (self.has_listed || other.has_listed) && self.alike(other) == 0
        } else {
            self.alike(other) < self.core.len() && other.alike(self) < other.core.len()
        };
        names_differ || !self.numerals.is_subset(&other.numerals) && !other.numerals.is_subset(&self.numerals)
    }
}

/// The score of each left row with each right one.
fn scores(left: &[Row], right: &[Row]) -> Vec<Vec<f64>> {
    let texts = right.iter().filter(|row| !row.grams.is_empty()).count() as f64;
    let mut rows_with = HashMap::<[u8; 3], Vec<usize>>::new();
    for (position, row) in right.iter().enumerate() {
        for gram in &row.grams {
            rows_with.entry(*gram).or_default().push(position);
        }
    }
    let weight = |gram: &[u8; 3]| {
        let count = rows_with.get(gram).map_or(1, Vec::len) as f64;
        ((texts / count).ln_1p().powi(2) * 1024.0).round()
    };
    let whole = |rows: &[Row]| Vec::from_iter(rows.iter().map(|row| row.grams.iter().map(weight).sum::<f64>()));
    let number = |row: &Row| row.name.chars().last().filter(char::is_ascii_digit);
    let right_weights = whole(right);
    let right_words = Vec::from_iter(right.iter().map(Words::of));
    let of_row = |(one, own): (&Row, f64)| {
        let own_words = Words::of(one);
        let mut shared_weights = vec![0.0_f64; right.len()];
        for gram in &one.grams {
            let weight = weight(gram);
            for position in rows_with.get(gram).into_iter().flatten() {
                shared_weights[*position] += weight;
            }
        }
        let score = |(position, other): (usize, &Row)| {
            let (shared, others) = (shared_weights[position], right_weights[position]);
            let conflicts = number(one)
                .zip(number(other))
                .is_some_and(|(own, others)| own != others);
            if shared == 0.0 || own_words.vetoes(&right_words[position]) {
                0.0
            } else {
                shared / (own * others).sqrt() * if conflicts { 0.8 } else { 1.0 }
            }
        };
        right.iter().enumerate().map(score).collect()
    };
    left.iter().zip(whole(left)).map(of_row).collect()
}

impl Join {
    fn random(rng: &mut Rng) -> Self {
        let multiple = rng.choice(["all", "all", "first", "last", "pair", "pair"]).unwrap();
        Self {
            kind: rng.choice(["inner", "left", "full", "anti"]).unwrap(),
            has_key: rng.u8(..3) == 0,
            has_condition: rng.u8(..3) == 0,
            is_fallback: rng.u8(..4) == 0,
            multiple,
            is_ordered: multiple != "all" && rng.bool(),
            threshold: rng.choice([0.3, 0.4, 0.4, 0.75, 1.0]).unwrap(),
            margin: rng.choice([0.0, 0.1, 0.3]).unwrap(),
            top: if multiple == "pair" {
                1
            } else {
                rng.choice([1, 1, 2, 7]).unwrap()
            },
        }
    }

    fn spec(&self) -> Value {
        let rule = json!({
            "on": self.has_key.then_some("land"), "condition": self.has_condition.then_some("(a.size + b.size) % 3 = 0"),
            "fuzzy": {"on": "name", "threshold": self.threshold, "margin": self.margin, "top": self.top, "score": "score"},
        });
        let mut join = if self.is_fallback {
            json!({"on": "size", "otherwise": [rule]})
        } else {
            rule
        };
        join["dataset"] = json!("b");
        join["type"] = json!(self.kind);
        join["multiple"] = json!(self.multiple);
        join["order_by"] = json!(Vec::from_iter(
            self.is_ordered.then(|| json!({"expr": "abs(a.size - b.size)"}))
        ));
        let select = if self.kind == "anti" {
            json!(["a.n", "score"])
        } else {
            json!(["a.n", "b.n", "score"])
        };
        json!({"from": "a", "joins": [join], "select": select, "output": {"header": false}})
    }

    fn distance(&self, left: &Row, right: &Row) -> i64 {
        if self.is_ordered {
            (left.size - right.size).abs()
        } else {
            0
        }
    }

    /// What `multiple` leaves of the rows of one key.
    fn chosen<'a>(&self, left: &Row, rows: Vec<&'a Row>) -> Vec<&'a Row> {
        let distance = |row: &&Row| self.distance(left, row);
        match self.multiple {
            "first" => Vec::from_iter(rows.into_iter().min_by_key(distance)),
            "last" => Vec::from_iter(rows.into_iter().max_by_key(distance)),
            _ => rows,
        }
    }

    /// Under `pair`, the best of the candidates first. `matches` has those of earlier rules.
    fn settle<'a>(&self, left: &[Row], mut candidates: Vec<Match<'a>>, matches: &mut Vec<Match<'a>>) {
        if self.multiple != "pair" {
            return matches.extend(candidates);
        }
        let rank = |(n, row, _): &Match| (self.distance(&left[*n], row), *n, row.number);
        candidates.sort_by(|one, other| other.2.partial_cmp(&one.2).unwrap().then(rank(one).cmp(&rank(other))));
        for (n, row, score) in candidates {
            if matches
                .iter()
                .all(|(other, taken, _)| *other != n && taken.number != row.number)
            {
                matches.push((n, row, score));
            }
        }
    }

    /// The matches, and what the report says of the scores.
    fn apply<'a>(&self, left: &[Row], right: &'a [Row]) -> (Vec<Match<'a>>, Value) {
        let mut matches = Vec::new();
        if self.is_fallback {
            let equal = |(n, row): (usize, &Row)| {
                let rows = right.iter().filter(|other| other.size == row.size).collect();
                self.chosen(row, rows).into_iter().map(move |other| (n, other, None))
            };
            self.settle(left, left.iter().enumerate().flat_map(equal).collect(), &mut matches);
        }
        let is_used =
            |row: &Row| self.multiple == "pair" && matches.iter().any(|(_, used, _)| used.number == row.number);
        let mut keys = indexmap::IndexMap::<_, Vec<&Row>>::new();
        for row in right.iter().filter(|row| !is_used(row)) {
            keys.entry((row.land.filter(|_| self.has_key), &row.name))
                .or_default()
                .push(row);
        }
        let scores = scores(left, right);
        let mut candidates = Vec::new();
        let mut histogram = [0; 20];
        let mut ambiguous = 0;
        for (n, row) in left
            .iter()
            .enumerate()
            .filter(|(n, _)| matches.iter().all(|(matched, ..)| matched != n))
        {
            let is_allowed = |other: &&Row| {
                (!self.has_key || row.land.is_some() && row.land == other.land)
                    && (!self.has_condition || (row.size + other.size) % 3 == 0)
            };
            let scored = |rows: &Vec<&'a Row>| {
                (
                    scores[n][rows[0].number - 1],
                    Vec::from_iter(rows.iter().copied().filter(is_allowed)),
                )
            };
            let mut ranked = Vec::from_iter(
                keys.values()
                    .map(scored)
                    .filter(|(score, rows)| *score > 0.0 && !rows.is_empty()),
            );
            ranked.sort_by(|one, other| other.0.total_cmp(&one.0));
            let score = |place: usize| ranked.get(place).map(|(score, _)| *score);
            let best = score(0).unwrap_or(0.0);
            histogram[((best * 20.0) as usize).min(19)] += 1;
            if score(1).is_some_and(|next| best - next < self.margin - 1e-12 && (best < 1.0 || next == 1.0)) {
                ambiguous += usize::from(best >= self.threshold);
                continue;
            }
            let most = if self.multiple == "pair" { usize::MAX } else { self.top };
            for (score, rows) in ranked
                .into_iter()
                .take(most)
                .filter(|(score, _)| *score >= self.threshold)
            {
                candidates.extend(self.chosen(row, rows).into_iter().map(|other| (n, other, Some(score))));
            }
        }
        self.settle(left, candidates, &mut matches);
        matches.sort_by_key(|(n, ..)| *n);
        (matches, json!({"histogram": histogram, "ambiguous_rows": ambiguous}))
    }
}

pub fn trial(seed: u64, size: usize) -> Trial {
    let rng = &mut Rng::with_seed(seed);
    let word = |_| String::from_iter((0..rng.usize(2..8)).map(|_| rng.char('a'..='h')));
    let mut words = Vec::from_iter((0..size / 4 + 2).map(word));
    words.extend(["gmbh", "ltd", "dental", "marine", "ii", "iii"].map(String::from));
    let [(left, left_file), (right, right_file)] = [0, 1].map(|_| {
        let count = rng.usize(size / 4..=size);
        table(rng, count, &words)
    });
    let join = Join::random(rng);
    let (matches, fuzzy) = join.apply(&left, &right);
    let mut lines = Vec::new();
    let mut matched = 0;
    for (n, row) in left.iter().enumerate() {
        let own = Vec::from_iter(matches.iter().filter(|(matched, ..)| *matched == n));
        matched += usize::from(!own.is_empty());
        let pair = |(_, other, score): &&Match| {
            format!(
                "{},{},{}",
                row.number,
                other.number,
                score.map(|score| format!("{score:?}")).unwrap_or_default()
            )
        };
        match (join.kind, own.is_empty()) {
            ("anti", true) => lines.push(format!("{},", row.number)),
            ("left" | "full", true) => lines.push(format!("{},,", row.number)),
            ("anti", false) => {}
            _ => lines.extend(own.iter().map(pair)),
        }
    }
    let is_alone = |row: &&Row| join.kind == "full" && matches.iter().all(|(_, used, _)| used.number != row.number);
    lines.extend(right.iter().filter(is_alone).map(|row| format!(",{},", row.number)));
    Trial {
        files: [("a", left_file), ("b", right_file)],
        spec: join.spec(),
        report: json!({"output_rows": lines.len(), "left": {"matched_rows": matched}, "fuzzy": fuzzy}),
        lines,
    }
}
