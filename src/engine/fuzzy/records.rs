//! The grams of many keys, each in one piece, so that scoring a key waits for memory once.

use super::weights::Profile;

/// A record starts with its key's position, its count of grams, and the two halves of its weight.
const HEAD: usize = 4;

#[derive(Default)]
pub struct Records(Vec<u32>);

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub start: u32,
    /// Of its key, among those of the index.
    pub position: u32,
    pub weight: u64,
    /// Rising.
    pub ids: &'a [u32],
}

impl Records {
    /// With room for so many keys, whose texts have so many bytes.
    pub fn with_capacity(keys: usize, text_bytes: usize) -> Self {
        Self(Vec::with_capacity(HEAD * keys + text_bytes))
    }

    pub fn push(&mut self, position: u32, profile: &Profile) {
        let [low, high]: [u32; 2] = bytemuck::cast(profile.weight);
        self.0.extend([position, profile.ids.len() as u32, low, high]);
        self.0.extend(&profile.ids);
    }

    pub fn append(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    #[inline]
    pub fn at(&self, start: u32) -> Record<'_> {
        let (head, rest) = self.0[start as usize..].split_at(HEAD);
        Record {
            start,
            position: head[0],
            weight: bytemuck::cast([head[2], head[3]]),
            ids: &rest[..head[1] as usize],
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Record<'_>> {
        let from = |start: usize| (start < self.0.len()).then(|| self.at(start as u32));
        std::iter::successors(from(0), move |record| {
            from(record.start as usize + HEAD + record.ids.len())
        })
    }
}
