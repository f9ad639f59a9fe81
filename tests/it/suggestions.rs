//! The report's suggestions against a nested loop with a `normalize` of its own.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::app::{App, job_path};

const NAMES: [&str; 14] = [
    "ab", "Ab", " ab", "a-b", "A.B ", "áb", "0ab", "00AB", "7", "007", "0", "--", " ", "c",
];
/// Each with its value in cents. As text without punctuation, some would be equal that are not.
const AMOUNTS: [(&str, i32); 5] = [
    ("80.00", 8000),
    ("80", 8000),
    ("-80.00", -8000),
    ("8.000", 800),
    ("800.0", 80000),
];

type Row = (&'static str, (&'static str, i32));

fn normalized(name: &str, steps: &[&str]) -> Option<String> {
    let has = |step| steps.contains(&step);
    let mut name = if has("trim") { name.trim() } else { name }.to_owned();
    if has("accents") {
        name = name.replace('á', "a");
    }
    if has("case") {
        name = name.to_lowercase();
    }
    if has("punctuation") {
        name.retain(char::is_alphanumeric);
    }
    while has("zeros") && name.len() > 1 && name.starts_with('0') {
        name.remove(0);
    }
    (!name.is_empty()).then_some(name)
}

/// Whether each left row has a match.
fn matched(left: &[Row], right: &[Row], steps: &[&str], is_pair: bool) -> Vec<bool> {
    let key = |(name, (_, cents)): &Row| Some((normalized(name, steps)?, *cents));
    let mut free: Vec<_> = right.iter().filter_map(key).collect();
    let find = |row| {
        let partner = free.iter().position(|other| Some(other) == key(row).as_ref());
        if let (Some(partner), true) = (partner, is_pair) {
            free.remove(partner);
        }
        partner.is_some()
    };
    left.iter().map(find).collect()
}

#[test]
fn a_suggestion_gains_exactly_its_rows_and_loses_none() {
    let app = App::start(&[]);
    let mut checked = 0;
    for seed in 0..100 * crate::random_joins::scale() {
        let mut rng = Rng::with_seed(seed);
        let [left, right] = ["a", "b"].map(|name| {
            let rows: Vec<Row> = (0..12)
                .map(|_| (rng.choice(NAMES).unwrap(), rng.choice(AMOUNTS).unwrap()))
                .collect();
            let lines: String = rows
                .iter()
                .map(|(name, (amount, _))| format!("\"{name}\",{amount}\n"))
                .collect();
            app.upload(&format!("{name}?columns=name,amount&type.name=text"), lines);
            rows
        });
        let is_pair = rng.bool();
        let report = |steps: &[&str]| -> Value {
            let multiple = if is_pair { "pair" } else { "all" };
            let join = json!({"dataset": "b", "on": ["name", "amount"], "normalize": steps, "multiple": multiple});
            let job = app.run(&json!({"from": "a", "joins": [join], "report": true}));
            app.get(&job_path(&job, "/report")).ok().json()["joins"][0].take()
        };
        let before = matched(&left, &right, &[], is_pair);
        for suggestion in report(&[])["suggestions"].as_array().unwrap() {
            let steps: Vec<_> = suggestion["normalize"]
                .as_array()
                .unwrap()
                .iter()
                .filter_map(Value::as_str)
                .collect();
            let after = matched(&left, &right, &steps, is_pair);
            let changes = |from, to| {
                before
                    .iter()
                    .zip(&after)
                    .filter(|change| *change == (&from, &to))
                    .count()
            };
            assert_eq!(
                (changes(true, false), &json!(changes(false, true))),
                (0, &suggestion["rows_gained"]),
                "{seed}"
            );
            assert_eq!(
                report(&steps)["left"]["matched_rows"],
                after.iter().filter(|has| **has).count(),
                "{seed}"
            );
            checked += 1;
        }
    }
    assert!(checked > 100, "{checked}");
}
