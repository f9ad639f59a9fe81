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

/// Gives the value for each of three groups, or none where the expression fails.
const AGGREGATE: &str = "
    CREATE FUNCTION pg_temp.aggregate(expression text) RETURNS json LANGUAGE plpgsql AS $$
    DECLARE found json;
    BEGIN
        EXECUTE format('SELECT json_agg(json_build_object(''id'', id, ''type'', pg_typeof(value), ''value'', value) ORDER BY id)
                        FROM (SELECT id %% 3 AS id, %s AS value FROM edges GROUP BY 1) grouped', expression) INTO found;
        RETURN found;
    EXCEPTION WHEN OTHERS THEN RETURN '[]';
    END $$;";

#[derive(Deserialize)]
struct Row {
    id: usize,
    #[serde(rename = "type")]
    ty: String,
    value: Box<RawValue>,
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn edges() -> String {
    let mut table = format!("id,{}\n", COLUMNS.map(|column| column.name).join(","));
    for row in 0..ROWS {
        let cells = COLUMNS.map(|column| column.values[row % column.values.len()]);
        let quoted = cells.map(|cell| {
            if cell.is_empty() {
                String::new()
            } else {
                format!("\"{cell}\"")
            }
        });
        table += &format!("{row},{}\n", quoted.join(","));
    }
    table
}

/// `function` is `evaluate` or `aggregate`.
fn ask_postgres<'a>(function: &str, expressions: impl Iterator<Item = &'a String>) -> Vec<Vec<Row>> {
    let columns = COLUMNS
        .map(|column| format!("{} {}", column.name, column.types[1]))
        .join(", ");
    let mut script = tempfile::NamedTempFile::new().unwrap();
    writeln!(
        script,
        "SET timezone = 'UTC'; CREATE EXTENSION IF NOT EXISTS fuzzystrmatch; {EVALUATE} {AGGREGATE}"
    )
    .unwrap();
    writeln!(script, "CREATE TEMPORARY TABLE edges (id int, {columns});").unwrap();
    writeln!(script, "COPY edges FROM STDIN (FORMAT csv, HEADER);\n{}\\.", edges()).unwrap();
    for expression in expressions {
        writeln!(script, "SELECT pg_temp.{function}($sql${expression}$sql$);").unwrap();
    }
    let url = std::env::var("JOIND_TEST_POSTGRES").expect("JOIND_TEST_POSTGRES names no database");
    // Two scripts cannot create the extension at once.
    static TURN: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _turn = TURN.lock();
    let output = Command::new("psql")
        .args([&url, "-XqAt", "-v", "ON_ERROR_STOP=1", "-f"])
        .arg(script.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

/// What joind makes of one expression: a value for each row in which it is not refused, and why it was.
#[derive(Default)]
struct Found {
    values: BTreeMap<usize, String>,
    refusal: Option<String>,
}

/// Where a job fails, it is run again with fewer expressions, and then with fewer rows.
fn ask_joind(client: &Client, expressions: &mut [(&str, Found)], ids: &[usize]) {
    let filter = format!(
        "id IN ({})",
        ids.iter().map(usize::to_string).collect::<Vec<_>>().join(", ")
    );
    let select = expressions
        .iter()
        .enumerate()
        .map(|(n, (sql, _))| json!({"expr": sql, "as": n.to_string()}));
    let spec = json!({"from": {"dataset": "edges", "where": filter}, "select": Vec::from_iter(select), "output": {"format": "json"}});
    let job = client.call("POST", "/v1/jobs?wait=60", spec.to_string()).json();
    if job["status"] == "succeeded" {
        let rows: Vec<BTreeMap<usize, Box<RawValue>>> = serde_json::from_slice(&client.result(&job).body).unwrap();
        for (id, row) in ids.iter().zip(rows) {
            row.into_iter()
                .for_each(|(n, value)| _ = expressions[n].1.values.insert(*id, value.get().into()));
        }
        return;
    }
    let error = job.get("error").unwrap_or(&job);
    assert!(
        error["code"] == "bad_value" || error["code"] == "invalid_expression",
        "{spec} gives {job}"
    );
    if let [(_, found)] = expressions {
        found.refusal = error["detail"].as_str().map(String::from);
        if error["code"] == "bad_value" && ids.len() > 1 {
            ids.chunks(ids.len().div_ceil(2))
                .for_each(|half| ask_joind(client, expressions, half));
        }
    } else {
        expressions
            .chunks_mut(expressions.len().div_ceil(2))
            .for_each(|half| ask_joind(client, half, ids));
    }
}

/// Whether the last digits of a `numeric` may be rounded once more, to fit 38.
fn is_inexact(expression: &str) -> bool {
    [
        "/", "avg", "var_", "variance", "stddev", "sqrt", "exp", "ln", "log", "pow",
    ]
    .iter()
    .any(|operation| expression.contains(operation))
}

fn is_same(expression: &str, theirs: &Row, own: &str) -> bool {
    let [their_text, own_text] = [theirs.value.get(), own].map(|json| json.trim_matches('"'));
    // Times are spelled as ISO 8601 has it, and years past 9999 with a sign.
    let moment = |text: &str| {
        let text = text.trim_start_matches('+').replace("+00:00", "").replace('Z', "");
        if text.contains('.') {
            text.trim_end_matches('0').to_owned()
        } else {
            text
        }
    };
    match theirs.ty.as_str() {
        // The two spell intervals otherwise in JSON. Those that are cast to text are compared.
        "interval" => true,
        _ if their_text == own_text => true,
        "double precision" => their_text
            .parse::<f64>()
            .is_ok_and(|number| own_text.parse() == Ok(number)),
        "real" => their_text
            .parse::<f32>()
            .is_ok_and(|number| own_text.parse() == Ok(number)),
        "numeric" if their_text.len() > 38 && their_text.trim_end_matches('0') == own_text.trim_end_matches('0') => {
            true
        }
        "numeric"
            if is_inexact(expression)
                && their_text
                    .split_once('.')
                    .is_some_and(|(_, decimals)| decimals.len() > 16) =>
        {
            let close = |(a, b): (f64, f64)| (a - b).abs() <= 1e-15 * a.abs().max(1.0);
            their_text.parse().ok().zip(own_text.parse().ok()).is_some_and(close)
        }
        // A date plus whole days stays a date.
        "timestamp without time zone" if their_text.strip_suffix("T00:00:00") == Some(own_text) => true,
        time if time.starts_with("time") || time == "date" => moment(their_text) == moment(own_text),
        _ => {
            serde_json::from_str::<Value>(theirs.value.get())
                .ok()
                .filter(Value::is_array)
                == serde_json::from_str(own).ok()
        }
    }
}

fn start_with_edges() -> App {
    let app = App::start(&[]);
    let types = COLUMNS.map(|column| format!("type.{}={}", column.name, column.types[0]));
    app.upload(&format!("edges?{}", types.join("&")), edges());
    app
}

#[test]
#[ignore = "it needs PostgreSQL, which .ci/run starts"]
fn an_aggregate_gives_the_value_of_postgresql() {
    let numbers = [
        "i1",
        "i2",
        "n1",
        "n2",
        "n1 * n1",
        "n1 / 7",
        "CASE WHEN b1 THEN n1 ELSE i1 END",
        "i1::float8 / 4",
    ];
    let mut expressions = vec![
        "count(*)".to_owned(),
        "sum(i1) / count(*)".into(),
        "round(avg(n1), 2)".into(),
    ];
    for clause in ["", " FILTER (WHERE i1 > 0)", " FILTER (WHERE false)"] {
        let mut add = |functions: &[&str], operands: &[&str], after: &str| {
            for (function, operand) in functions
                .iter()
                .flat_map(|function| operands.iter().map(move |operand| (function, operand)))
            {
                expressions.push(format!("({function}{operand}){clause}){after}"));
            }
        };
        add(&["sum(", "avg(", "sum(DISTINCT ", "avg(DISTINCT "], &numbers, "");
        add(
            &["sum(", "avg(", "max("],
            &["s1 - s2", "i1 * INTERVAL '1 month 1 hour'"],
            "::text",
        );
        add(&["count(", "count(DISTINCT "], &COLUMNS.map(|column| column.name), "");
        add(&["min(", "max("], &["i2", "n2", "f1", "t1", "d1", "s1", "z1", "h1"], "");
        add(&["bool_and(", "bool_or("], &["b1", "i1 > 1"], "");
        add(&["array_agg("], &["i1", "t1", "b1", "d2"], "");
        add(&["string_agg("], &["t1, ', '", "t2, NULL"], "");
        add(&["every("], &["b1"], "");
        let deviations = ["stddev(", "stddev_samp(", "stddev_pop(", "stddev(DISTINCT "];
        let variances = ["variance(", "var_samp(", "var_pop("];
        add(&deviations, &["i2", "n2", "n1 * n1"], "");
        for functions in [&deviations[..], &variances[..]] {
            add(
                functions,
                &["i1", "n1", "i1 / 7.0", "CASE WHEN b1 THEN n1 ELSE i1 END"],
                "",
            );
            // PostgreSQL rounds floats after each row.
            add(functions, &["i1::float8 / 4"], "::real");
        }
        for direction in ["", " DESC", " NULLS FIRST", " DESC NULLS LAST"] {
            let within = |call: &str| format!("{call} WITHIN GROUP (ORDER BY ");
            let mut add_ordered = |functions: &[&str], keys: &[&str], after: &str| {
                for key in keys {
                    add(functions, &[format!("{key}{direction}").as_str()], after);
                }
            };
            for fraction in ["0", "0.3", "0.5", "1"] {
                let [cont, disc] = ["cont", "disc"].map(|kind| within(&format!("percentile_{kind}({fraction})")));
                add_ordered(&[&cont], &["i1", "i2", "n2"], "");
                add_ordered(&[&cont], &["i1 * INTERVAL '1 month 1 hour'"], "::text");
                add_ordered(&[&disc], &["n1", "t1", "d1"], "");
            }
            add_ordered(&[&within("mode()")], &["i1 % 2", "t2", "b1"], "");
            let collecting = ["array_agg(id ORDER BY ", "string_agg(t1, ', ' ORDER BY "];
            add_ordered(&collecting, &["n1 DESC, id", "f1, id", "t2, id", "nullif(id, 4)"], "");
            add_ordered(&["array_agg(DISTINCT b1 ORDER BY "], &["b1"], "");
        }
    }
    let app = start_with_edges();
    let mut wrong = Vec::new();
    for (sql, theirs) in expressions.iter().zip(ask_postgres("aggregate", expressions.iter())) {
        let spec = json!({
            "from": "edges", "group_by": [{"expr": "id % 3", "as": "third"}], "select": [{"expr": sql, "as": "value"}],
            "output": {"format": "json"},
        });
        let job = app.call("POST", "/v1/jobs?wait=60", spec.to_string()).json();
        if job["status"] != "succeeded" || theirs.is_empty() {
            wrong.push(format!("{sql} fails in one: {}\n", job.get("error").unwrap_or(&job)));
            continue;
        }
        let own: Vec<BTreeMap<String, Box<RawValue>>> = serde_json::from_slice(&app.result(&job).body).unwrap();
        for (theirs, own) in theirs
            .iter()
            .zip(own)
            .filter(|(theirs, own)| !is_same(sql, theirs, own["value"].get()))
        {
            wrong.push(format!(
                "{sql} in group {}: {}, not {}\n",
                theirs.id, own["value"], theirs.value
            ));
        }
    }
    assert!(wrong.is_empty(), "{} differ:\n{}", wrong.len(), wrong.concat());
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
        expressions.push(if ty == 'v' {
            expression.map(|sql| format!("({sql})::text"))
        } else {
            expression
        });
    }
    let expected = ask_postgres("evaluate", expressions.iter().map(|[_, theirs]| theirs));
    assert_eq!(expected.len(), expressions.len());

    let app = start_with_edges();
    let mut by_rows = BTreeMap::<Vec<usize>, Vec<_>>::new();
    for ([expression, _], theirs) in expressions
        .iter()
        .zip(&expected)
        .filter(|(_, theirs)| !theirs.is_empty())
    {
        by_rows
            .entry(theirs.iter().map(|row| row.id).collect())
            .or_default()
            .push((expression.as_str(), theirs));
    }
    let (mut compared, mut values, mut refused) = (0, 0, 0);
    let mut reasons = BTreeMap::new();
    let mut wrong = Vec::new();
    for (ids, cases) in by_rows
        .iter()
        .flat_map(|(ids, cases)| cases.chunks(16).map(move |cases| (ids, cases)))
    {
        let mut answers: Vec<_> = cases
            .iter()
            .map(|(expression, _)| (*expression, Found::default()))
            .collect();
        ask_joind(&app, &mut answers, ids);
        for ((expression, found), (_, theirs)) in answers.into_iter().zip(cases) {
            compared += usize::from(!found.values.is_empty());
            values += found.values.len();
            refused += theirs.len() - found.values.len();
            if let Some(detail) = found.refusal {
                let cause = detail
                    .rsplit("failed: ")
                    .next()
                    .unwrap()
                    .chars()
                    .filter(|c| !c.is_numeric())
                    .take(60);
                reasons.entry(String::from_iter(cause)).or_insert((0, expression)).0 += 1;
            }
            let mut pairs = theirs
                .iter()
                .filter_map(|theirs| Some((theirs, found.values.get(&theirs.id)?)));
            if let Some((theirs, own)) = pairs.find(|(theirs, own)| !is_same(expression, theirs, own)) {
                wrong.push(format!(
                    "{expression} in row {}: {own}, not {} ({})\n",
                    theirs.id, theirs.value, theirs.ty
                ));
            }
        }
    }
    for (cause, (count, example)) in reasons {
        println!("refused {count} times: {cause}, as in {example}");
    }
    println!("{compared} expressions and {values} values compared, {refused} values refused");
    assert!(wrong.is_empty(), "{} differ:\n{}", wrong.len(), wrong.concat());
    assert!((refused as f64) < MAX_REFUSED * values as f64);
}
