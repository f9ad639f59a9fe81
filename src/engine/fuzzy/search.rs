//! Finds the keys that score best with a text, without scoring the others. It is exact.
//!
//! A search goes through the text's grams from the rarest on. It meets each key at the first gram that they share, so
//! the two can share no more than what each has left from there. Three bounds follow, each dearer and closer than the
//! one before: that weight, the count of bits that their later grams have in common, and the weight of those bits.
//! Only a key that passes all is scored. The first bound is that of L2AP (Anastasiu and Karypis, 2014), made closer by
//! keeping keys of like weight on one posting block.

use std::hint::black_box;

use super::best::{Best, Candidate};
use super::index::FuzzyIndex;
use super::postings::{Posting, bit_of};
use super::weights::{self, Profile};

/// Bounds are reckoned in 32 bits, so the bar is lowered by more than their rounding.
const SLACK: f64 = 1.0 - 1e-4;
/// The first so many postings of a gram's lists are asked for together, so that the waits for memory overlap.
const FETCHED_POSTINGS: usize = 8;
/// And so many keys that have passed the bounds are scored together.
const SCORED_AT_ONCE: usize = 8;

/// The grams of a text after the one at which its search stands.
struct LaterGrams {
    bits: u128,
    weight_by_bit: [u64; u128::BITS as usize],
    /// How many more they are than their bits.
    hidden: u32,
    /// For each of all its grams, the weight from that one on; and then 0.
    rests: Vec<f32>,
}

impl Default for LaterGrams {
    fn default() -> Self {
        Self {
            bits: 0,
            weight_by_bit: [0; _],
            hidden: 0,
            rests: Vec::new(),
        }
    }
}

impl LaterGrams {
    fn start(&mut self, ids: &[u32], weights: &[u32]) {
        self.bits = 0;
        self.weight_by_bit.fill(0);
        self.rests.clear();
        self.rests.resize(ids.len() + 1, 0.0);
        let mut rest = 0;
        for (position, id) in ids.iter().enumerate().rev() {
            rest += u64::from(weights[*id as usize]);
            self.rests[position] = rest as f32;
            self.weight_by_bit[bit_of(*id) as usize] += u64::from(weights[*id as usize]);
            self.bits |= 1 << bit_of(*id);
        }
        self.hidden = ids.len() as u32 - self.bits.count_ones();
    }

    fn pass(&mut self, id: u32, weight: u32) {
        let left = &mut self.weight_by_bit[bit_of(id) as usize];
        *left -= u64::from(weight);
        if *left == 0 {
            self.bits &= !(1 << bit_of(id));
        } else {
            self.hidden -= 1;
        }
    }

    /// The fewest bits that a key must share beside the gram at `position`, to share a weight of `needed`.
    fn fewest_bits(&self, position: usize, needed: f32) -> u32 {
        let spare = self.rests[position] - needed;
        let grams = self.rests[position + 1..]
            .iter()
            .take_while(|rest| **rest > spare)
            .count();
        (grams as u32).saturating_sub(self.hidden)
    }

    fn weight_of(&self, mut bits: u128) -> u64 {
        let mut weight = 0;
        while bits != 0 {
            weight += self.weight_by_bit[bits.trailing_zeros() as usize];
            bits &= bits - 1;
        }
        weight
    }
}

/// One thread's searches in an index.
pub struct Searcher<'a> {
    index: &'a FuzzyIndex,
    text: String,
    profile: Profile,
    /// A bit for each gram, set for those of the text.
    has_gram: Vec<u64>,
    later: LaterGrams,
    /// The records of the keys that wait to be scored.
    passed: Vec<u32>,
    steps: u64,
}

impl<'a> Searcher<'a> {
    pub fn new(index: &'a FuzzyIndex) -> Self {
        Self {
            index,
            text: String::new(),
            profile: Profile::default(),
            has_gram: vec![0; index.weights.by_id().len().div_ceil(64)],
            later: LaterGrams::default(),
            passed: Vec::new(),
            steps: 0,
        }
    }

    /// Turns to a folded text.
    pub fn load(&mut self, text: &str) {
        self.profile
            .ids
            .iter()
            .for_each(|id| self.has_gram[*id as usize / 64] = 0);
        text.clone_into(&mut self.text);
        self.index.weights.fill(&mut self.profile, text);
        self.profile
            .ids
            .iter()
            .for_each(|id| self.has_gram[*id as usize / 64] |= 1 << (id % 64));
    }

    /// The postings and grams that it has looked at since it was last asked.
    pub fn take_steps(&mut self) -> u64 {
        std::mem::take(&mut self.steps)
    }

    /// Offers `best` each key of a group that reaches its bar and shares a gram with the text.
    pub fn search(&mut self, group: usize, best: &mut Best) {
        let weights = self.index.weights.by_id();
        let blocks = &self.index.blocks[group];
        let mut lists = Vec::with_capacity(blocks.len());
        self.later.start(&self.profile.ids, weights);
        for position in 0..self.profile.ids.len() {
            let id = self.profile.ids[position];
            self.later.pass(id, weights[id as usize]);
            let bar = self.bar(best);
            let rest = self.later.rests[position];
            let within_reach = blocks.partition_point(|block| bar * block.least_length <= rest);
            if within_reach == 0 {
                break;
            }
            lists.extend(
                blocks[..within_reach]
                    .iter()
                    .map(|block| (block.list(id), block.least_length)),
            );
            let first_postings = lists
                .iter()
                .flat_map(|(list, _)| list.iter().take(FETCHED_POSTINGS).step_by(2));
            black_box(first_postings.fold(0, |touched, posting| touched ^ posting.record));
            for (list, least_length) in lists.drain(..).filter(|(list, _)| !list.is_empty()) {
                self.search_list(list, least_length, position, best);
            }
            self.score_passed(id, best);
        }
    }

