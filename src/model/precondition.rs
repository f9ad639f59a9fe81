//! What a write expects of the dataset that it changes, as RFC 9110 has it for `If-Match` and `If-None-Match`.

use super::error::quoted;
use super::{Code, Result};

/// Each is `*` or a list of etags, with or without their quotes.
#[derive(Clone, Debug, Default)]
pub struct Precondition {
    pub if_match: Option<String>,
    pub if_none_match: Option<String>,
}

pub fn lists(tags: &str, etag: &str) -> bool {
    tags.split(',')
        .map(str::trim)
        .any(|tag| tag == "*" || tag.trim_matches('"') == etag)
}

impl Precondition {
    pub fn if_match(tags: Option<String>) -> Self {
        Self {
            if_match: tags,
            if_none_match: None,
        }
    }

    /// `etag` is that of the dataset that `name` now stands for, if there is one.
    pub fn check(&self, name: &str, etag: Option<&str>) -> Result<()> {
        self.check_of("dataset", name, etag)
    }

    /// The same for any `kind` of thing that has a name.
    pub fn check_of(&self, kind: &str, name: &str, etag: Option<&str>) -> Result<()> {
        let name = quoted(name);
        let detail = match (etag, &self.if_match, &self.if_none_match) {
            (None, Some(_), _) => {
                format!("There is no {kind} {name}, so no etag matches. Leave the condition out to make it.")
            }
            (Some(etag), Some(tags), _) if !lists(tags, etag) => {
                format!(
                    "The {kind} {name} has been written since: its etag is now {etag}. Read it again, and send that etag."
                )
            }
            // A weak tag never matches for If-Match, but it does here.
            (Some(etag), _, Some(tags)) if lists(&tags.replace("W/", ""), etag) => {
                format!(
                    "The {kind} {name} exists, with the etag {etag}. Choose another name, or leave If-None-Match out."
                )
            }
            _ => return Ok(()),
        };
        Err(Code::PreconditionFailed.because(detail))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_are_compared_as_http_has_it() {
        let holds = |if_match: Option<&str>, if_none_match: Option<&str>, etag| {
            let condition = Precondition {
                if_match: if_match.map(String::from),
                if_none_match: if_none_match.map(String::from),
            };
            condition.check("t", etag).is_ok()
        };
        for tags in ["*", "ab", "\"ab\"", "\"x\", \"ab\""] {
            assert!(
                holds(Some(tags), None, Some("ab")) && !holds(Some(tags), None, None),
                "{tags}"
            );
            assert!(
                !holds(None, Some(tags), Some("ab")) && holds(None, Some(tags), None),
                "{tags}"
            );
        }
        for tags in ["", "a", "\"abc\"", "W/\"ab\""] {
            assert!(!holds(Some(tags), None, Some("ab")), "{tags}");
        }
        assert!(!holds(None, Some("W/\"ab\""), Some("ab")));
    }
}
