//! A JSON file in many chunks, which threads convert, against the same file in one, which is read record by record.

use joind::model::read_options::ReadOptions;

use crate::memory_sink::MemorySink;

/// All that an upload keeps of the file, or its error.
fn stored(file: &str, options: &ReadOptions, block_bytes: usize) -> String {
    let mut sink = MemorySink::default();
    match sink.read(file.as_bytes(), options, block_bytes) {
        Ok(read) => {
            let lines = sink.lines();
            let kept = (read.columns, read.nulls, read.warnings, sink.rejects);
            format!("{kept:?}\n{lines}")
        }
        Err(error) => format!("{error:?}"),
    }
}

const KINDS: [&[&str]; 7] = [
    &["0", "-7", "42", "9223372036854775808", "null"],
    &["1.50", "-0.25", "3", "1e5", "2.5E-3", "\"NaN\"", "NaN", "-Infinity"],
    &["true", "false", "null"],
    &[
        r#""""#,
        r#"" a""#,
        r#""a,b""#,
        r#""007""#,
        r#""NA""#,
        r#""2024-01-31""#,
        r#""é}""#,
    ],
    &[
        r#""a\"b\n""#,
        r#""\u00e9""#,
        r#""a text that is longer than two vectors, with a comma""#,
    ],
    &["[]", "[1, 2]", "[1.5,null]"],
    &[r#"{"x": 1}"#, r#"{"y":"a b","x":2}"#, "{}"],
];
const NOT_JSON: [&str; 10] = [
    "01",
    "1.",
    "-",
    "+1",
    "NaNa",
    "nul",
    "truer",
    "\"a\tb\"",
    r#""\ud800""#,
    "1 2",
];

fn random_file(random: &mut fastrand::Rng) -> String {
    let kinds = Vec::from_iter((0..5).map(|_| random.choice(KINDS).unwrap()));
    let space = random.choice(["", " ", " \t"]).unwrap();
    let one_in = random.choice([20, 200, u32::MAX]).unwrap();
    let mut records = Vec::new();
    for _ in 0..60 {
        let mut members = Vec::new();
        for (name, kind) in ["a", "b c", "\\u0063", "d\\\"", "é"].into_iter().zip(&kinds) {
            let (name, values) = match random.u32(..one_in) {
                0 => continue,
                1 => (name, &NOT_JSON[..]),
                2 => (name, random.choice(KINDS).unwrap()),
                3 => (random.choice(["a", "late"]).unwrap(), *kind),
                _ => (name, *kind),
            };
            members.push(format!("\"{name}\":{space}{}", random.choice(values).unwrap()));
        }
        if random.u8(..8) == 0 {
            random.shuffle(&mut members);
        }
        records.push(format!("{{{}}}", members.join(&format!("{space},{space}"))));
    }
    match random.choice(["\n", "\r\n", "\n\n", "", ","]).unwrap() {
        "," => format!("[{}]", records.join(",\n")),
        between => records.join(between),
    }
}

#[test]
fn chunks_change_nothing_that_is_stored() {
    for seed in 0..600 {
        let mut random = fastrand::Rng::with_seed(seed);
        let file = random_file(&mut random);
        let mut options = ReadOptions::default();
        options.set("format", "json").unwrap();
        options
            .set("on_bad_row", if seed % 4 == 0 { "fail" } else { "skip" })
            .unwrap();
        if seed % 5 == 0 {
            options.set("null", "NA").unwrap();
        }
        let whole = stored(&file, &options, file.len() + 1);
        for block_bytes in [1, 500] {
            assert_eq!(stored(&file, &options, block_bytes), whole, "seed {seed}:\n{file}");
        }
    }
}
