//! The steps of `normalize`, and the canonical form that all text keys have.

use std::borrow::Cow;

use unicode_normalization::char::is_combining_mark;
use unicode_normalization::{UnicodeNormalization, is_nfc};

use crate::model::spec::Normalize;

/// Text as it is compared. Nothing where the steps leave none of it, since `---` and `?` have nothing in common.
pub fn normalized<'a>(original: &'a str, steps: &[Normalize]) -> Option<Cow<'a, str>> {
    let has = |step| steps.contains(&step);
    let is_ascii = original.is_ascii();
    let mut text = Cow::Borrowed(if has(Normalize::Trim) {
        original.trim()
    } else {
        original
    });
    if has(Normalize::Accents) && !is_ascii {
        text = without_accents(&text).into();
    }
    if has(Normalize::Case) {
        text = if is_ascii {
            text.to_ascii_lowercase()
        } else {
            folded(&text)
        }
        .into();
    }
    if !is_ascii && !is_nfc(&text) {
        text = text.nfc().collect::<String>().into();
    }
    // In many scripts a vowel is a combining mark, and so part of the word.
    let is_kept = |character: char| character.is_alphanumeric() || is_combining_mark(character);
    if has(Normalize::Punctuation) && !text.chars().all(is_kept) {
        text.to_mut().retain(is_kept);
    }
    if has(Normalize::Zeros) && text.starts_with('0') {
        // Of `000`, one zero stays.
        let zeros = text.find(|character| character != '0').unwrap_or(text.len() - 1);
        text.to_mut().drain(..zeros);
    }
    (original.is_empty() || !text.is_empty()).then_some(text)
}

/// By way of capitals, so that ß meets SS and ς meets σ.
fn folded(text: &str) -> String {
    text.to_lowercase()
        .to_uppercase()
        .chars()
        .flat_map(char::to_lowercase)
        .collect()
}

fn without_accents(text: &str) -> String {
    let mut bare = String::with_capacity(text.len());
    for character in text.nfd() {
        match character {
            // Only this block holds accents. The marks of other scripts, such as Devanagari's vowels, stay.
            '\u{300}'..='\u{36f}' => {}
            // No decomposition takes off a stroke, or parts these ligatures.
            'ø' => bare.push('o'),
            'Ø' => bare.push('O'),
            'ł' => bare.push('l'),
            'Ł' => bare.push('L'),
            'đ' => bare.push('d'),
            'Đ' => bare.push('D'),
            'ħ' => bare.push('h'),
            'Ħ' => bare.push('H'),
            'ı' => bare.push('i'),
            'æ' => bare.push_str("ae"),
            'Æ' => bare.push_str("AE"),
            'œ' => bare.push_str("oe"),
            'Œ' => bare.push_str("OE"),
            other => bare.push(other),
        }
    }
    bare
}

#[cfg(test)]
mod tests {
    use Normalize::*;

    use super::*;

    #[test]
    fn each_step_changes_only_what_it_names() {
        let cases: [(&str, &[Normalize], Option<&str>); 12] = [
            (" Cafe\u{301}-01 ", &[], Some(" Café-01 ")),
            ("\u{a0} Café ", &[Trim], Some("Café")),
            ("STRAẞE Straße", &[Case], Some("strasse strasse")),
            ("ΟΔΟΣ οδος", &[Case], Some("οδοσ οδοσ")),
            ("Łódź Ærø", &[Accents], Some("Lodz AEro")),
            ("हिंदी", &[Accents, Punctuation], Some("हिंदी")),
            ("+49 (30) 12-3", &[Punctuation], Some("4930123")),
            ("0070", &[Zeros], Some("70")),
            ("000", &[Zeros], Some("0")),
            ("-007", &[Zeros, Punctuation], Some("7")),
            ("---", &[Punctuation], None),
            ("", &[Trim], Some("")),
        ];
        for (text, steps, expected) in cases {
            assert_eq!(normalized(text, steps).as_deref(), expected, "{text:?}");
        }
    }
}
