//! The weight of each gram, and the score of two texts: the cosine of their weighted sets of grams.
//!
//! A weight is kept squared, and as an integer. So sums are exact, and a score does not depend on their order.

use foldhash::HashMap;

use super::text::{self, Gram};
use super::veto::is_vetoed;

/// The squared weights are counted in such parts of 1.
const PARTS: f64 = 1024.0;
/// What is left of a score where the numbers of two texts conflict.
const NUMBER_PENALTY: f64 = 0.8;

/// In how many of some texts each gram is.
#[derive(Default)]
pub struct GramCounts {
    texts: u64,
    /// Each count comes with the last text that it includes, so that a repeat within one is not counted.
    counts: HashMap<Gram, (u64, u64)>,
}

impl GramCounts {
    /// What a gram takes at the most, here and in [`Weights`].
    const GRAM_BYTES: usize = 100;

    pub fn add(&mut self, folded: &str) {
        self.texts += 1;
        for gram in text::grams(folded) {
            let (count, last_text) = self.counts.entry(gram).or_default();
            *count += u64::from(std::mem::replace(last_text, self.texts) != self.texts);
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.texts += other.texts;
        for (gram, (count, _)) in other.counts {
            self.counts.entry(gram).or_default().0 += count;
        }
    }

    pub fn memory(&self) -> usize {
        self.counts.len() * Self::GRAM_BYTES
    }
}

pub struct Weights {
    /// Grams are numbered from the rarest to the most common.
    ids: HashMap<Gram, u32>,
    by_id: Vec<u32>,
    /// Of a gram that no counted text has.
    unseen: u32,
}

/// A text as its grams.
#[derive(Default)]
pub struct Profile {
    /// Rising, and without the unseen grams.
    pub ids: Vec<u32>,
    /// Of all its grams.
    pub weight: u64,
    unseen: Vec<Gram>,
}

impl Weights {
    pub fn new(GramCounts { texts, counts }: GramCounts) -> Self {
        let weight = |count: u64| ((texts as f64 / count as f64).ln_1p().powi(2) * PARTS).round() as u32;
        let mut grams = Vec::from_iter(counts.into_iter().map(|(gram, (count, _))| (count, gram)));
        grams.sort_unstable();
        Self {
            ids: grams.iter().map(|(_, gram)| *gram).zip(0..).collect(),
            by_id: grams.iter().map(|(count, _)| weight(*count)).collect(),
            unseen: weight(1),
        }
    }

    pub fn by_id(&self) -> &[u32] {
        &self.by_id
    }

    pub fn of_gram(&self, gram: Gram) -> u32 {
        self.ids.get(&gram).map_or(self.unseen, |id| self.by_id[*id as usize])
    }

    /// Makes `profile` that of a folded text.
    pub fn fill(&self, profile: &mut Profile, folded: &str) {
        profile.ids.clear();
        profile.unseen.clear();
        for gram in text::grams(folded) {
            match self.ids.get(&gram) {
                Some(id) => profile.ids.push(*id),
                None => profile.unseen.push(gram),
            }
        }
        profile.ids.sort_unstable();
        profile.ids.dedup();
        profile.unseen.sort_unstable();
        profile.unseen.dedup();
        profile.weight = self.sum(&profile.ids) + profile.unseen.len() as u64 * u64::from(self.unseen);
    }

    fn sum<'a>(&self, ids: impl IntoIterator<Item = &'a u32>) -> u64 {
        ids.into_iter().map(|id| u64::from(self.by_id[*id as usize])).sum()
    }

    /// Scores one pair by itself, with no index.
    pub fn score(&self, profiles: [&Profile; 2], [one, other]: [&str; 2]) -> f64 {
        let [own, others] = profiles;
        let unseen = own
            .unseen
            .iter()
            .filter(|gram| others.unseen.binary_search(gram).is_ok());
        let shared = self.sum(own.ids.iter().filter(|id| others.ids.binary_search(id).is_ok()))
            + unseen.count() as u64 * u64::from(self.unseen);
        penalized(cosine(shared, own.weight, others.weight), one, other)
    }
}

/// From the weight of the shared grams, and that of each text's. It is 1 just where they have the same grams.
pub fn cosine(shared: u64, one: u64, other: u64) -> f64 {
    if shared == one && shared == other {
        return 1.0;
    }
    shared as f64 / (one as f64 * other as f64).sqrt()
}

/// The score, which is never more than the cosine. It is 0 for a pair that cannot match.
pub fn penalized(cosine: f64, one: &str, other: &str) -> f64 {
    if is_vetoed(one, other) {
        0.0
    } else if text::numbers_conflict(one, other) {
        cosine * NUMBER_PENALTY
    } else {
        cosine
    }
}
