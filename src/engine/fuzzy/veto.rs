//! The pairs of folded texts that never match, however many grams they share. The weights cannot tell these: in a
//! small table `GmbH` is as rare as a name, and in any table `II` and `III` are much alike.

use std::sync::LazyLock;

use foldhash::HashMap;

/// A longer text is no name. It also bounds the work of comparing each word with each.
const NAME_BYTES: usize = 128;

/// How much a word says about who is meant, from the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    /// Also Roman numerals, and such words as `and`.
    LegalForm,
    Trade,
    Name,
}

/// The lists hold folded words.
static ROLES: LazyLock<HashMap<&str, Role>> = LazyLock::new(|| {
    let words = |list: &'static str, role: Role| list.split_whitespace().map(move |word| (word, role));
    words(include_str!("legal_forms.txt"), Role::LegalForm)
        .chain(words(include_str!("trades.txt"), Role::Trade))
        .collect()
});

pub fn is_vetoed(one: &str, other: &str) -> bool {
    numerals_conflict(one, other) || names_differ(one, other)
}

/// From I to XLIX. Greater ones are more often words, such as `Li` and `mix`.
fn roman_numeral(word: &str) -> Option<usize> {
    const TENS: [&str; 5] = ["", "x", "xx", "xxx", "xl"];
    const ONES: [&str; 10] = ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"];
    if !word.starts_with(['i', 'v', 'x']) {
        return None;
    }
    // Folding makes one word of the single letters in `Fund V L.P.`
    let numeral = match word.split_at(1) {
        (letter, "lp" | "llp" | "llc" | "bv" | "nv") => letter,
        _ => word,
    };
    TENS.iter().enumerate().find_map(|(tens, start)| {
        let rest = numeral.strip_prefix(*start)?;
        Some(10 * tens + ONES.iter().position(|ones| *ones == rest)?)
    })
}

/// Whether each text has a Roman numeral that the other lacks.
fn numerals_conflict(one: &str, other: &str) -> bool {
    let numerals = |text: &str| {
        let values = text.split_ascii_whitespace().filter_map(roman_numeral);
        values.fold(0_u64, |set, value| set | (1 << value))
    };
    let own = numerals(one);
    own != 0 && {
        let others = numerals(other);
        (own & !others) != 0 && (others & !own) != 0
    }
}

/// The words of a text that say the most.
struct Core<'a> {
    role: Role,
    words: Vec<&'a str>,
    /// The text has a word that is no name.
    has_listed_word: bool,
}

impl<'a> Core<'a> {
    fn of(text: &'a str) -> Self {
        let mut core = Self {
            role: Role::LegalForm,
            words: Vec::new(),
            has_listed_word: false,
        };
        for word in text.split_ascii_whitespace() {
            let role = match ROLES.get(word) {
                Some(listed) => *listed,
                None if roman_numeral(word).is_some() => Role::LegalForm,
                None => Role::Name,
            };
            core.has_listed_word |= role != Role::Name;
            if role > core.role {
                core.role = role;
                core.words.clear();
            }
            if role == core.role {
                core.words.push(word);
            }
        }
        core
    }

    fn has_like(&self, word: &str) -> bool {
        self.words.iter().any(|own| are_alike(own, word))
    }

    fn is_within(&self, other: &Self) -> bool {
        self.words.iter().all(|word| other.has_like(word))
    }
}

/// One word is a part of the other, or a third of the longer one's letters are mistyped at the most.
fn are_alike(one: &str, other: &str) -> bool {
    let mut words = [one, other].map(|word| (word.chars().count(), word));
    words.sort_unstable();
    let [(fewer, shorter), (more, longer)] = words;
    let is_part = match fewer {
        0 | 1 => shorter == longer,
        2 => longer.starts_with(shorter),
        _ => longer.contains(shorter),
    };
    is_part || more - fewer <= more / 3 && strsim::osa_distance(shorter, longer) <= more / 3
}

/// Whether two names have nothing in common but for legal forms and trades' words.
fn names_differ(one: &str, other: &str) -> bool {
    if one.len().max(other.len()) > NAME_BYTES {
        return false;
    }
    let (own, others) = (Core::of(one), Core::of(other));
    if own.role.max(others.role) < Role::Name {
        // Such words are all that `Marine Insurance Ltd` is called, so it takes all of them.
        return !own.is_within(&others) && !others.is_within(&own);
    }
    (own.has_listed_word || others.has_listed_word) && !own.words.iter().any(|word| others.has_like(word))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fuzzy::folded;

    #[test]
    fn other_firms_are_vetoed_and_other_spellings_are_not() {
        for (one, other, expected) in [
            ("Kap Dental", "Pinewood Dental", true),
            ("Kap Dentl", "Pinewood Dental", true),
            ("Dental", "Pinewood Dental", true),
            ("Brandt GmbH & Co. KG", "Braun GmbH & Co. KG", true),
            ("Marine Insurance Ltd", "Dental Insurance Ltd", true),
            ("Fund II", "Fund III", true),
            ("Alpha Fund II", "Omega Fund II", true),
            ("Harbor Fund V, L.P.", "Harbor Fund VI, L.P.", true),
            ("Kpa Dental", "Kap Dental Ltd", false),
            ("Meier GmbH", "Meyer AG", false),
            ("J.P. Morgan Bank", "JPMorgan", false),
            ("Marine Insurence", "Marine Insurance Ltd", false),
            ("Marine Insurance Limited", "Marine Insurance Ltd", false),
            ("Harbor Fund", "Harbor Fund II", false),
            ("Henry VIII, Part I", "Henry VIII", false),
        ] {
            let (one, other) = (folded(one), folded(other));
            assert_eq!(
                [is_vetoed(&one, &other), is_vetoed(&other, &one)],
                [expected; 2],
                "{one}/{other}"
            );
        }
    }

    #[test]
    fn the_listed_words_are_folded() {
        for word in ROLES.keys() {
            assert_eq!(folded(word).trim(), *word);
        }
    }
}
