//! Seeded columns of short, long, fractional, negative and exponent numbers. Whatever type such a column gets, a job
//! agrees with exact arithmetic or is refused.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::app::{Client, with_and_without_optimizer};
use crate::naive_tables::pick;
use crate::random_joins::scale;

/// More digits than any number here has on either side of its point.
const PLACES: usize = 60;

/// A number's digits at fixed places, each with its sign. These compare as the numbers do.
fn exact(number: &str) -> Vec<i8> {
    let sign = if number.starts_with('-') { -1 } else { 1 };
    let unsigned = number.trim_start_matches('-');
    let (mantissa, exponent) = unsigned.split_once('e').unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let first = (PLACES - whole.len()).saturating_add_signed(-exponent.parse::<isize>().unwrap());
    let mut places = vec![0; 2 * PLACES];
    for (place, digit) in places[first..].iter_mut().zip(whole.bytes().chain(fraction.bytes())) {
        *place = sign * (digit - b'0') as i8;
    }
    places
}

/// Long numbers differ in their last digit alone, which a float would lose.
fn number(rng: &mut Rng, shapes: &[u8]) -> String {
    let sign = pick(rng, &["", "", "-"]);
    let (short, last) = (rng.u8(8..12), rng.u8(1..3));
    let long = |digits: usize| format!("{}{last}", &"1234567890".repeat(5)[..digits - 1]);
    let unsigned = match pick(rng, shapes) {
        0 => short.to_string(),
        1 => format!("{short}.5"),
        2 => format!("{short}.50"),
        3 => format!("{short}.5e{}", pick(rng, &["+0", "+1", "-1"])),
        4 => long(19),
        5 => long(38),
        6 => long(40),
        _ => format!("{short}.{}", long(45)),
    };
    format!("{sign}{unsigned}")
}

fn column(rng: &mut Rng) -> Vec<String> {
    let shapes = [rng.u8(0..3), rng.u8(0..8), rng.u8(0..8)];
    Vec::from_iter((0..6).map(|_| number(rng, &shapes)))
}

/// As CSV or as JSON lines.
fn file(rng: &mut Rng, numbers: &[String]) -> String {
    if rng.bool() {
        format!("x\n{}\n", numbers.join("\n"))
    } else {
        Vec::from_iter(numbers.iter().map(|number| format!("{{\"x\": {number}}}\n"))).concat()
    }
}

/// Stores two parts of a column as one upload, as an append or for a union. Returns what a job reads them from.
fn source(client: &Client, rng: &mut Rng, parts: &[Vec<String>; 2]) -> Value {
    let way = rng.u8(0..3);
    if way == 0 {
        client.upload("t", file(rng, &parts.concat()));
        return json!("t");
    }
    client.upload("t", file(rng, &parts[0]));
    if way == 1 {
        client.call("POST", "/v1/datasets/t/rows", file(rng, &parts[1])).ok();
        return json!("t");
    }
    client.upload("u", file(rng, &parts[1]));
    json!({"union": ["t", "u"]})
}

/// The cells of a job's result, or nothing where it is refused for its values.
fn cells(client: &Client, spec: &Value) -> Option<Vec<String>> {
    let answer = client.call("POST", "/v1/jobs", spec.to_string());
    let job = match answer.status {
        202 => client.ended(&answer.json()),
        _ => json!({"error": answer.json()}),
    };
    if let Some(code) = job["error"]["code"].as_str() {
        assert!(matches!(code, "bad_value" | "ambiguous_values"), "{spec}: {job}");
        return None;
    }
    let result = client.result(&job).text();
    Some(Vec::from_iter(
        result
            .lines()
            .skip(1)
            .flat_map(|line| line.split(','))
            .map(String::from),
    ))
}

fn those(values: &[Vec<i8>], mut holds: impl FnMut(&[i8]) -> bool) -> Vec<Vec<i8>> {
    Vec::from_iter(values.iter().filter(|value| holds(value.as_slice())).cloned())
}

#[test]
fn numbers_of_any_length_are_ordered_and_matched_by_value_or_refused() {
    let apps = with_and_without_optimizer(&[]);
    let (mut asked, mut answered) = (0, 0);
    for (seed, client) in (0..60 * scale()).zip(apps.iter().cycle()) {
        let rng = &mut Rng::with_seed(seed);
        let parts = [column(rng), column(rng)];
        let from = source(client, rng, &parts);
        let keys = column(rng);
        client.upload("keys", file(rng, &keys));
        let numbers = parts.concat();
        let context = format!("seed {seed}: {numbers:?} and the keys {keys:?}");
        assert_eq!(
            cells(client, &json!({"from": from})).as_ref(),
            Some(&numbers),
            "{context}"
        );

        let values = Vec::from_iter(numbers.iter().map(|number| exact(number)));
        let mut sorted = values.clone();
        sorted.sort();
        let bound = exact("9.5");
        let mut seen = BTreeSet::new();
        let extremes = json!([{"expr": "min(x)", "as": "least"}, {"expr": "max(x)", "as": "most"}]);
        let trials = [
            (
                json!({"group_by": [], "select": extremes}),
                vec![sorted[0].clone(), sorted[sorted.len() - 1].clone()],
            ),
            (json!({"order_by": ["x"]}), sorted),
            (
                json!({"where": "x > 9.5"}),
                those(&values, |value| value > bound.as_slice()),
            ),
            (json!({"where": "x = 9.5"}), those(&values, |value| value == bound)),
            (
                json!({"distinct": true}),
                those(&values, |value| seen.insert(value.to_vec())),
            ),
            (
                json!({"joins": [{"dataset": "keys", "type": "semi", "on": "x"}]}),
                those(&values, |value| keys.iter().any(|key| exact(key) == value)),
            ),
        ];
        for (mut spec, expected) in trials {
            spec["from"] = from.clone();
            asked += 1;
            if let Some(cells) = cells(client, &spec) {
                answered += 1;
                let is_exact = cells.iter().map(|cell| exact(cell)).eq(expected);
                assert!(is_exact, "{context}: {spec} gave {cells:?}");
            }
        }
    }
    assert!(answered * 4 > asked, "only {answered} of {asked} jobs were answered");
}
