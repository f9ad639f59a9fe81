//! The postings of some keys of about one weight: for each gram, the keys that have it.

use std::ops::Range;

use foldhash::HashMap;

use super::records::Record;

/// One of 128 bits, which stands for some of the grams.
#[inline]
pub fn bit_of(id: u32) -> u32 {
    /// 2^32 over the golden ratio, which spreads neighbours evenly.
    const SPREAD: u32 = 0x9e37_79b9;
    id.wrapping_mul(SPREAD) >> (u32::BITS - u128::BITS.ilog2())
}

/// One key that has a gram.
#[derive(Clone, Copy, Default)]
pub struct Posting {
    /// The bits of its grams after this one. As a `u128` they would need padding.
    later_grams: [u32; 4],
    /// The weight of its grams from this one on.
    pub rest: f32,
    /// The square root of the weight of all.
    pub length: f32,
    /// Where its record starts.
    pub record: u32,
}

impl Posting {
    #[inline]
    pub fn later_grams(&self) -> u128 {
        bytemuck::cast(self.later_grams)
    }
}

pub struct PostingBlock {
    /// The least length of its keys.
    pub least_length: f32,
    lists: HashMap<u32, Range<u32>>,
    postings: Vec<Posting>,
}

/// Calls `visit` with each gram of a key at which a search may first meet it, and the posting for that.
fn for_each_posting(record: Record, weights: &[u32], floor: f64, mut visit: impl FnMut(u32, Posting)) {
    let length = (record.weight as f32).sqrt();
    // A text that shares no earlier gram scores at most the root of the share that is left.
    let least_rest = (floor.powi(2) * record.weight as f64) as u64;
    let mut rest = 0;
    let mut later_grams = 0_u128;
    for id in record.ids.iter().rev() {
        rest += u64::from(weights[*id as usize]);
        if rest >= least_rest {
            let posting = Posting {
                later_grams: bytemuck::cast(later_grams),
                rest: rest as f32,
                length,
                record: record.start,
            };
            visit(*id, posting);
        }
        later_grams |= 1 << bit_of(*id);
    }
}

impl PostingBlock {
    /// No search will want a score below `floor`.
    pub fn new<'a>(keys: impl Iterator<Item = Record<'a>> + Clone, weights: &[u32], floor: f64) -> Self {
        let mut lists = HashMap::<u32, Range<u32>>::default();
        let mut least_length = f32::INFINITY;
        for key in keys.clone() {
            for_each_posting(key, weights, floor, |id, posting| {
                lists.entry(id).or_default().end += 1;
                least_length = least_length.min(posting.length);
            });
        }
        let mut count = 0;
        for list in lists.values_mut() {
            count += std::mem::replace(list, count..count).end;
        }
        let mut postings = vec![Posting::default(); count as usize];
        for key in keys {
            for_each_posting(key, weights, floor, |id, posting| {
                let list = lists.entry(id).or_default();
                postings[list.end as usize] = posting;
                list.end += 1;
            });
        }
        for list in lists.values() {
            // The bits of floats that are not negative sort as the floats do.
            postings[list.start as usize..list.end as usize].sort_unstable_by_key(|posting| !posting.rest.to_bits());
        }
        Self {
            least_length,
            lists,
            postings,
        }
    }

    /// The postings of a gram, by falling `rest`.
    #[inline]
    pub fn list(&self, id: u32) -> &[Posting] {
        self.lists
            .get(&id)
            .map_or(&[], |list| &self.postings[list.start as usize..list.end as usize])
    }
}
