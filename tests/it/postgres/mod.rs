//! Compares random expressions with a real PostgreSQL 18: in every row, joind gives the same value or refuses.
//!
//! `JOIND_TEST_POSTGRES` is the URL of a database whose collation is `pg_unicode_fast`, and `psql` must be on the
//! path. `JOIND_TEST_SEED` and `JOIND_TEST_EXPRESSIONS` choose other expressions, or more.

mod grammar;

use std::collections::BTreeMap;
use std::io::Write;
use std::process::Command;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use self::grammar::{COLUMNS, ROWS};
use crate::app::{App, Client};

/// The share of PostgreSQL's values that joind may refuse, mostly for having more than 38 digits.
const MAX_REFUSED: f64 = 0.03;

/// Gives each row's value as JSON, and leaves out the rows in which the expression fails.
const EVALUATE: &str = "
    CREATE FUNCTION pg_temp.evaluate(expression text) RETURNS json LANGUAGE plpgsql AS $$
    DECLARE found json[] := '{}'; one json;
    BEGIN
        FOR wanted IN 0..(SELECT max(id) FROM edges) LOOP
            BEGIN
                EXECUTE format('SELECT json_build_object(''id'', id, ''type'', pg_typeof(value), ''value'', value)
                                FROM (SELECT id, %s AS value FROM edges WHERE id = %s) chosen', expression, wanted) INTO one;
                found := found || one;
            EXCEPTION WHEN OTHERS THEN NULL;
            END;
        END LOOP;
        RETURN to_json(found);
    END $$;";

#[derive(Deserialize)]
struct Row {
    id: usize,
    #[serde(default, rename = "type")]
    ty: String,
    value: Box<RawValue>,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn edges() -> String {
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(["id"].into_iter().chain(COLUMNS.map(|column| column.name))).unwrap();
    for row in 0..ROWS {
        let cells = COLUMNS.map(|column| column.values[row % column.values.len()]);
        table.write_record([row.to_string().as_str()].into_iter().chain(cells)).unwrap();
    }
    String::from_utf8(table.into_inner().unwrap()).unwrap()
}

fn ask_postgres<'a>(expressions: impl Iterator<Item = &'a String>) -> Vec<Vec<Row>> {
    let columns = COLUMNS.map(|column| format!("{} {}", column.name, column.types[1])).join(", ");
    let mut script = tempfile::NamedTempFile::new().unwrap();
    writeln!(script, "SET timezone = 'UTC'; CREATE EXTENSION IF NOT EXISTS fuzzystrmatch; {EVALUATE}").unwrap();
    writeln!(script, "CREATE TEMPORARY TABLE edges (id int, {columns});").unwrap();
    writeln!(script, "COPY edges FROM STDIN (FORMAT csv, HEADER);\n{}\\.", edges()).unwrap();
    for expression in expressions {
        writeln!(script, "SELECT pg_temp.evaluate($sql${expression}$sql$);").unwrap();
    }
    let url = std::env::var("JOIND_TEST_POSTGRES").expect("JOIND_TEST_POSTGRES names no database");
    let output =
        Command::new("psql").args([&url, "-XqAt", "-v", "ON_ERROR_STOP=1", "-f"]).arg(script.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

/// The values in the rows `ids`, without those in which joind refuses the expression, and its last reason.
fn ask_joind(client: &Client, expression: &str, ids: &[usize], refusal: &mut Value) -> Vec<Row> {
    let filter = format!("id IN ({})", ids.iter().map(usize::to_string).collect::<Vec<_>>().join(", "));
    let spec = json!({
        "from": {"dataset": "edges", "where": filter},
        "select": ["id", {"expr": expression, "as": "value"}],
        "output": {"format": "json"},
    });
    let job = client.call("POST", "/v1/jobs?wait=60", spec.to_string()).json();
    if job["status"] == "succeeded" {
        return serde_json::from_slice(&client.result(&job).body).unwrap();
    }
    *refusal = job.get("error").unwrap_or(&job).clone();
    match refusal["code"].as_str() {
        Some("bad_value") if ids.len() > 1 => {
            ids.chunks(ids.len().div_ceil(2)).flat_map(|half| ask_joind(client, expression, half, refusal)).collect()
        }
        Some("bad_value" | "invalid_expression") => Vec::new(),
        _ => panic!("{expression} gives {job}"),
    }
}

/// Whether the last digits of a `numeric` may be rounded once more, to fit 38.
fn is_inexact(expression: &str) -> bool {
    ["/", "sqrt", "exp", "ln", "log10", "power"].iter().any(|operation| expression.contains(operation))
}

fn is_same(expression: &str, theirs: &Row, own: &Row) -> bool {
    let [their_text, own_text] = [theirs, own].map(|row| row.value.get().trim_matches('"'));
    // Times are spelled as ISO 8601 has it, and years past 9999 with a sign.
    let moment = |text: &str| {
        let text = text.trim_start_matches('+').replace("+00:00", "").replace('Z', "");
        if text.contains('.') { text.trim_end_matches('0').to_owned() } else { text }
    };
    match theirs.ty.as_str() {
        _ if their_text == own_text => true,
        "double precision" => their_text.parse::<f64>().is_ok_and(|number| own_text.parse() == Ok(number)),
        "real" => their_text.parse::<f32>().is_ok_and(|number| own_text.parse() == Ok(number)),
        "numeric"
            if is_inexact(expression)
                && their_text.split_once('.').is_some_and(|(_, decimals)| decimals.len() > 16) =>
        {
            let close = |(a, b): (f64, f64)| (a - b).abs() <= 1e-15 * a.abs().max(1.0);
            their_text.parse().ok().zip(own_text.parse().ok()).is_some_and(close)
        }
        // A date plus whole days stays a date.
        "timestamp without time zone" if their_text.strip_suffix("T00:00:00") == Some(own_text) => true,
        time if time.starts_with("time") || time == "date" => moment(their_text) == moment(own_text),
        _ => {
            serde_json::from_str::<Value>(theirs.value.get()).ok().filter(Value::is_array)
                == serde_json::from_str(own.value.get()).ok()
        }
    }
}

#[test]
#[ignore = "it needs PostgreSQL, which .ci/run starts"]
fn an_expression_gives_the_value_of_postgresql_or_is_refused() {
    let mut random = fastrand::Rng::with_seed(setting("JOIND_TEST_SEED", 1));
    let mut expressions = Vec::new();
    for _ in 0..setting("JOIND_TEST_EXPRESSIONS", 5_000) {
        let ty = grammar::any_type(&mut random);
        let depth = random.u32(1..=3);
        let expression = grammar::expression(&mut random, ty, depth);
        // JSON has no spelling for intervals.
        expressions.push(if ty == 'v' { expression.map(|sql| format!("({sql})::text")) } else { expression });
    }
    let expected = ask_postgres(expressions.iter().map(|[_, theirs]| theirs));
    assert_eq!(expected.len(), expressions.len());

    let app = App::start(&[]);
    let types = COLUMNS.map(|column| format!("type.{}={}", column.name, column.types[0])).join("&");
    app.upload(&format!("edges?{types}"), edges());
    let (mut compared, mut values, mut refused) = (0, 0, 0);
    let mut reasons = BTreeMap::new();
    let mut wrong = Vec::new();
    for ([expression, _], theirs) in expressions.iter().zip(&expected).filter(|(_, theirs)| !theirs.is_empty()) {
        let mut refusal = Value::Null;
        let own = ask_joind(&app, expression, &theirs.iter().map(|row| row.id).collect::<Vec<_>>(), &mut refusal);
        compared += usize::from(!own.is_empty());
        values += own.len();
        refused += theirs.len() - own.len();
        if let Some(detail) = refusal["detail"].as_str() {
            let cause: String =
                detail.rsplit("failed: ").next().unwrap().chars().filter(|c| !c.is_numeric()).take(60).collect();
            reasons.entry(cause).or_insert((0, expression)).0 += 1;
        }
        let pairs = own.iter().map(|own| (theirs.iter().find(|row| row.id == own.id).unwrap(), own));
        if let Some((theirs, own)) = pairs.into_iter().find(|(theirs, own)| !is_same(expression, theirs, own)) {
            wrong
                .push(format!("{expression} in row {}: {}, not {} ({})\n", own.id, own.value, theirs.value, theirs.ty));
        }
    }
    for (cause, (count, example)) in reasons {
        println!("refused {count} times: {cause}, as in {example}");
    }
    println!("{compared} expressions and {values} values compared, {refused} values refused");
    assert!(wrong.is_empty(), "{} differ:\n{}", wrong.len(), wrong.concat());
    assert!((refused as f64) < MAX_REFUSED * values as f64);
}
