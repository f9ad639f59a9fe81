//! What each set of `normalize` steps would gain and risk.
//!
//! Only keys of one *family* can ever become equal: those that are so with all steps at once. So each family is
//! tried by itself, with every set.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::sync::Arc;

use arrow::array::{Array, AsArray, Int64Array};
use arrow::datatypes::{DataType, Int64Type};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::counts::{Counts, KeyTally, Matches};
use crate::engine::exec::layout::Slot;
use crate::engine::keys;
use crate::engine::keys::shown;
use crate::model::Result;
use crate::model::join::{Join, Key};
use crate::model::side::{Side, Sides};
use crate::model::spec::Normalize;
use crate::runtime::stop::Stop;

const ALL_STEPS: [Normalize; 5] = [
    Normalize::Trim,
    Normalize::Case,
    Normalize::Accents,
    Normalize::Zeros,
    Normalize::Punctuation,
];
/// A set of steps is a number with a bit for each of [`ALL_STEPS`].
const SET_COUNT: usize = 1 << ALL_STEPS.len();
/// This bit is set in a family whose keys have a text of which the steps may leave nothing.
const MAY_VANISH: i64 = 1;

fn steps_of(set: usize) -> Vec<Normalize> {
    ALL_STEPS
        .into_iter()
        .enumerate()
        .filter(|(bit, _)| set >> bit & 1 == 1)
        .map(|(_, step)| step)
        .collect()
}

/// Each row's family: a hash of its key's texts in their barest form, and of the key's other parts as they are.
pub fn family_slot(key: &Key, side: Side) -> Slot {
    let (text_parts, other_parts): (Vec<_>, Vec<_>) = key.parts.iter().cloned().partition(|part| part.has_text());
    let by_value = keys::join_key(
        &Key {
            parts: other_parts,
            ..key.clone()
        },
        side,
    );
    let arguments = [by_value]
        .into_iter()
        .chain(text_parts.iter().map(|part| Slot::text(&part.exprs[side])))
        .collect();
    Slot::hidden("family", DataType::Int64, arguments, |arguments, rows| {
        let hasher = foldhash::quality::FixedState::default();
        let integers = arguments[0].as_primitive_opt::<Int64Type>();
        let bytes = arguments[0].as_binary_opt::<i32>();
        let text_parts: Vec<_> = arguments[1..].iter().map(|texts| texts.as_string::<i32>()).collect();
        let family = |row: usize| {
            let mut hash = hasher.hash_one((integers.map(|keys| keys.value(row)), bytes.map(|keys| keys.value(row))));
            let mut may_vanish = false;
            for texts in &text_parts {
                let bare = if texts.is_valid(row) {
                    keys::normalized(texts.value(row), &ALL_STEPS)
                } else {
                    None
                };
                may_vanish |= bare.is_none();
                // Without `punctuation`, the step `zeros` makes `0-` into `-`, so here a last zero goes too.
                hash = hasher.hash_one((hash, bare.as_deref().map(|bare| bare.trim_start_matches('0'))));
            }
            (hash.cast_signed() & !MAY_VANISH) | if may_vanish { MAY_VANISH } else { 0 }
        };
        Ok(Arc::new(Int64Array::from_iter_values((0..rows).map(family))))
    })
}

pub fn is_mostly_one_family(counts: &Counts) -> bool {
    let mut sizes = HashMap::<i64, usize>::default();
    for tally in counts.tallies() {
        *sizes.entry(tally.family).or_default() += 1;
    }
    sizes.into_values().any(|size| size > counts.tallies().len() / 2)
}

#[derive(Default, Serialize, Deserialize)]
pub struct Gain {
    pub rows: u64,
    pub merged_keys: u64,
    /// A row that has a match could be left without one.
    loses_rows: bool,
    /// The first left key for which no smaller set will do, with its ordinal, and the right key that it would meet.
    example: Option<(i64, Sides<Vec<u8>>)>,
}

/// By set.
#[derive(Default, Serialize, Deserialize)]
pub struct Gains([Gain; SET_COUNT]);

/// One key of a family.
struct FamilyKey<'a> {
    id: usize,
    tally: &'a KeyTally,
    texts: Vec<Option<String>>,
    /// A smaller set gives it a match already.
    is_explained: bool,
}

