//! Random tables for `naive`: their rows, and their files with the keys in several spellings.

use fastrand::Rng;

#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    Integer,
    Decimal,
    Float,
    Text,
    /// Text in any letter case and with stray zeros, for `normalize`.
    Untidy,
}

pub struct Row {
    pub number: usize,
    pub keys: [Option<u32>; 2],
    pub time: Option<i64>,
    pub pad: String,
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn rows(rng: &mut Rng, count: usize, keys: u32, row_bytes: usize) -> Vec<Row> {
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

pub fn file(rng: &mut Rng, rows: &[Row], spelling: Spelling) -> String {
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

pub fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
