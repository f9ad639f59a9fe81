//! The text of a fuzzy key: folded, and cut into grams.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, AsArray, StringBuilder};
use arrow::datatypes::DataType;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::engine::exec::layout::Slot;
use crate::engine::keys::normalized;
use crate::model::error::quoted;
use crate::model::join::Key;
use crate::model::side::Side;
use crate::model::spec::Normalize;
use crate::model::{Code, limits};

/// Three characters in a row, of 21 bits each.
pub type Gram = u64;

const CHARACTER_BITS: u32 = 21;

/// A Han character, kana or Hangul syllable says as much as a short word, and these scripts set few spaces.
fn is_word_by_itself(character: char) -> bool {
    matches!(character, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}' | '\u{20000}'..='\u{3ffff}')
}

/// The words of a text without case and accents, with a space before and after each. It is empty where there are none.
/// Single letters in a row become one word, so that `I.B.M.` is `IBM`.
pub fn folded(text: &str) -> String {
    let plain = if text.is_ascii() {
        Cow::Borrowed(text)
    } else {
        text.nfkc().collect::<String>().into()
    };
    let plain = normalized(&plain, &[Normalize::Case, Normalize::Accents]).unwrap_or_default();
    let mut words = String::with_capacity(plain.len() + 2);
    let mut follows_a_letter = false;
    let is_gap =
        |character: char| !character.is_alphanumeric() && (character.is_ascii() || !is_combining_mark(character));
    for run in plain.split(is_gap).filter(|run| !run.is_empty()) {
        let is_letter = run.chars().nth(1).is_none()
            && run.starts_with(|only: char| only.is_alphabetic() && !is_word_by_itself(only));
        let mut starts_a_word = !(is_letter && follows_a_letter);
        for character in run.chars() {
            if starts_a_word || is_word_by_itself(character) {
                words.push(' ');
            }
            words.push(character);
            starts_a_word = is_word_by_itself(character);
        }
        follows_a_letter = is_letter;
    }
    if !words.is_empty() {
        words.push(' ');
    }
    words
}

/// Of a folded text, with repeats.
pub fn grams(text: &str) -> impl Iterator<Item = Gram> {
    let shift_in = |gram: &mut Gram, character: char| {
        *gram = (*gram << CHARACTER_BITS | Gram::from(character)) & ((1 << (3 * CHARACTER_BITS)) - 1);
        Some(*gram)
    };
    text.chars().scan(0, shift_in).skip(2)
}

/// Whether each of two texts has a number that the other lacks, as `Pier 12` and `Pier 14` do.
pub fn numbers_conflict(one: &str, other: &str) -> bool {
    fn numbers(text: &str) -> Vec<&str> {
        let runs = text
            .split(|character: char| !character.is_numeric())
            .filter(|run| !run.is_empty());
        let mut numbers = Vec::from_iter(runs);
        numbers.sort_unstable();
        numbers
    }
    let has_more = |own: &[&str], others: &[&str]| own.iter().any(|number| others.binary_search(number).is_err());
    let own = numbers(one);
    !own.is_empty() && {
        let others = numbers(other);
        has_more(&own, &others) && has_more(&others, &own)
    }
}

/// What becomes of a key past the limit on its length.
pub enum LongKeys {
    /// It is an error at this pointer.
    Refused(String),
    Null,
}

/// The folded text of one side's key, or null where that is empty.
pub fn text_slot(key: &Key, side: Side, long_keys: LongKeys) -> Slot {
    let texts = key.parts.iter().map(|part| Slot::text(&part.exprs[side])).collect();
    Slot::hidden("fuzzy text", DataType::Utf8, texts, move |parts, rows| {
        let mut folded_texts = StringBuilder::new();
        let mut whole = String::new();
        for row in 0..rows {
            whole.clear();
            for part in parts.iter().filter(|part| part.is_valid(row)) {
                whole.extend([" ", part.as_string::<i32>().value(row)]);
            }
            match &long_keys {
                _ if whole.len() <= limits::FUZZY_KEY_BYTES + 1 => {
                    folded_texts.append_option(Some(folded(&whole)).filter(|text| !text.is_empty()));
                }
                LongKeys::Null => folded_texts.append_null(),
                LongKeys::Refused(pointer) => {
                    let detail = format!(
                        "The fuzzy key {} is longer than 10,000 bytes. Compare its start, as in {{\"expr\": \"left(name, 200)\"}}.",
                        quoted(&whole[1..])
                    );
                    return Err(Code::TooLarge.because(detail).at(pointer));
                }
            }
        }
        Ok(Arc::new(folded_texts.finish()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folding_keeps_the_words_of_every_script() {
        for (text, words) in [
            ("  NORDWIND--Logistik G.m.b.H. ", " nordwind logistik gmbh "),
            ("Straße Ørsted ΟΔΌΣ", " strasse orsted οδοσ "),
            ("ＡＢＣ商事 a 1 b", " abc 商 事 a 1 b "),
            ("서울 병원", " 서 울 병 원 "),
            ("भारत बैंक", " भारत बैंक "),
            ("?! 😀", ""),
        ] {
            assert_eq!(folded(text), words);
        }
    }
}
