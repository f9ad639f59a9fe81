//! Sort keys as numbers, which settle most comparisons without a look at the keys themselves.

/// Only so many first bytes of a key are looked at.
const HEAD_BYTES: usize = 63;
const HEAD_WORDS: usize = (HEAD_BYTES + 1) / size_of::<u64>();
const NUMBER_BYTES: usize = size_of::<u128>();

/// A key's first bytes, padded with zeros, and then their count. Heads sort as their keys do, or tie.
fn head(key: &[u8]) -> [u8; HEAD_BYTES + 1] {
    let mut head = [0; HEAD_BYTES + 1];
    let length = key.len().min(HEAD_BYTES);
    head[..length].copy_from_slice(&key[..length]);
    head[HEAD_BYTES] = length as u8;
    head
}

/// As [`head`], in one number.
#[inline]
pub fn short_head(key: &[u8]) -> u128 {
    let bytes = match (key.first_chunk(), key.first_chunk(), key.last_chunk()) {
        (Some(all), ..) => u128::from_be_bytes(*all) & !u128::from(u8::MAX),
        // The two words overlap, which is quicker than a copy of any length.
        (None, Some(first), Some(last)) => {
            let word = |bytes: &[u8; 8]| u128::from(u64::from_be_bytes(*bytes));
            (word(first) << 64) | (word(last) << (8 * (NUMBER_BYTES - key.len())))
        }
        _ => (key.iter().zip(1..)).fold(0, |number, (byte, place)| {
            number | (u128::from(*byte) << (128 - 8 * place))
        }),
    };
    bytes | key.len().min(NUMBER_BYTES) as u128
}

/// Whether the keys with this [`short_head`] are equal.
#[inline]
pub fn is_whole_head(head: u128) -> bool {
    usize::from(head as u8) < NUMBER_BYTES
}

/// Takes the first bytes in which some keys differ. Padding and the high bytes of numbers are the same in most.
pub struct SortKeyPrefix {
    positions: Vec<usize>,
    /// Keys with the same number are equal.
    pub is_whole: bool,
}

impl SortKeyPrefix {
    pub fn of<'a>(keys: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut first = None;
        let mut differences = [0; HEAD_WORDS];
        let mut longest = 0;
        for key in keys {
            let words: [u64; HEAD_WORDS] = bytemuck::cast(head(key));
            let first = first.get_or_insert(words);
            for word in 0..HEAD_WORDS {
                differences[word] |= words[word] ^ first[word];
            }
            longest = longest.max(key.len());
        }
        let differences: [u8; HEAD_BYTES + 1] = bytemuck::cast(differences);
        let mut positions = Vec::from_iter((0..=HEAD_BYTES).filter(|position| differences[*position] != 0));
        let is_whole = longest <= HEAD_BYTES && positions.len() <= NUMBER_BYTES;
        positions.truncate(NUMBER_BYTES);
        Self { positions, is_whole }
    }

    /// The number as its high half and its low one, which need less alignment than the whole.
    pub fn number(&self, key: &[u8]) -> [u64; 2] {
        let byte = |position: usize| match position {
            HEAD_BYTES => key.len().min(HEAD_BYTES) as u8,
            _ => key.get(position).copied().unwrap_or(0),
        };
        let number = (self.positions.iter()).fold(0, |number, position| number << 8 | u128::from(byte(*position)));
        [(number >> 64) as u64, number as u64]
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn short_heads_never_contradict_their_keys(prefix in 0_usize..18, tails in vec(vec(0_u8..2, 0..5), 2)) {
            let [key, other] = [0, 1].map(|tail: usize| [&vec![7; prefix][..], &tails[tail][..]].concat());
            let order = short_head(&key).cmp(&short_head(&other));
            prop_assert!(order == key.cmp(&other) || order.is_eq() && !is_whole_head(short_head(&key)));
        }

        #[test]
        fn numbers_never_contradict_their_keys(prefix in 0_usize..70, tails in vec(vec(0_u8..2, 0..20), 1..12)) {
            let keys = Vec::from_iter(tails.iter().map(|tail| [&vec![7; prefix][..], tail].concat()));
            let prefix = SortKeyPrefix::of(keys.iter().map(Vec::as_slice));
            for (key, other) in keys.iter().flat_map(|key| keys.iter().map(move |other| (key, other))) {
                let order = prefix.number(key).cmp(&prefix.number(other));
                prop_assert!(order == key.cmp(other) || order.is_eq() && !prefix.is_whole);
            }
        }
    }
}
