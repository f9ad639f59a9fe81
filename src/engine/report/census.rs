//! Counts each key on both sides of a join, a partition at a time, in bounded memory.

use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, Int64Array};
use arrow::datatypes::Int64Type;
use foldhash::{HashMap, HashMapExt};

use crate::engine::flow::{self, Drive};
use crate::engine::join::recipe::key_maker;
use crate::engine::keys::KeyMaker;
use crate::engine::scan::Supply;
use crate::engine::spool::{self, Piece, Split, Spool};
use crate::engine::terms::{Getter, Slots};
use crate::engine::{Context, keys};
use crate::formats::batch::Batch;
use crate::formats::lines;
use crate::model::Result;
use crate::model::plan::Join;
use crate::model::spec::Normalize;
use crate::parallel::{self, Emit};

pub const ALL_STEPS: [Normalize; 5] =
    [Normalize::Trim, Normalize::Case, Normalize::Accents, Normalize::Zeros, Normalize::Punctuation];

/// One distinct key.
#[derive(Default)]
pub struct Entry {
    pub rows: [u64; 2],
    /// A number that rises with the position of its first row on each side.
    pub first: [i64; 2],
    /// The same for keys that any normalising could make equal.
    pub kin: i64,
    /// It has a null in it, and nulls match.
    pub has_null: bool,
    shown: [Range<u32>; 2],
}

/// The keys of one partition.
#[derive(Default)]
pub struct Counts {
    pub entries: Vec<Entry>,
    /// Rows whose key is null and matches nothing.
    pub nulls: [u64; 2],
    texts: Vec<u8>,
    /// The keys themselves, where they are plain integers.
    integers: Vec<i64>,
}

impl Counts {
    /// A key as its first row on one side has it: a canonical line.
    pub fn shown(&self, entry: usize, side: usize) -> Vec<u8> {
        let text = &self.entries[entry].shown[side];
        self.integers.get(entry).map_or_else(
            || self.texts[text.start as usize..text.end as usize].to_vec(),
            |key| format!("{key}\n").into(),
        )
    }
}

/// The cells of each row as a canonical line.
pub fn lines_of(texts: &[ArrayRef], rows: usize) -> ArrayRef {
    let (mut lines, mut line, texts) =
        (BinaryBuilder::new(), Vec::new(), Vec::from_iter(texts.iter().map(|texts| texts.as_string::<i32>())));
    for row in 0..rows {
        line.clear();
        for texts in &texts {
            if texts.is_valid(row) {
                lines::push_cell(&mut line, texts.value(row).as_bytes());
            }
            line.push(b',');
        }
        lines::end_row(&mut line);
        lines.append_value(&line);
    }
    Arc::new(lines.finish())
}

/// Set in a kin whose keys have a text of which normalising may leave nothing.
pub const MAY_VANISH: i64 = 1;

/// A hash of each key's text parts in their barest form, and of `by_value`, which is the key of its other parts.
fn kin(join: &Join, texts: &[ArrayRef], by_value: &ArrayRef) -> ArrayRef {
    let hasher = foldhash::quality::FixedState::default();
    let (integers, bytes) = (by_value.as_primitive_opt::<Int64Type>(), by_value.as_binary_opt::<i32>());
    let text_parts: Vec<_> = join
        .keys
        .iter()
        .zip(texts)
        .filter(|(key, _)| key.has_text())
        .map(|(_, texts)| texts.as_string::<i32>())
        .collect();
    let kin_of = |row: usize| {
        let mut hash = hasher.hash_one((integers.map(|keys| keys.value(row)), bytes.map(|keys| keys.value(row))));
        let mut may_vanish = false;
        for texts in &text_parts {
            let bare = texts.is_valid(row).then(|| keys::normalized(texts.value(row), &ALL_STEPS)).flatten();
            may_vanish |= bare.is_none();
            hash = hasher.hash_one((hash, bare.as_deref().map(|bare| bare.trim_start_matches('0'))));
        }
        hash.cast_signed() & !MAY_VANISH | if may_vanish { MAY_VANISH } else { 0 }
    };
    Arc::new(Int64Array::from_iter_values((0..by_value.len()).map(kin_of)))
}

pub struct Census<'a> {
    pub cx: Context<'a>,
    pub join: &'a Join,
    /// Keep keys that normalising could make equal in one partition.
    pub with_kin: bool,
}

