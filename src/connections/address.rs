//! A connection's URL.

use percent_encoding::percent_decode_str;
use serde::Serialize;
use url::Url;
use utoipa::ToSchema;

use crate::model::{Code, Result};

const HIDDEN: &str = "***";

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

    pub(super) fn without_secrets(&self, text: &str) -> String {
        let is_secret = |name: &str| {
            self.kind == ConnectionKind::Http
                || ["password", "secret", "token", "key"]
                    .iter()
                    .any(|word| name.contains(word))
        };
        let of_query = self
            .url
            .query_pairs()
            .filter(|(name, _)| is_secret(name))
            .map(|(_, value)| value.into_owned());
        // A database's user is no secret, and its messages need the name.
        let user = (self.kind != ConnectionKind::Postgres).then(|| self.url.username());
        let of_user = self
            .url
            .password()
            .into_iter()
            .chain(user)
            .flat_map(|part| [part.to_owned(), decoded(part)]);
        let secrets = of_query.chain(of_user).filter(|secret| !secret.is_empty());
        secrets.fold(text.to_owned(), |text, secret| text.replace(&secret, HIDDEN))
    }
}
