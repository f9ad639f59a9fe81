//! The text of a PostgreSQL array with one dimension: `{a,"b c",NULL}`.

use std::sync::LazyLock;

use regex::Regex;

use super::unreadable;
use crate::model::Result;

pub fn spell<'a>(items: impl Iterator<Item = Option<&'a str>>) -> String {
    let is_special = |c: char| c.is_ascii_whitespace() || "\"\\{},\x0b".contains(c);
    let item = |item: Option<&str>| match item {
        None => "NULL".to_owned(),
        Some(text) if text.is_empty() || text.eq_ignore_ascii_case("null") || text.contains(is_special) => {
            format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))
        }
        Some(text) => text.to_owned(),
    };
    format!("{{{}}}", items.map(item).collect::<Vec<_>>().join(","))
}

static ITEM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)^[[:space:]]*(?:"(?<quoted>(?:[^"\\]|\\.)*)"[[:space:]]*|(?<bare>[^"\\{},]+))(?<comma>,|$)"#)
        .expect("the pattern is valid")
});
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?s)\\(.)").expect("the pattern is valid"));

pub fn parse(text: &str) -> Result<Vec<Option<String>>> {
    let invalid = || unreadable(text, "a list");
    let inner = text
        .trim_ascii()
        .strip_prefix('{')
        .and_then(|rest| rest.strip_suffix('}'));
    let mut rest = inner.ok_or_else(invalid)?.trim_ascii();
    let mut items = Vec::new();
    let mut has_more = !rest.is_empty();
    while has_more {
        let item = ITEM.captures(rest).ok_or_else(invalid)?;
        items.push(match item.name("bare").map(|bare| bare.as_str().trim_ascii()) {
            Some("") => return Err(invalid()),
            Some(bare) if bare.eq_ignore_ascii_case("null") => None,
            Some(bare) => Some(bare.to_owned()),
            None => Some(ESCAPE.replace_all(&item["quoted"], "$1").into_owned()),
        });
        has_more = !item["comma"].is_empty();
        rest = &rest[item[0].len()..];
    }
    Ok(items)
}
