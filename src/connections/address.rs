//! A connection's URL.

use std::cmp::Reverse;

use percent_encoding::percent_decode_str;
use serde::Serialize;
use url::Url;
use utoipa::ToSchema;

use crate::model::{Code, Result};

const HIDDEN: &str = "***";
/// A shorter secret may well be a piece of an ordinary word.
const DISTINCT_BYTES: usize = 8;

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum ConnectionKind {
    Postgres,
    S3,
    File,
    Http,
}

#[derive(Clone)]
pub struct Address {
    kind: ConnectionKind,
    url: Url,
}

pub fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Code::InvalidRequest.because(format!(
                "The URL cannot be used: {cause}. Give postgres://…, s3://bucket/prefix, file:///folder or \
                 https://host/prefix, with any other character in a password escaped as %XX."
            ))
        };
        let url = Url::parse(text).map_err(|cause| unusable(&cause))?;
        let kind = match url.scheme() {
            "postgres" | "postgresql" => ConnectionKind::Postgres,
            "s3" if url.has_host() => ConnectionKind::S3,
            "file" if text.starts_with("file:///") => ConnectionKind::File,
            "http" | "https" => ConnectionKind::Http,
            _ => return Err(unusable(&"it has none of these forms")),
        };
        Ok(Self { kind, url })
    }

    pub(super) fn kind(&self) -> ConnectionKind {
        self.kind
    }

    pub fn can_be_written(&self) -> bool {
        self.kind != ConnectionKind::Http
    }

    pub(super) fn url(&self) -> &Url {
        &self.url
    }

    /// As the operator's list shows it.
    pub fn shown(&self) -> String {
        let mut url = self.url.clone();
        _ = url.set_password(None);
        _ = url.set_username("");
        url.set_query(None);
        url.into()
    }

    /// Each as the URL spells it and as it is meant, with the longest first, since one may hold another.
    fn secrets(&self) -> Vec<Secret> {
        let mut spelled = Vec::from_iter(self.url.password().map(|password| (password, true)));
        // A database's user is no secret, and its messages need the name.
        if self.kind != ConnectionKind::Postgres {
            spelled.push((self.url.username(), false));
        }
        for pair in self.url.query().unwrap_or_default().split('&') {
            let (name, value) = pair.split_once('=').unwrap_or(("", pair));
            let name = decoded(name).to_lowercase();
            let is_certain = ["password", "secret", "token", "key"]
                .iter()
                .any(|word| name.contains(word));
            if is_certain || self.kind == ConnectionKind::Http {
                spelled.push((value, is_certain));
            }
        }
        let mut secrets = Vec::new();
        for (text, is_certain) in spelled.into_iter().filter(|(text, _)| !text.is_empty()) {
            let spellings = [text.to_owned(), decoded(text), decoded(&text.replace('+', " "))];
            secrets.extend(spellings.map(|text| Secret { text, is_certain }));
        }
        secrets.sort_by_key(|secret| Reverse(secret.text.len()));
        secrets
    }

    pub(super) fn without_secrets(&self, text: &str) -> String {
        self.secrets()
            .iter()
            .fold(text.to_owned(), |text, secret| secret.hidden_in(&text))
    }
}

struct Secret {
    text: String,
    /// It is a password or a key. A user's name or a web server's parameter only may be one.
    is_certain: bool,
}

impl Secret {
    /// Whether the text between these two is the secret, and not the same letters by chance.
    fn is_between(&self, before: &str, after: &str) -> bool {
        if self.text.len() >= DISTINCT_BYTES {
            return true;
        }
        let follows_escape = matches!(before.as_bytes(), [.., b'%', _, _]);
        let follows_letter = before.trim_end_matches('\'').ends_with(char::is_alphanumeric) && !follows_escape;
        let is_in_word = follows_letter || after.starts_with(char::is_alphanumeric);
        let is_in_prose = before.is_empty() || before.ends_with(' ');
        !is_in_word && (self.is_certain || !is_in_prose)
    }

    fn hidden_in(&self, text: &str) -> String {
        let mut shown = String::new();
        let mut rest = 0;
        for (start, found) in text.match_indices(self.text.as_str()) {
            let end = start + found.len();
            if self.is_between(&text[..start], &text[end..]) {
                shown.push_str(&text[rest..start]);
                shown.push_str(HIDDEN);
                rest = end;
            }
        }
        shown.push_str(&text[rest..]);
        shown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_secret_shows_and_ordinary_words_stay() {
        let prose = "The connection's request is a failure, so submit it upward in 1 s";
        for (url, said, shown) in [
            ("http://u:pw@host/?v=1", prose, prose),
            ("http://a:it1@host/", prose, prose),
            ("http://s@host/", prose, prose),
            (
                "http://u:pw@host/?v=1",
                "at http://u:pw@host/?v=1",
                "at http://***:***@host/?v=***",
            ),
            ("http://u:pw@host/", "pw is wrong in u%3Apw", "*** is wrong in u%3A***"),
            (
                "s3://id:pw@bucket",
                "<KeyId>id</KeyId> is invalid",
                "<KeyId>***</KeyId> is invalid",
            ),
            (
                "http://longtoken@host/",
                "no longtoken in xlongtokenx",
                "no *** in x***x",
            ),
            ("http://host/?key=a%2Fb", "a/b or a%2Fb", "*** or ***"),
            ("postgres://ada:ab-cd@host?password=ab", "ada has ab-cd", "ada has ***"),
        ] {
            assert_eq!(Address::parse(url).unwrap().without_secrets(said), shown, "{url}");
        }
    }
}
