//! How to reach a database, from a URL as libpq reads it.

use std::collections::BTreeMap;
use std::error::Error as _;

use tokio_postgres::Config;
use tokio_postgres_rustls::MakeRustlsConnect;
use url::Url;

use super::tls::{self, Files, Verification};
use crate::connections::address::decoded;
use crate::connections::place::denied;
use crate::model::Result;

const SOCKET_FOLDER: &str = "/var/run/postgresql";
/// A server that has gone without a word is noticed in a minute and a half.
const DEFAULTS: [(&str, &str); 4] = [
    ("application_name", "joind"),
    ("keepalives_idle", "30"),
    ("keepalives_interval", "10"),
    ("keepalives_retries", "6"),
];
/// These give what a URL leaves out.
const VARIABLES: [(&str, &str); 10] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("options", "PGOPTIONS"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

pub struct Settings {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

/// Of two values for one name, the later holds.
fn parameters(url: &Url) -> BTreeMap<String, String> {
    let mut all = BTreeMap::from(DEFAULTS.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let of_environment = VARIABLES.map(|(name, variable)| (name, std::env::var(variable).ok()));
    let of_url = [
        (
            "host",
            url.host_str().map(|host| decoded(host.trim_matches(['[', ']']))),
        ),
        ("port", url.port().map(|port| port.to_string())),
        ("dbname", Some(decoded(url.path().trim_start_matches('/')))),
        ("user", Some(decoded(url.username()))),
        ("password", url.password().map(decoded)),
    ];
    for (name, value) in of_environment.into_iter().chain(of_url) {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            all.insert(name.to_owned(), value);
        }
    }
    all.extend(url.query_pairs().into_owned());
    let host = all.get("hostaddr").map_or(SOCKET_FOLDER, String::as_str).to_owned();
    all.entry("host".to_owned()).or_insert(host);
    all
}

impl Settings {
    pub fn of(url: &Url) -> Result<Self> {
        let mut parameters = parameters(url);
        // The driver knows only whether to ask for TLS, and nothing of certificates.
        let (mode, verification) = match parameters.get("sslmode").map(String::as_str) {
            None | Some("allow" | "prefer") => ("prefer", Verification::None),
            Some("disable") => ("disable", Verification::None),
            Some("require") => ("require", Verification::None),
            Some("verify-ca") => ("require", Verification::Issuer),
            Some("verify-full") => ("require", Verification::IssuerAndName),
            Some(_) => {
                return Err(denied(
                    "Its sslmode must be disable, prefer, require, verify-ca or verify-full",
                ));
            }
        };
        parameters.insert("sslmode".to_owned(), mode.to_owned());
        let files = Files {
            roots: parameters.remove("sslrootcert").filter(|path| path != "system"),
            certificate: parameters.remove("sslcert"),
            key: parameters.remove("sslkey"),
        };
        let pairs = parameters
            .iter()
            .map(|(name, value)| format!("{name}='{}'", value.replace('\\', "\\\\").replace('\'', "\\'")));
        let config = Vec::from_iter(pairs).join(" ").parse::<Config>().map_err(|error| {
            let cause = error.source().map_or_else(|| error.to_string(), ToString::to_string);
            denied(format_args!("Its URL cannot be used: {cause}"))
        })?;
        Ok(Self {
            config,
            tls: tls::connector(verification, &files)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio_postgres::config::Host;

    use super::*;

    #[test]
    fn a_url_gives_its_parts_and_keepalive() {
        let url = "postgres://ada:a%27%5C%20b@[::1]:5/db?port=6&user=ada@example&sslmode=require";
        let config = Settings::of(&Url::parse(url).unwrap()).unwrap().config;
        assert_eq!(config.get_hosts(), [Host::Tcp("::1".into())]);
        assert_eq!(config.get_ports(), [6]);
        assert_eq!(config.get_user(), Some("ada@example"));
        assert_eq!(config.get_password(), Some(&b"a'\\ b"[..]));
        assert!(config.get_keepalives());
        assert_eq!(config.get_keepalives_idle(), Duration::from_secs(30));
    }
}
