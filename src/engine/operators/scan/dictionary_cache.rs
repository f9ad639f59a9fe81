//! Remembers which entries of dictionaries pass a filter. Each block has a dictionary of its own, but a column with few
//! values has the same entries in all of them, and to evaluate a filter takes longer than to test a block's codes.

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use foldhash::HashMap;
use parking_lot::RwLock;

use crate::formats::packed::DictionaryColumn;
use crate::formats::selection::test_values;
use crate::model::Result;

/// With a null, so many entries of one dictionary have a bit each in a word.
const MOST_BLOCK_ENTRIES: usize = 63;
/// These keep it so small that it needs no memory of the job's.
const MOST_ENTRIES: usize = 100;
const LONGEST_ENTRY: usize = 64;

#[derive(Default)]
pub struct DictionaryCache(RwLock<Tested>);

#[derive(Default)]
struct Tested {
    entries: HashMap<Box<[u8]>, bool>,
    null: Option<bool>,
}

impl DictionaryCache {
    /// Whether each row passes. `filter` says that of some values, and always the same of each.
    pub fn test(
        &self,
        dictionary: &DictionaryColumn,
        filter: &dyn Fn(ArrayRef) -> Result<BooleanBuffer>,
    ) -> Result<BooleanBuffer> {
        let codes = &dictionary.codes;
        let is_small = dictionary.entries().len() <= MOST_BLOCK_ENTRIES;
        if is_small && let Some(passing) = self.passing_codes(dictionary) {
            return Ok(test_values(codes, move |code| (passing >> (code & 63)) & 1 == 1));
        }
        let passes = filter(dictionary.values()?)?;
        if is_small {
            self.note(dictionary, &passes);
        }
        Ok(BooleanBuffer::collect_bool(codes.len(), |row| {
            passes.value(codes[row] as usize)
        }))
    }

    /// A bit for each code. Nothing where an entry has not been tested.
    fn passing_codes(&self, dictionary: &DictionaryColumn) -> Option<u64> {
        let tested = self.0.read();
        let mut passing = u64::from(tested.null?) << dictionary.entries().len();
        for (code, entry) in dictionary.entries().enumerate() {
            passing |= u64::from(*tested.entries.get(entry)?) << code;
        }
        Some(passing)
    }

    fn note(&self, dictionary: &DictionaryColumn, passes: &BooleanBuffer) {
        let mut tested = self.0.write();
        tested.null = Some(passes.value(dictionary.entries().len()));
        for (code, entry) in dictionary.entries().enumerate() {
            if entry.len() <= LONGEST_ENTRY && tested.entries.len() < MOST_ENTRIES {
                tested.entries.insert(entry.into(), passes.value(code));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::sync::Arc;

    use arrow::array::{AsArray, StringArray};
    use arrow::buffer::Buffer;

    use super::*;
    use crate::formats::packed::{self, Packing};
    use crate::formats::selection::Selection;

    #[test]
    fn a_filter_is_evaluated_only_for_a_block_with_a_new_entry() {
        const ROWS: usize = 100;
        let passes = |text: Option<&str>| text.is_none_or(|text| text == "air");
        let evaluations = Cell::new(0);
        let filter = |values: ArrayRef| -> Result<BooleanBuffer> {
            evaluations.set(evaluations.get() + 1);
            Ok(values.as_string::<i32>().iter().map(passes).collect())
        };
        let cache = DictionaryCache::default();
        for (cells, expected_evaluations) in [
            ([Some("air"), Some("rail"), Some("")], 1),
            ([Some("rail"), None, Some("air")], 1),
            ([Some("ship"), Some("air"), Some("air")], 2),
            ([Some(""), Some("ship"), None], 2),
        ] {
            let texts = Vec::from_iter(cells.into_iter().cycle().take(ROWS));
            let array: ArrayRef = Arc::new(StringArray::from(texts.clone()));
            let block = Buffer::from_vec(packed::pack(&[Some(array)], Packing::Small).unwrap());
            let column = packed::find_column(&block, 0).unwrap();
            let dictionary = packed::unpack_dictionary(column, Selection::all(ROWS))
                .unwrap()
                .unwrap();
            let passed = cache.test(&dictionary, &filter).unwrap();
            assert_eq!(
                Vec::from_iter(passed.iter()),
                Vec::from_iter(texts.into_iter().map(passes))
            );
            assert_eq!(evaluations.get(), expected_evaluations);
        }
    }
}
