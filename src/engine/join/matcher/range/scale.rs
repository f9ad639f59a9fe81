//! Gives the values of a bound their places on one line of integers.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::datatypes::Decimal128Type;

use crate::engine::join::matcher::prefixes::SortedGroups;

/// A head has so many bytes of a text, and then a byte for the text's length.
const HEAD_BYTES: usize = size_of::<i128>() - 1;

pub enum Scale {
    /// The values are integers already.
    Integers,
    Texts(Box<TextScale>),
}

/// No fixed count of bytes tells all texts apart, so each is placed among the distinct ones of the build side.
pub struct TextScale {
    texts: BinaryArray,
    /// What all of them start with.
    prefix: Vec<u8>,
    sorted_rows: Vec<u32>,
    /// The head of each of those, after the prefix.
    heads: SortedGroups,
}

/// Heads sort as their texts do. Two texts with one head are equal, or both longer than [`HEAD_BYTES`].
fn head(text: &[u8]) -> i128 {
    let mut bytes = [0; HEAD_BYTES + 1];
    let length = text.len().min(HEAD_BYTES);
    bytes[..length].copy_from_slice(&text[..length]);
    bytes[HEAD_BYTES] = text.len().min(HEAD_BYTES + 1) as u8;
    i128::from_be_bytes(bytes) ^ i128::MIN
}

fn common_prefix<'a>(prefix: &'a [u8], text: &[u8]) -> &'a [u8] {
    if text.starts_with(prefix) {
        return prefix;
    }
    &prefix[..prefix.iter().zip(text).take_while(|(own, other)| own == other).count()]
}

impl Scale {
    /// A head with its row while they are sorted, and the two apart afterwards.
    pub const TEXT_BYTES_PER_ROW: usize = size_of::<(i128, u32)>() + SortedGroups::BYTES_PER_VALUE;

    /// Also returns the places of `build_values`.
    pub fn new(build_values: &ArrayRef) -> (Self, Vec<Option<i128>>) {
        match build_values.as_binary_opt::<i32>() {
            None => (Self::Integers, Self::Integers.places(build_values)),
            Some(texts) => {
                let (scale, places) = TextScale::new(texts);
                (Self::Texts(Box::new(scale)), places)
            }
        }
    }

    /// Nothing for a null.
    pub fn places(&self, values: &ArrayRef) -> Vec<Option<i128>> {
        match self {
            Self::Integers => values.as_primitive::<Decimal128Type>().iter().collect(),
            Self::Texts(scale) => scale.places(values.as_binary()),
        }
    }
}

/// The build side's own texts have the odd places, and those between two of them the even ones.
fn place(found: Result<usize, usize>) -> i128 {
    match found {
        Ok(position) => 2 * position as i128 + 1,
        Err(position) => 2 * position as i128,
    }
}

impl TextScale {
    fn new(texts: &BinaryArray) -> (Self, Vec<Option<i128>>) {
        let prefix = texts.iter().flatten().reduce(common_prefix).unwrap_or_default();
        let rest = |row: u32| &texts.value(row as usize)[prefix.len()..];
        let present = (0..texts.len() as u32).filter(|row| texts.is_valid(*row as usize));
        let mut rows = Vec::from_iter(present.map(|row| (head(rest(row)), row)));
        let order = |(own_head, own): &(i128, u32), (other_head, other): &(i128, u32)| {
            own_head.cmp(other_head).then_with(|| rest(*own).cmp(rest(*other)))
        };
        rows.sort_unstable_by(order);
        let mut places = vec![None; texts.len()];
        let mut heads = Vec::new();
        let mut sorted_rows = Vec::new();
        for equal in rows.chunk_by(|row, next| order(row, next).is_eq()) {
            for (_, row) in equal {
                places[*row as usize] = Some(place(Ok(heads.len())));
            }
            heads.push(equal[0].0);
            sorted_rows.push(equal[0].1);
        }
        let scale = Self {
            texts: texts.clone(),
            prefix: prefix.to_vec(),
            heads: SortedGroups::new(heads, std::iter::once(0..sorted_rows.len())),
            sorted_rows,
        };
        (scale, places)
    }

    fn places(&self, texts: &BinaryArray) -> Vec<Option<i128>> {
        let all = 0..self.sorted_rows.len();
        let head_of = |text: &[u8]| text.strip_prefix(&self.prefix[..]).map_or(0, head);
        let searches = Vec::from_iter(texts.iter().map(|text| (all.clone(), text.map_or(0, head_of))));
        let ends = self.heads.ends(&searches);
        let find = |text: &[u8], row: usize| match text.strip_prefix(&self.prefix[..]) {
            Some(rest) => self.find(rest, searches[row].1, ends[row]),
            None if text < &self.prefix[..] => Err(all.start),
            None => Err(all.end),
        };
        let placed = |(row, text): (usize, Option<&[u8]>)| Some(place(find(text?, row)));
        texts.iter().enumerate().map(placed).collect()
    }

    /// As a binary search for what follows a text's prefix. No head before `end` is greater than its own.
    fn find(&self, rest: &[u8], head: i128, end: usize) -> Result<usize, usize> {
        let heads = &self.heads.values()[..end];
        let start = match heads {
            [.., before, last] if *before == head && *last == head => heads.partition_point(|other| *other < head),
            [.., last] if *last == head && rest.len() <= HEAD_BYTES => return Ok(end - 1),
            [.., last] if *last == head => end - 1,
            _ => return Err(end),
        };
        let rest_of = |row: &u32| &self.texts.value(*row as usize)[self.prefix.len()..];
        let found = self.sorted_rows[start..end].binary_search_by_key(&rest, rest_of);
        found
            .map(|position| start + position)
            .map_err(|position| start + position)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn places_compare_as_their_texts_do(
            build in vec("shop/(\0{14})?[\0aé]{0,4}", 0..40),
            probe in vec("(s|shop/|shoq|a)?(\0{14})?[\0aé]{0,4}", 0..40),
        ) {
            let (scale, build_places) = TextScale::new(&BinaryArray::from_iter_values(&build));
            let probe_places = scale.places(&BinaryArray::from_iter_values(&probe));
            for (text, place) in probe.iter().zip(probe_places) {
                for (other, other_place) in build.iter().zip(&build_places) {
                    prop_assert_eq!(place.cmp(other_place), text.cmp(other));
                }
            }
        }
    }
}