impl Gains {
    /// Nothing where a family has a key that is too long to have been kept whole.
    pub fn of(counts: &Counts, join: &Join, stop: &Stop) -> Result<Option<Self>> {
        // A suggestion keeps the steps that the join has already.
        let own = (0..SET_COUNT)
            .find(|set| steps_of(*set) == join.key().normalize)
            .unwrap_or(0);
        let mut sets: Vec<_> = (0..SET_COUNT).filter(|set| set & own == own && *set != own).collect();
        sets.sort_by_key(|set| set.count_ones());
        let mut by_family: Vec<_> = counts
            .tallies()
            .iter()
            .enumerate()
            .map(|(id, tally)| (tally.family, id))
            .collect();
        by_family.sort_unstable();
        let mut gains = Self::default();
        for family in by_family.chunk_by(|(family, _), (next, _)| family == next) {
            if family.len() == 1 && family[0].0 & MAY_VANISH == 0 {
                continue;
            }
            let mut members: Vec<_> = family
                .iter()
                .map(|(_, id)| FamilyKey::new(counts, *id, join.key()))
                .collect();
            if members
                .iter()
                .flat_map(|member| member.texts.iter().flatten())
                .any(|text| shown::is_cut(text))
            {
                return Ok(None);
            }
            for &set in &sets {
                gains.0[set].add_family(&mut members, &steps_of(set), counts, join, stop)?;
            }
        }
        Ok(Some(gains))
    }

    pub fn merge(&mut self, other: Self) {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            own.rows += other.rows;
            own.merged_keys += other.merged_keys;
            own.loses_rows |= other.loses_rows;
            own.example = own
                .example
                .take()
                .into_iter()
                .chain(other.example)
                .min_by_key(|(ordinal, _)| *ordinal);
        }
    }

    /// The sets that gain rows which no smaller one does, and lose none, each with an example.
    pub fn worth_suggesting(&self) -> impl Iterator<Item = (Vec<Normalize>, &Gain, &Sides<Vec<u8>>)> {
        let safe = self
            .0
            .iter()
            .enumerate()
            .filter(|(_, gain)| gain.rows > 0 && !gain.loses_rows);
        safe.filter_map(|(set, gain)| Some((steps_of(set), gain, &gain.example.as_ref()?.1)))
    }
}

impl<'a> FamilyKey<'a> {
    fn new(counts: &'a Counts, id: usize, key: &Key) -> Self {
        let tally = &counts.tallies()[id];
        let parts = shown::parts(&counts.shown(id, if tally.rows.left > 0 { Side::Left } else { Side::Right }));
        // The members of a family agree in their other parts.
        let texts = parts
            .into_iter()
            .zip(&key.parts)
            .filter(|(_, part)| part.has_text())
            .map(|(text, _)| text);
        Self {
            id,
            tally,
            texts: texts.collect(),
            is_explained: false,
        }
    }
}

impl Gain {
    fn add_family(
        &mut self,
        members: &mut [FamilyKey],
        steps: &[Normalize],
        counts: &Counts,
        join: &Join,
        stop: &Stop,
    ) -> Result<()> {
        let mut classes = HashMap::<Vec<Option<Cow<str>>>, Vec<usize>>::default();
        for (position, member) in members.iter().enumerate() {
            stop.check()?;
            let key: Vec<_> = member
                .texts
                .iter()
                .map(|text| keys::normalized(text.as_ref()?, steps))
                .collect();
            if join.key().nulls_match || key.iter().all(Option::is_some) {
                classes.entry(key).or_default().push(position);
            } else {
                self.loses_rows |= Matches::of(join.multiple(), member.tally.rows).pairs > 0;
            }
        }
        let merged_classes: Vec<_> = classes.into_values().filter(|class| class.len() > 1).collect();
        for class in merged_classes {
            self.add_class(members, &class, counts, join);
        }
        Ok(())
    }

    /// `class` has the positions of members that become one key.
    fn add_class(&mut self, members: &mut [FamilyKey], class: &[usize], counts: &Counts, join: &Join) {
        let on_side = |side| {
            class
                .iter()
                .map(|position| &members[*position])
                .filter(move |member| member.tally.rows[side] > 0)
        };
        let Some(first_right) = on_side(Side::Right).min_by_key(|member| member.tally.first_ordinal.right) else {
            return;
        };
        let first_right = first_right.id;
        let matched_left = |rows| Matches::of(join.multiple(), rows).rows.left;
        let rows = Sides::from_fn(|side| on_side(side).map(|member| member.tally.rows[side]).sum());
        let matched_before: u64 = on_side(Side::Left).map(|member| matched_left(member.tally.rows)).sum();
        self.rows += matched_left(rows) - matched_before;
        self.merged_keys += on_side(Side::Right).count() as u64 - 1;
        // Where partners are too few, the rows of one left key may take those that another had.
        self.loses_rows |=
            join.is_pairing() && rows.left > rows.right && on_side(Side::Left).count() > 1 && matched_before > 0;
        for position in class {
            let member = &mut members[*position];
            if member.tally.rows.right > 0 || member.is_explained {
                continue;
            }
            member.is_explained = true;
            let ordinal = member.tally.first_ordinal.left;
            if self.example.as_ref().is_none_or(|(earliest, _)| ordinal < *earliest) {
                let keys = Sides {
                    left: counts.shown(member.id, Side::Left),
                    right: counts.shown(first_right, Side::Right),
                };
                self.example = Some((ordinal, keys));
            }
        }
    }
}
