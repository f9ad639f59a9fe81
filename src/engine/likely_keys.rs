//! Finds the columns by which two tables would join, from their values.

use std::hash::BuildHasher;
use std::ops::Range;

use arrow::array::AsArray;
use foldhash::{HashMap, HashMapExt};

use super::flow::{self, Drive};
use super::terms::{Getter, Slots};
use super::{Context, Engine, keys, scan};
use crate::formats::batch::Batch;
use crate::formats::value::plain::Number;
use crate::model::dataset::Table;
use crate::model::plan::{Compare, Source, Term};
use crate::model::report::{LikelyKey, LikelyKeys};
use crate::model::spec::Relationship;
use crate::model::{Kind, Result};
use crate::parallel::{self, Emit};

/// Only so many columns of each table are looked at: one bit each.
const COLUMNS: usize = 128;
const LEFT_CELLS: u64 = 400_000;
const RIGHT_CELLS: u64 = 80_000_000;
const ITEMS: usize = 20;

/// Calls `each` with a hash of every value and its column, for about `cells` of a table's cells, evenly spread.
/// Returns how many rows that was.
fn sample(
    cx: Context,
    table: &Table,
    cells: u64,
    wanted: &(dyn Fn(u64) -> bool + Sync),
    mut each: impl FnMut(u64, usize) + Send,
) -> Result<u64> {
    let columns = &table.columns[..table.columns.len().min(COLUMNS)];
    let text = |(column, own): (usize, &crate::model::Column)| {
        Getter::text(&Term { source: Source::Field { input: 0, column }, ty: own.ty.clone() }, &cx.control.stop)
    };
    let (getters, mut slots) = (columns.iter().enumerate().map(text).collect::<Result<Vec<_>>>()?, Slots::default());
    getters.iter().for_each(|getter| getter.needs(&mut slots));
    let share = (cells as f64 / (table.rows() * columns.len() as u64).max(1) as f64)
        .min((8 * cells) as f64 / table.bytes().max(1) as f64 * 4.0);
    let picked = |rows: Range<u64>| {
        let step = (rows.end - rows.start) as f64 / share;
        share >= 1.0 || rows.start == 0 || (rows.start as f64 / step).floor() < (rows.end as f64 / step).floor()
    };
    let hasher = foldhash::quality::FixedState::default();
    let hash = |batch: Batch, emit: Emit<(usize, Vec<(u64, usize)>)>| {
        let mut hashes = Vec::new();
        for (n, (getter, column)) in getters.iter().zip(columns).enumerate() {
            let fractional = matches!(column.ty.kind(), Kind::Decimal | Kind::Float);
            for text in getter.get(&slots, &batch)?.as_string::<i32>().iter().flatten() {
                let plain = fractional
                    && text.contains('.')
                    && Number::read(text.as_bytes()).is_some_and(|number| number.exponent.is_none());
                let text = if plain { text.trim_end_matches('0').trim_end_matches('.') } else { text };
                hashes
                    .extend(Some((hasher.hash_one(keys::normalized(text, &[])), n)).filter(|(hash, _)| wanted(*hash)));
            }
        }
        emit((batch.rows, hashes))
    };
    let mut rows = 0;
    flow::run(cx, &|drive: Drive| scan::scan_table(cx, table, &slots, &picked, drive), hash, |(count, hashes)| {
        rows += count as u64;
        hashes.into_iter().for_each(|(hash, column)| each(hash, column));
        Ok(())
    })?;
    Ok(rows)
}

#[derive(Clone, Default)]
struct Overlap {
    rows: u64,
    values: u64,
    repeats: [bool; 2],
}

impl Engine {
    pub fn need_for_likely_keys(left: &Table, _: &Table) -> crate::memory::Need {
        crate::memory::Need::exactly((left.bytes() as usize * 16).min(48 << 20))
    }

    pub fn likely_keys(&self, left: &Table, right: &Table, _: usize, stop: &crate::stop::Stop) -> Result<LikelyKeys> {
        self.with_context(stop, |cx| likely_keys(Context { threads: parallel::cores(), ..cx }, left, right))
    }
}