    /// The weight that a key must share with the text, for each unit of its length.
    fn bar(&self, best: &Best) -> f32 {
        (best.bar() * SLACK * (self.profile.weight as f64).sqrt()) as f32
    }

    /// `position` is that of the list's gram in the text's profile.
    fn search_list(&mut self, list: &[Posting], least_length: f32, position: usize, best: &mut Best) {
        let id = self.profile.ids[position];
        let own_weight = u64::from(self.index.weights.by_id()[id as usize]);
        let mut bar = self.bar(best);
        let fewest_bits = self.later.fewest_bits(position, bar * least_length);
        let later_bits = self.later.bits;
        let mut steps = 1;
        for posting in list {
            if posting.rest < bar * least_length {
                break;
            }
            steps += 1;
            let shared_bits = posting.later_grams() & later_bits;
            if shared_bits.count_ones() < fewest_bits {
                continue;
            }
            let most_shared = (own_weight + self.later.weight_of(shared_bits)) as f32;
            if most_shared.min(posting.rest) >= bar * posting.length {
                self.passed.push(posting.record);
                if self.passed.len() == SCORED_AT_ONCE {
                    self.score_passed(id, best);
                    bar = self.bar(best);
                }
            }
        }
        self.steps += steps;
    }

    /// They were met at the gram `id`. One that shares an earlier gram too has been dealt with there.
    fn score_passed(&mut self, id: u32, best: &mut Best) {
        let FuzzyIndex {
            weights, keys, records, ..
        } = self.index;
        let weights = weights.by_id();
        black_box(
            self.passed
                .iter()
                .fold(0, |touched, start| touched ^ records.at(*start).position),
        );
        for record in self.passed.drain(..).map(|start| records.at(start)) {
            self.steps += record.ids.len() as u64;
            let mut shared = 0;
            let mut met_earlier = false;
            for other in record.ids {
                let is_shared = self.has_gram[*other as usize / 64] >> (other % 64) & 1;
                shared += is_shared * u64::from(weights[*other as usize]);
                met_earlier |= (is_shared == 1) & (*other < id);
            }
            let cosine = weights::cosine(shared, self.profile.weight, record.weight);
            if !met_earlier && cosine >= best.bar() {
                let (key, text) = keys[record.position as usize];
                let score = weights::penalized(cosine, &self.text, self.index.texts.value(text));
                if score > 0.0 {
                    best.offer(Candidate {
                        key,
                        score,
                        position: record.position,
                    });
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fuzzy::{GramCounts, Weights, folded};
    use crate::runtime::stop::Stop;

    #[test]
    fn a_search_on_many_blocks_finds_what_scoring_every_pair_finds() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut name = |_| {
            let most = if rng.u8(..50) == 0 { 400 } else { 24 };
            let letters = (0..rng.usize(..most))
                .map(|_| rng.choice("aaeeioubcdklmnrst  12".chars().collect::<Vec<_>>()).unwrap());
            folded(&format!("x{}", String::from_iter(letters)))
        };
        let right = Vec::from_iter((0..13_000).map(&mut name));
        let mut left = Vec::from_iter((0..20).map(&mut name));
        left.extend(
            right
                .chunks(600)
                .map(|names| folded(&format!("{}{:.4}", names[0], names[1]))),
        );
        let mut counts = GramCounts::default();
        right.iter().for_each(|text| counts.add(text));
        let weights = std::sync::Arc::new(Weights::new(counts));
        let profile = |text: &String| {
            let mut profile = Profile::default();
            weights.fill(&mut profile, text);
            profile
        };
        let profiles = Vec::from_iter(right.iter().map(profile));
        for floor in [0.0, 0.3] {
            let keys = (0..).zip(0..right.len()).collect();
            let index = FuzzyIndex::new(
                weights.clone(),
                keys,
                right.clone().into(),
                std::slice::from_ref(&(0..right.len())),
                floor,
                (2, &Stop::default()),
            )
            .unwrap();
            assert_eq!(index.blocks[0].len(), 3);
            let mut searcher = Searcher::new(&index);
            for (text, most) in left.iter().zip([1, 2, 30].into_iter().cycle()) {
                let own = profile(text);
                let mut expected = Best::new(most, floor.max(f64::MIN_POSITIVE));
                for (position, other) in profiles.iter().enumerate() {
                    let score = weights.score([&own, other], [text, &right[position]]);
                    expected.offer(Candidate {
                        key: position as i64,
                        score,
                        position: position as u32,
                    });
                }
                let mut found = Best::new(most, floor);
                searcher.load(text);
                searcher.search(0, &mut found);
                assert_eq!(found.candidates(), expected.candidates(), "{text}");
            }
        }
    }
}
