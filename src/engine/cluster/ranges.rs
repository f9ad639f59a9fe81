//! Divides the rows of a sort among tasks, by ranges of their keys that are taken from a sample.

use serde::{Deserialize, Serialize};

/// A task keeps between half as many and so many keys.
const MOST_SAMPLES: usize = 64;
/// The start of a key is a bound as good as any.
const KEY_BYTES: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
pub struct Sample {
    key: Vec<u8>,
    /// How many rows it stands for.
    rows: u64,
}

/// The least key of a range. Rows with that key belong to it from this sender on, so that one key can fill several
/// ranges, and its rows still keep their order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bound {
    key: Vec<u8>,
    sender: usize,
}

/// Keeps the keys of evenly spaced rows.
#[derive(Default)]
pub struct Sampler {
    keys: Vec<Vec<u8>>,
    /// One row in two to this power is kept.
    halvings: u32,
    seen_rows: u64,
}

impl Sampler {
    pub fn add<'a>(&mut self, rows: usize, key_at: impl Fn(usize) -> &'a [u8]) {
        let end = self.seen_rows + rows as u64;
        loop {
            let next = (self.keys.len() as u64) << self.halvings;
            if next >= end {
                break;
            }
            let key = key_at((next - self.seen_rows) as usize);
            self.keys.push(key[..key.len().min(KEY_BYTES)].to_vec());
            if self.keys.len() == MOST_SAMPLES {
                self.keys = std::mem::take(&mut self.keys).into_iter().step_by(2).collect();
                self.halvings += 1;
            }
        }
        self.seen_rows = end;
    }

    pub fn finish(self) -> Vec<Sample> {
        let rows = 1 << self.halvings;
        self.keys.into_iter().map(|key| Sample { key, rows }).collect()
    }
}

/// The bounds between at most `count` ranges with about as many rows each. `samples` are by sender.
pub fn bounds(samples: Vec<Vec<Sample>>, count: usize) -> Vec<Bound> {
    let mut weighed = Vec::new();
    for (sender, samples) in samples.into_iter().enumerate() {
        weighed.extend(
            samples
                .into_iter()
                .map(|Sample { key, rows }| (Bound { key, sender }, rows)),
        );
    }
    weighed.sort();
    let range_rows = weighed.iter().map(|(_, rows)| rows).sum::<u64>().div_ceil(count as u64);
    let mut bounds = Vec::new();
    let mut rows_before = 0;
    for (bound, rows) in weighed {
        if rows_before >= range_rows * (bounds.len() as u64 + 1) {
            bounds.push(bound);
        }
        rows_before += rows;
    }
    bounds
}

pub fn range_of(bounds: &[Bound], key: &[u8], sender: usize) -> u32 {
    bounds.partition_point(|bound| (bound.key.as_slice(), bound.sender) <= (key, sender)) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_even_and_in_order_also_where_one_key_has_most_rows() {
        for hot_share in [0.0, 0.9, 1.0] {
            let mut rng = fastrand::Rng::with_seed(1);
            let mut key = |_| if rng.f64() < hot_share { 7 } else { rng.u32(..) }.to_be_bytes();
            let keys = Vec::from_iter((0..40).map(|_| Vec::from_iter((0..1000).map(&mut key))));
            let sample = |keys: &Vec<[u8; 4]>| {
                let mut sampler = Sampler::default();
                keys.chunks(77)
                    .for_each(|batch| sampler.add(batch.len(), |row| &batch[row]));
                sampler.finish()
            };
            let bounds = bounds(keys.iter().map(sample).collect(), 5);
            let mut rows = Vec::new();
            for (sender, keys) in keys.iter().enumerate() {
                rows.extend(keys.iter().map(|key| (key, sender, range_of(&bounds, key, sender))));
            }
            rows.sort();
            assert!(rows.is_sorted_by_key(|(_, _, range)| *range));
            let sizes = Vec::from_iter(rows.chunk_by(|row, next| row.2 == next.2).map(<[_]>::len));
            assert!(sizes.len() == 5 && sizes.iter().all(|rows| *rows < 10_000), "{sizes:?}");
        }
    }
}