impl Census<'_> {
    /// A side's batches: the key, then unless it is a plain integer the key as shown, then any kin.
    fn feed(&self, side: usize, supply: Supply, drive: Drive) -> Result<()> {
        let stop = &self.cx.control.stop;
        let (maker, mut slots) = (key_maker(self.join, side, stop)?, Slots::default());
        let by_value = KeyMaker::new(self.join, side, |key| !key.has_text(), stop)?;
        let shown = self
            .join
            .keys
            .iter()
            .filter(|_| !maker.is_integer())
            .map(|key| Getter::text([&key.left, &key.right][side], stop));
        let shown = shown.collect::<Result<Vec<_>>>()?;
        maker.needs(&mut slots);
        shown.iter().for_each(|getter| getter.needs(&mut slots));
        let keyed = |batch: &Batch| {
            let texts = shown.iter().map(|getter| getter.get(&slots, batch)).collect::<Result<Vec<_>>>()?;
            let extra = [
                (!texts.is_empty()).then(|| lines_of(&texts, batch.rows)),
                self.with_kin
                    .then(|| by_value.keys(&slots, batch))
                    .transpose()?
                    .map(|keys| kin(self.join, &texts, &keys)),
            ];
            Ok(Batch::of_arrays(
                [maker.keys(&slots, batch)?].into_iter().chain(extra.into_iter().flatten()),
                batch.rows,
            ))
        };
        flow::map(&|drive| supply(&slots, drive), &keyed, drive)
    }

    /// Gives the keys of each partition to `judge`, on any thread, and what that makes to `sink`.
    pub fn take<T: Send>(
        &self,
        sides: [Supply; 2],
        rows: u64,
        judge: impl Fn(&Counts) -> T + Sync,
        sink: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        let (cx, spool) = (self.cx, Spool::new(self.cx, self.cx.memory / 3));
        let split = Split {
            by: if self.with_kin { 2 } else { 0 },
            count: (rows as usize >> 16).clamp(1, 512),
            depth: 0,
            numbered: true,
        };
        let shuffle = |side: usize| spool::shuffle(cx, &|drive| self.feed(side, sides[side], drive), split, &spool);
        let partitions = shuffle(0)?.into_iter().zip(shuffle(1)?).map(Ok);
        let own =
            Census { cx: Context { threads: 1, memory: (cx.memory / (2 * cx.threads)).min(1 << 30), ..cx }, ..*self };
        let work = |(left, right): (Vec<Piece>, Vec<Piece>), emit: Emit<T>| {
            own.partition(&spool, [&left, &right], split, &mut |counts| emit(judge(&counts)))
        };
        parallel::in_any_order(cx.threads, partitions, work, sink)
    }

    fn partition(&self, spool: &Spool, sides: [&[Piece]; 2], split: Split, emit: Emit<Counts>) -> Result<()> {
        let limit = if split.depth < 6 { self.cx.memory.max(4096) } else { usize::MAX };
        let counts = match key_maker(self.join, 0, &self.cx.control.stop)?.is_integer() {
            true => self.count(
                spool,
                sides,
                limit,
                |keys| keys.as_primitive::<Int64Type>().iter().collect(),
                |counts, key| counts.integers.push(*key),
            )?,
            false => {
                let owned =
                    |keys: &ArrayRef| keys.as_binary::<i32>().iter().map(|key| key.map(Box::<[u8]>::from)).collect();
                self.count(spool, sides, limit, owned, |counts, key| {
                    counts
                        .entries
                        .last_mut()
                        .into_iter()
                        .for_each(|entry| entry.has_null = self.join.nulls_match && key[0] == 1)
                })?
            }
        };
        let Some(counts) = counts else {
            let (again, split) =
                (Spool::new(self.cx, 0), Split { count: 16, depth: split.depth + 1, numbered: false, ..split });
            let shuffle = |side: usize| spool::shuffle(self.cx, &|drive| spool.feed(sides[side], drive), split, &again);
            return shuffle(0)?
                .iter()
                .zip(&shuffle(1)?)
                .try_for_each(|(left, right)| self.partition(&again, [left, right], split, emit));
        };
        emit(counts)
    }

    /// Nothing where the distinct keys take more than `limit` bytes.
    fn count<K: Hash + Eq>(
        &self,
        spool: &Spool,
        sides: [&[Piece]; 2],
        limit: usize,
        keys: impl Fn(&ArrayRef) -> Vec<Option<K>>,
        note: impl Fn(&mut Counts, &K),
    ) -> Result<Option<Counts>> {
        let expected = sides[1].iter().map(|piece| piece.rows as usize).sum::<usize>().min(limit / 512).min(1 << 17);
        let (mut counts, mut places) = (
            Counts { entries: Vec::with_capacity(expected * 5 / 4), ..Counts::default() },
            HashMap::with_capacity(expected * 5 / 4),
        );
        for (side, piece) in (0..2).flat_map(|side| sides[side].iter().map(move |piece| (side, piece))) {
            let batch = spool.get(piece)?;
            let (numbers, shown) =
                (batch.last().as_primitive::<Int64Type>(), batch.parts[1].array().as_binary_opt::<i32>());
            let kin = self.with_kin.then(|| batch.parts[2].array().as_primitive::<Int64Type>());
            for (row, key) in keys(batch.parts[0].array()).into_iter().enumerate() {
                let Some(key) = key else {
                    counts.nulls[side] += 1;
                    continue;
                };
                let place = *places.entry(key).or_insert_with_key(|key| {
                    counts.entries.push(Entry { kin: kin.map_or(0, |kin| kin.value(row)), ..Entry::default() });
                    note(&mut counts, key);
                    counts.entries.len() as u32 - 1
                });
                let entry = &mut counts.entries[place as usize];
                if entry.rows[side] == 0 {
                    let start = counts.texts.len() as u32;
                    counts.texts.extend_from_slice(shown.map_or(&[], |shown| shown.value(row)));
                    (entry.first[side], entry.shown[side]) = (numbers.value(row), start..counts.texts.len() as u32);
                }
                entry.rows[side] += 1;
            }
            if counts.entries.len() * 200 + counts.texts.len() * 3 > limit && counts.entries.len() > 16 {
                return Ok(None);
            }
        }
        Ok(Some(counts))
    }
}
