//! Signed links. One gives the rows that it names, in any format, and tells its holder nothing else.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Serialize;
use url::form_urlencoded::Serializer;
use utoipa::ToSchema;

use crate::access::{Access, Caller};
use crate::model::{Result, request};

/// The query parameter of a signed link.
pub const TOKEN: &str = "token";
/// Stands before the name of a view's parameter in a query.
pub const VIEW_PARAM: &str = "param.";
/// With a view's own, the parameters that choose which rows a path gives.
const SIGNED_PARAMETERS: [&str; 2] = ["join", "side"];
const DEFAULT_TTL: Duration = Duration::from_secs(3600);
const MAX_TTL: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Serialize, ToSchema)]
pub struct Link {
    /// A path on this server that needs no key.
    url: String,
    expires_at: DateTime<Utc>,
}

/// What the signature of an address covers.
pub fn resource(path: &str, query: &[(String, String)]) -> String {
    let signed = query
        .iter()
        .filter(|(name, _)| SIGNED_PARAMETERS.contains(&name.as_str()) || name.starts_with(VIEW_PARAM));
    let signed = Serializer::new(String::new()).extend_pairs(signed).finish();
    if signed.is_empty() {
        path.into()
    } else {
        format!("{path}?{signed}")
    }
}

pub fn ttl(name: &str, value: &str) -> Result<Duration> {
    request::duration(name, value)
        .ok()
        .filter(|ttl| !ttl.is_zero() && *ttl <= MAX_TTL)
        .ok_or_else(|| request::wrong_value(name, value, "a time such as 90s, 10m or 6h, of at most 7d"))
}

impl Link {
    pub fn to(
        access: &Access,
        caller: &Caller,
        path: &str,
        query: &[(String, String)],
        ttl: Option<Duration>,
    ) -> axum::Json<Self> {
        let (token, expires_at) = access.sign(caller, &resource(path, query), ttl.unwrap_or(DEFAULT_TTL));
        let query = Serializer::new(String::new())
            .extend_pairs(query)
            .append_pair(TOKEN, &token)
            .finish();
        axum::Json(Self {
            url: format!("{path}?{query}"),
            expires_at,
        })
    }
}
