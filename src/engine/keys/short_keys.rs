//! Numbers for few short keys of bytes. Each is found as one integer in a small cache, so its bytes are not hashed.

use arrow::array::{Array, BinaryArray};

use crate::formats::spans::NO_ROW;

/// So few keys seldom meet in one entry of a cache that a byte indexes.
pub const FEW_KEYS: usize = 32;
/// A key up to this long makes one integer with its length.
pub const SHORT_KEY_BYTES: usize = size_of::<u128>() - 1;
/// The low bits that so many bytes take.
const MASKS: [u128; SHORT_KEY_BYTES + 1] = {
    let mut masks = [0; SHORT_KEY_BYTES + 1];
    let mut length = 0;
    while length < masks.len() {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};
/// 2^64 over the golden ratio.
const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;

/// The length of all values, where they have the same, from 1 to `longest`.
pub fn uniform_length(values: &BinaryArray, longest: i32) -> Option<usize> {
    let offsets = values.value_offsets();
    let length = offsets.get(1)? - offsets[0];
    if !(1..=longest).contains(&length) || values.null_count() > 0 {
        return None;
    }
    let lengths = offsets.iter().zip(&offsets[1..]).map(|(start, end)| end - start);
    // A loop that does not stop early is vectorized.
    let differences = lengths.fold(0, |differences, own| differences | (own ^ length));
    (differences == 0).then_some(length as usize)
}

/// The number of each key, of which none is null. `number_of` is asked for those that the cache lacks, in their order.
pub fn number_by_cache(keys: &BinaryArray, mut number_of: impl FnMut(&[u8]) -> u32) -> Vec<u32> {
    if let Some(length) = uniform_length(keys, size_of::<u64>() as i32 - 1) {
        return number_uniform(keys, length, number_of);
    }
    // No short key has the length that this word has.
    let mut cache = [(u128::MAX, NO_ROW); 1 << u8::BITS];
    let mut ids = vec![NO_ROW; keys.len()];
    let data = keys.value_data();
    for (id, ends) in ids.iter_mut().zip(keys.value_offsets().windows(2)) {
        let (start, end) = (ends[0] as usize, ends[1] as usize);
        let (Some(bytes), Some(mask)) = (data[start..].first_chunk::<16>(), MASKS.get(end - start)) else {
            *id = number_of(&data[start..end]);
            continue;
        };
        let word = (u128::from_le_bytes(*bytes) & mask) | (((end - start) as u128) << (8 * SHORT_KEY_BYTES));
        let hash = (word as u64 ^ (word >> u64::BITS) as u64).wrapping_mul(MULTIPLIER);
        let entry = &mut cache[(hash >> (u64::BITS - u8::BITS)) as usize];
        if entry.0 != word {
            *entry = (word, number_of(&data[start..end]));
        }
        *id = entry.1;
    }
    ids
}

/// For keys of one length that is less than a word's. They need neither their offsets nor their length in the cache.
fn number_uniform(keys: &BinaryArray, length: usize, mut number_of: impl FnMut(&[u8]) -> u32) -> Vec<u32> {
    // No key has a bit in the highest byte.
    let mut cache = [(u64::MAX, NO_ROW); 1 << u8::BITS];
    let mut ids = vec![NO_ROW; keys.len()];
    let (data, mask) = (keys.value_data(), MASKS[length] as u64);
    let mut rest = &data[keys.value_offsets()[0] as usize..];
    for id in &mut ids {
        *id = match rest.first_chunk::<8>() {
            Some(bytes) => {
                let word = u64::from_le_bytes(*bytes) & mask;
                let entry = &mut cache[(word.wrapping_mul(MULTIPLIER) >> (u64::BITS - u8::BITS)) as usize];
                if entry.0 != word {
                    *entry = (word, number_of(&rest[..length]));
                }
                entry.1
            }
            None => number_of(&rest[..length]),
        };
        rest = &rest[length..];
    }
    ids
}

#[cfg(test)]
mod tests {
    use indexmap::IndexSet;

    use super::*;

    #[test]
    fn keys_that_differ_in_length_or_in_their_last_byte_are_told_apart_and_few_are_asked_for() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (lengths, most_asked) in [
            (0..2, 100),
            (1..2, 10),
            (4..5, 10),
            (7..8, 10),
            (8..9, 500),
            (14..18, 500),
            (0..20, 500),
        ] {
            let keys = Vec::from_iter((0..500).map(|_| {
                let mut key = vec![0_u8; rng.usize(lengths.clone())];
                if let Some(last) = key.last_mut() {
                    *last = rng.u8(..2);
                }
                key
            }));
            let (mut seen, mut asked) = (IndexSet::<Vec<u8>>::new(), 0);
            let ids = number_by_cache(&BinaryArray::from_iter_values(&keys), |key| {
                asked += 1;
                seen.insert_full(key.to_vec()).0 as u32
            });
            assert!(ids.iter().map(|id| &seen[*id as usize]).eq(&keys));
            assert!(asked <= most_asked);
        }
    }
}