fn likely_keys(cx: Context, left: &Table, right: &Table) -> Result<LikelyKeys> {
    let mut counts = HashMap::<(u64, usize), u64>::new();
    let left_rows =
        sample(cx, left, LEFT_CELLS, &|_| true, |hash, column| *counts.entry((hash, column)).or_default() += 1)?;
    let known: foldhash::HashSet<_> = counts.keys().map(|(hash, _)| *hash).collect();
    // For each value, the right columns that have it, and those that have it more than once.
    let mut found = HashMap::<u64, [u128; 2]>::new();
    let right_rows = sample(cx, right, RIGHT_CELLS, &|hash| known.contains(&hash), |hash, column| {
        let [once, twice] = found.entry(hash).or_default();
        *twice |= *once & 1 << column;
        *once |= 1 << column;
    })?;
    let mut overlaps = vec![Overlap::default(); COLUMNS * COLUMNS];
    for ((hash, own), rows) in counts {
        let [once, twice] = found.get(&hash).copied().unwrap_or_default();
        for other in (0..right.columns.len().min(COLUMNS)).filter(|other| once >> other & 1 == 1) {
            let overlap = &mut overlaps[own * COLUMNS + other];
            (overlap.rows, overlap.values) = (overlap.rows + rows, overlap.values + 1);
            overlap.repeats = [overlap.repeats[0] || rows > 1, overlap.repeats[1] || twice >> other & 1 == 1];
        }
    }
    let item = |(n, overlap): (usize, Overlap)| {
        let (own, other) = (left.columns.get(n / COLUMNS)?, right.columns.get(n % COLUMNS)?);
        Compare::of(&own.ty, &other.ty).filter(|_| overlap.rows > 0)?;
        // A sample of a column without repeats holds only its share of the values.
        let unseen = if overlap.repeats[1] { 1.0 } else { right.rows() as f64 / right_rows as f64 };
        let (match_rate, relationship) = (
            (overlap.rows as f64 / left_rows as f64 * unseen).min(1.0),
            Relationship::of(overlap.repeats[0], overlap.repeats[1]),
        );
        let key = LikelyKey {
            left: own.name.clone(),
            right: other.name.clone(),
            match_rate,
            matched_values: overlap.values,
            relationship,
        };
        Some((likelihood(&key, &overlap, own.ty.kind(), right_rows), key))
    };
    let mut items: Vec<_> = overlaps.into_iter().enumerate().filter_map(item).collect();
    items.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    let items = items.into_iter().take(ITEMS).map(|(_, key)| key).collect();
    let sampled =
        left_rows < left.rows() || right_rows < right.rows() || left.columns.len().max(right.columns.len()) > COLUMNS;
    Ok(LikelyKeys { items, sampled })
}

/// How likely a person is to pick a pair. Only the order of these numbers means anything.
///
/// A few small numbers are found in any column of ids, so a match counts for more the more values take part in it.
fn likelihood(key: &LikelyKey, overlap: &Overlap, kind: Kind, right_rows: u64) -> f64 {
    let evidence = key.match_rate * (overlap.values as f64).ln_1p();
    let uniqueness = match overlap.repeats {
        [_, false] => 1.0,
        [false, true] => 0.8,
        [true, true] => 0.5,
    };
    let share_of_right = if overlap.repeats[1] { 1.0 } else { overlap.values as f64 / right_rows as f64 };
    // Amounts, times and flags are seldom keys.
    let kind = if matches!(kind, Kind::Text | Kind::Integer | Kind::Date | Kind::Binary) { 1.0 } else { 0.6 };
    evidence * uniqueness * (1.0 + share_of_right.sqrt()) * kind * name_likeness(&key.left, &key.right)
}

fn name_likeness(left: &str, right: &str) -> f64 {
    let letters = |name: &str| name.to_lowercase().replace(|character: char| !character.is_alphanumeric(), "");
    match (letters(left), letters(right)) {
        // Each table may have an id of its own.
        (left, right) if left == "id" && right == "id" => 1.1,
        (left, right) if left == right => 2.0,
        (left, right) if left.len().min(right.len()) > 1 && (left.ends_with(&right) || right.ends_with(&left)) => 1.6,
        _ => 1.0,
    }
}
