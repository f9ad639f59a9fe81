//! The rules for names: which are legal, which is nearest, and how repeats are told apart.

use std::collections::{HashMap, HashSet};

use serde::Serialize;
use uuid::Uuid;

use super::error::quoted;
use super::{Code, Result};

pub const MAX_NAME_BYTES: usize = 128;
/// A message lists no more names than this.
const LISTED_NAMES: usize = 20;
/// Names are compared by so many of their first characters, since that takes time with the square of the length.
const COMPARED_CHARS: usize = 64;
/// Above this Jaro-Winkler similarity, one name is likely a misspelling of another.
const LIKELY_MISSPELLING: f64 = 0.75;

/// Checks the name of a dataset, an alias or a workspace.
pub fn check(name: &str, code: Code) -> Result<()> {
    let legal = name
        .bytes()
        .all(|b| b.is_ascii_alphanumeric() || b == b'_' || b == b'-');
    if legal && (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.starts_with('-') && as_id(name).is_none() {
        return Ok(());
    }
    Err(code.because(format!(
        "{} cannot be a name. Use 1 to 128 ASCII letters, digits, _ and -, not starting with - and not a UUID.",
        quoted(name)
    )))
}

/// A legal name for a file: its own without its folders and its endings, with `_` for any other character.
pub fn of_file(path: &str) -> String {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path);
    let compressed = [".gz", ".zst", ".zip"]
        .iter()
        .find_map(|ending| name.strip_suffix(ending));
    let name = compressed.unwrap_or(name);
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let stem: String = stem.chars().map(legal).take(MAX_NAME_BYTES - 1).collect();
    if check(&stem, Code::InvalidRequest).is_ok() {
        stem
    } else {
        format!("_{stem}")
    }
}

/// What a file's name says: all of it but the endings that name its format.
pub fn title_of_file(file: &str) -> String {
    const ENDINGS: &str =
        "csv tsv txt dat tab psv json jsonl ndjson parquet avro arrow feather xlsx xlsm xls ods gz zst zip";
    const MAX_TITLE_CHARS: usize = 255;
    let mut title = file;
    while let Some((rest, ending)) = title.rsplit_once('.')
        && !rest.is_empty()
        && ENDINGS.split(' ').any(|known| known.eq_ignore_ascii_case(ending))
    {
        title = rest;
    }
    title.chars().take(MAX_TITLE_CHARS).collect()
}

/// A legal name that says the same in ASCII, with room for a number after it.
pub fn of_title(title: &str) -> String {
    const MAX_BYTES: usize = MAX_NAME_BYTES - 12;
    let ascii = deunicode::deunicode_with_tofu(title, " ");
    let words = ascii.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let mut name = Vec::from_iter(words.filter(|word| !word.is_empty())).join("_");
    name.truncate(MAX_BYTES);
    if check(&name, Code::InvalidRequest).is_ok() {
        name
    } else {
        format!("table{name}")
    }
}

/// The id that `reference` spells. 32 bare hex digits, such as a checksum, are a name.
pub fn as_id(reference: &str) -> Option<Uuid> {
    if reference.len() == uuid::fmt::Hyphenated::LENGTH {
        Uuid::try_parse(reference).ok()
    } else {
        None
    }
}

/// A sentence that offers the known name nearest to `wrong`, or where none is near, lists some.
pub fn suggest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let folded = |name: &str| {
        name.chars()
            .take(COMPARED_CHARS)
            .flat_map(char::to_lowercase)
            .collect::<String>()
    };
    let wrong = folded(wrong);
    let mut scored: Vec<_> = known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(&wrong, &folded(name)), name))
        .collect();
    if scored.len() > LISTED_NAMES {
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    }
    match scored.iter().rev().max_by(|a, b| a.0.total_cmp(&b.0)) {
        None => "There are none to choose from.".into(),
        Some((score, name)) if *score > LIKELY_MISSPELLING => {
            format!("Did you mean {}?", quoted(name))
        }
        Some(_) => format!("Use one of {}.", list(scored.iter().map(|(_, name)| *name))),
    }
}

/// The first few names, for a message.
pub fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut shown: Vec<_> = names.into_iter().take(LISTED_NAMES + 1).map(quoted).collect();
    if let Some(last) = shown.get_mut(LISTED_NAMES) {
        *last = "…".into();
    }
    shown.join(", ")
}

/// The word that stands for an enum's variant in JSON.
pub fn word(variant: impl Serialize) -> String {
    serde_json::to_value(variant)
        .ok()
        .and_then(|v| v.as_str().map(String::from))
        .unwrap_or_default()
}

/// Names for a file's columns: trimmed, `column_N` where empty and `name_2` where repeated.
/// A name that is made up never takes one that the file has.
pub fn unique(raw: &[impl AsRef<str>]) -> Vec<String> {
    let mut taken: HashSet<String> = raw.iter().map(|name| name.as_ref().trim().to_owned()).collect();
    let mut counts = HashMap::new();
    let mut names = Vec::new();
    for (position, name) in raw.iter().map(|name| name.as_ref().trim()).enumerate() {
        if name.is_empty() {
            let made_up = format!("column_{}", position + 1);
            let is_free = taken.insert(made_up.clone());
            names.push(if is_free {
                made_up
            } else {
                numbered(&made_up, 2, &mut taken)
            });
        } else {
            let count = counts.entry(name).or_insert(0);
            *count += 1;
            names.push(if *count == 1 {
                name.to_owned()
            } else {
                numbered(name, *count, &mut taken)
            });
        }
    }
    names
}

/// Takes the first free name of `base_N`, from N = `from`.
pub fn numbered(base: &str, from: usize, taken: &mut HashSet<String>) -> String {
    (from..)
        .map(|n| format!("{base}_{n}"))
        .find(|name| taken.insert(name.clone()))
        .expect("numbers do not run out")
}

/// The position of `name`: an exact match, or else the only one that differs in letter case.
pub fn find<'a>(name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Result<Option<usize>> {
    if let Some(exact) = known.clone().position(|other| other == name) {
        return Ok(Some(exact));
    }
    let lower = name.to_lowercase();
    let close: Vec<_> = known
        .enumerate()
        .filter(|(_, other)| other.to_lowercase() == lower)
        .collect();
    if close.len() > 1 {
        let names = list(close.iter().map(|(_, name)| *name));
        return Err(
            Code::AmbiguousColumn.because(format!("{} could be any of {names}. Spell it exactly.", quoted(name)))
        );
    }
    Ok(close.first().map(|(position, _)| *position))
}

/// As [`find`], where the column must exist in `place`.
pub fn require<'a>(name: &str, known: impl Iterator<Item = &'a str> + Clone, place: &str) -> Result<usize> {
    find(name, known.clone())?.ok_or_else(|| {
        Code::UnknownColumn.because(format!(
            "There is no column {} in {place}. {}",
            quoted(name),
            suggest(name, known)
        ))
    })
}

/// What is left of a column's name without its letter case, spaces and underscores.
pub fn loosely(name: &str) -> String {
    name.to_lowercase().replace(|c: char| c == '_' || c.is_whitespace(), "")
}
