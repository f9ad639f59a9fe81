//! The index of some right keys. It never changes, so all threads search it at once.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::StringArray;

use super::postings::{Posting, PostingBlock};
use super::records::Records;
use super::weights::{Profile, Weights};
use crate::model::Result;
use crate::runtime::parallel::{self, Emit};
use crate::runtime::stop::Stop;

/// A group's keys go on so many posting blocks at the most, each with so many at the least.
const BLOCKS: usize = 8;
const LEAST_BLOCK_KEYS: usize = 4096;
/// But a posting block is built without a look at whether the job has been stopped, so it has no more than so many grams.
const MOST_BLOCK_GRAMS: usize = 4 << 20;
/// A thread makes the records of so many keys at a time.
const MORSEL_KEYS: usize = 1024;

/// A right key: the number of its first row, and the position of its folded text.
pub type Key = (i64, usize);

pub struct FuzzyIndex {
    pub(super) weights: Arc<Weights>,
    pub(super) keys: Vec<Key>,
    pub(super) texts: StringArray,
    pub(super) records: Records,
    /// By group, from the lightest keys on.
    pub(super) blocks: Vec<Vec<PostingBlock>>,
}

impl FuzzyIndex {
    pub fn weights(&self) -> &Arc<Weights> {
        &self.weights
    }

    /// What it takes for so many bytes of text. Where groups are small, each gram has a list of its own.
    pub fn memory_for(text_bytes: usize, keys: usize, has_groups: bool) -> usize {
        const KEY_BYTES: usize = 96;
        const LIST_BYTES: usize = 28;
        let (for_lists, for_blocks) = if has_groups {
            (LIST_BYTES, size_of::<PostingBlock>())
        } else {
            (0, 0)
        };
        text_bytes * (size_of::<Posting>() + size_of::<u32>() + for_lists) + keys * (KEY_BYTES + for_blocks)
    }

    /// `groups` are runs of `keys`, of which a search looks at one. None will want a score below `floor`.
    pub fn new(
        weights: Arc<Weights>,
        keys: Vec<Key>,
        texts: StringArray,
        groups: &[Range<usize>],
        floor: f64,
        (threads, stop): (usize, &Stop),
    ) -> Result<Self> {
        let mut records =
            Records::with_capacity(keys.len(), keys.iter().map(|(_, text)| texts.value(*text).len()).sum());
        let make_records = |(morsel, keys): (usize, &[Key]), emit: Emit<Records>| {
            stop.check()?;
            let mut records = Records::default();
            let mut profile = Profile::default();
            for (position, (_, text)) in (morsel * MORSEL_KEYS..).zip(keys) {
                weights.fill(&mut profile, texts.value(*text));
                records.push(position as u32, &profile);
            }
            emit(records)
        };
        parallel::in_order(
            threads,
            keys.chunks(MORSEL_KEYS).enumerate().map(Ok),
            make_records,
            |more| {
                records.append(more);
                Ok(())
            },
        )?;

        let mut by_weight = Vec::from_iter(
            records
                .iter()
                .map(|record| (record.weight, record.start, record.ids.len() as u32)),
        );
        groups.iter().for_each(|group| by_weight[group.clone()].sort_unstable());
        let parts = groups.iter().enumerate().flat_map(|(number, group)| {
            let keys = &by_weight[group.clone()];
            let grams: usize = keys.iter().map(|(.., grams)| *grams as usize).sum();
            let count = (keys.len() / LEAST_BLOCK_KEYS)
                .min(BLOCKS)
                .max(grams.div_ceil(MOST_BLOCK_GRAMS));
            keys.chunks(keys.len().div_ceil(count))
                .map(move |keys| Ok((number, keys)))
        });
        let build = |(group, keys): (usize, &[(u64, u32, u32)]), emit: Emit<(usize, PostingBlock)>| {
            stop.check()?;
            let mut starts = Vec::from_iter(keys.iter().map(|(_, start, _)| *start));
            starts.sort_unstable();
            emit((
                group,
                PostingBlock::new(starts.iter().map(|start| records.at(*start)), weights.by_id(), floor),
            ))
        };
        let mut blocks = Vec::from_iter(groups.iter().map(|_| Vec::with_capacity(1)));
        parallel::in_order(threads, parts, build, |(group, block)| {
            blocks[group].push(block);
            Ok(())
        })?;
        Ok(Self {
            weights,
            keys,
            texts,
            records,
            blocks,
        })
    }
}
