//! What each set of `normalize` steps would gain and risk, found among keys that are kin.

use std::borrow::Cow;

use foldhash::{HashMap, HashMapExt};

use super::census::{ALL_STEPS, Counts, MAY_VANISH};
use super::summary::matches;
use crate::engine::keys;
use crate::formats::lines::{self, Grid};
use crate::model::plan::Join;
use crate::model::spec::{Multiple, Normalize};

/// A set of steps has a bit for each of [`ALL_STEPS`].
const SETS: usize = 1 << ALL_STEPS.len();

pub fn steps(set: usize) -> Vec<Normalize> {
    ALL_STEPS.into_iter().enumerate().filter(|(bit, _)| set >> bit & 1 == 1).map(|(_, step)| step).collect()
}

#[derive(Default)]
pub struct Gain {
    pub rows: u64,
    pub merged: u64,
    /// A row that has a match could be left without one. Such a set is never suggested.
    pub loses_rows: bool,
    /// The first left key for which no smaller set will do, and the right key that it would meet.
    pub example: Option<(i64, [Vec<u8>; 2])>,
}

/// By set.
#[derive(Default)]
pub struct Gains(pub [Gain; SETS]);

fn cells(line: &[u8]) -> Vec<Option<String>> {
    let cell =
        |grid: &Grid, column| lines::text(grid.cell(0, column)).map(|text| String::from_utf8_lossy(&text).into_owned());
    Grid::new(line, 1).map(|grid| (0..grid.width).map(|column| cell(&grid, column)).collect()).unwrap_or_default()
}

impl Gains {
    pub fn of(counts: &Counts, join: &Join) -> Self {
        let mut order: Vec<_> = counts.entries.iter().enumerate().map(|(n, entry)| (entry.kin, n)).collect();
        order.sort_unstable();
        // A suggestion keeps the steps that the join has already.
        let own = (0..SETS).find(|set| steps(*set) == join.normalize).unwrap_or(0);
        let mut sets: Vec<_> = (0..SETS).filter(|set| set & own == own && *set != own).collect();
        sets.sort_by_key(|set| set.count_ones());
        let mut gains = Self::default();
        for kin in order.chunk_by(|a, b| a.0 == b.0).filter(|kin| kin.len() > 1 || kin[0].0 & MAY_VANISH != 0) {
            gains.add(counts, &kin.iter().map(|(_, n)| *n).collect::<Vec<_>>(), &sets, join);
        }
        gains
    }

    fn add(&mut self, counts: &Counts, kin: &[usize], sets: &[usize], join: &Join) {
        let entry = |n: usize| &counts.entries[kin[n]];
        let texts: Vec<_> =
            (0..kin.len()).map(|n| cells(&counts.shown(kin[n], usize::from(entry(n).rows[0] == 0)))).collect();
        let matched = |rows| matches(join.multiple, rows).1[0];
        let mut explained = vec![false; kin.len()];
        for &set in sets {
            let (steps, mut classes) = (steps(set), HashMap::<Vec<Option<Cow<str>>>, Vec<usize>>::new());
            for (n, cells) in texts.iter().enumerate() {
                // Kin agree in their other parts.
                let text_cells = cells.iter().zip(&join.keys).filter(|(_, key)| key.has_text());
                let key: Vec<_> = text_cells.map(|(cell, _)| keys::normalized(cell.as_ref()?, &steps)).collect();
                if join.nulls_match || key.iter().all(Option::is_some) {
                    classes.entry(key).or_default().push(n);
                } else {
                    self.0[set].loses_rows |= matched(entry(n).rows) > 0;
                }
            }
            for class in classes.values().filter(|class| class.len() > 1) {
                let rights = || class.iter().copied().filter(|n| entry(*n).rows[1] > 0);
                let Some(right) = rights().min_by_key(|n| entry(*n).first[1]) else { continue };
                let rows = [0, 1].map(|side| class.iter().map(|n| entry(*n).rows[side]).sum());
                let gain = &mut self.0[set];
                gain.merged += rights().count() as u64 - 1;
                let matched_before: u64 = class.iter().map(|n| matched(entry(*n).rows)).sum();
                gain.rows += matched(rows) - matched_before;
                // Where partners are too few, the rows of one left key may take those that another had.
                let left_keys = class.iter().filter(|n| entry(**n).rows[0] > 0).count();
                gain.loses_rows |=
                    join.multiple == Multiple::Pair && rows[0] > rows[1] && left_keys > 1 && matched_before > 0;
                for &n in class.iter().filter(|n| entry(**n).rows[1] == 0) {
                    if !std::mem::replace(&mut explained[n], true)
                        && gain.example.as_ref().is_none_or(|(first, _)| entry(n).first[0] < *first)
                    {
                        gain.example =
                            Some((entry(n).first[0], [counts.shown(kin[n], 0), counts.shown(kin[right], 1)]));
                    }
                }
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            (own.rows, own.merged) = (own.rows + other.rows, own.merged + other.merged);
            own.loses_rows |= other.loses_rows;
            own.example = own.example.take().into_iter().chain(other.example).min_by_key(|(first, _)| *first);
        }
    }
}
