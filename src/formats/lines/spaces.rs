//! The spaces that are dropped around a cell: the plain one, and the no-break and zero-width ones that web pages and
//! word processors leave. The joiners U+200C and U+200D belong to words and emoji, and tabs are data.

const SPECIAL: [&str; 6] = ["\u{a0}", "\u{2007}", "\u{200b}", "\u{202f}", "\u{2060}", "\u{feff}"];

/// The first byte of the special space that has two bytes.
const SHORT_LEAD: u8 = 0xc2;
/// The first bytes of those that have three.
const LONG_LEADS: [u8; 2] = [0xe2, 0xef];

pub fn is_special(character: char) -> bool {
    SPECIAL.iter().any(|space| space.starts_with(character))
}

/// What follows the space that `text` starts with.
#[inline]
pub fn strip_first(text: &[u8]) -> Option<&[u8]> {
    match text {
        [b' ', rest @ ..] => Some(rest),
        [0xc2 | 0xe2 | 0xef, ..] => SPECIAL.iter().find_map(|space| text.strip_prefix(space.as_bytes())),
        _ => None,
    }
}

/// What stands before the space that `text` ends with.
#[inline]
pub fn strip_last(text: &[u8]) -> Option<&[u8]> {
    match text {
        [rest @ .., b' '] => Some(rest),
        [.., 0x87 | 0x8b | 0xa0 | 0xaf | 0xbf] => SPECIAL.iter().find_map(|space| text.strip_suffix(space.as_bytes())),
        _ => None,
    }
}

#[inline]
pub fn is_padded(text: &[u8]) -> bool {
    strip_first(text).is_some() || strip_last(text).is_some()
}

#[inline]
pub fn trim(mut text: &[u8]) -> &[u8] {
    while let Some(rest) = strip_first(text).or_else(|| strip_last(text)) {
        text = rest;
    }
    text
}

/// Whether a special space starts or ends a cell of these lines.
pub fn special_pads_a_cell(lines: &[u8], delimiter: u8) -> bool {
    let is_edge = |byte: Option<&u8>| byte.is_none_or(|byte| [delimiter, b'\n'].contains(byte));
    memchr::memchr3_iter(SHORT_LEAD, LONG_LEADS[0], LONG_LEADS[1], lines).any(|start| {
        strip_first(&lines[start..]).is_some_and(|rest| is_edge(lines[..start].last()) || is_edge(rest.first()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::lines::index::index_lines;

    #[test]
    fn every_special_space_is_found_at_either_end_of_a_cell_wherever_that_stands() {
        for space in SPECIAL {
            assert_eq!(
                trim(format!("{space} a{space}b {space}").as_bytes()),
                format!("a{space}b").as_bytes()
            );
            for before in (1..140).map(|length| "x".repeat(length)) {
                for line in [format!("{before}{space},y\n"), format!("{before},{space}y\n")] {
                    assert!(!index_lines(line.as_bytes(), b',', 0).flaws.is_empty(), "{line:?}");
                }
                let clean = format!("{before}{space}x,€5,20°\n");
                assert!(index_lines(clean.as_bytes(), b',', 0).flaws.is_empty(), "{clean:?}");
            }
        }
    }
}
