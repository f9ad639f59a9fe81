//! Query parameters. Each handler takes those that it knows, and any other is refused.

use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;

use crate::model::output::OutputSpec;
use crate::model::read_options::ReadOptions;
use crate::model::{Code, Error, Result, limits, names, request};

pub struct Params {
    pub pairs: Vec<(String, String)>,
    known: Vec<&'static str>,
}

impl<S: Sync> FromRequestParts<S> for Params {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = parts.uri.query().unwrap_or_default();
        // `%d/%m/%Y` is left as it is, but in `%d-%b` a typed `%b-` or `%de` may be an escape of no text.
        if percent_encoding::percent_decode_str(query).decode_utf8().is_err() {
            return Err(Code::InvalidRequest.because("The query is not UTF-8. Write each % in a value as %25."));
        }
        let pairs = url::form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .filter(|(name, _)| name != super::links::TOKEN);
        Ok(Self {
            pairs: pairs.collect(),
            known: Vec::new(),
        })
    }
}

impl Params {
    pub fn take<T>(&mut self, name: &'static str, parse: impl Fn(&str, &str) -> Result<T>) -> Result<Option<T>> {
        self.known.push(name);
        match &self.pairs.extract_if(.., |(own, _)| own == name).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [(_, value)] => parse(name, value).map(Some),
            _ => Err(Code::InvalidRequest.because(format!("{name} is given more than once. Give it once."))),
        }
    }

    pub fn text(&mut self, name: &'static str) -> Result<Option<String>> {
        self.take(name, |_, value| Ok(value.into()))
    }

    /// For a parameter that may repeat.
    pub fn texts(&mut self, name: &'static str) -> Vec<String> {
        self.known.push(name);
        let given = self.pairs.extract_if(.., |(own, _)| own == name);
        given.map(|(_, value)| value).collect()
    }

    pub fn finish(self) -> Result<()> {
        self.rest(&[], |_, _| Ok(false))
    }

    /// Gives all that is left to `set`, which returns false for a name that is not among `known`.
    fn rest(self, known: &[(&str, &str)], mut set: impl FnMut(&str, &str) -> Result<bool>) -> Result<()> {
        for (name, value) in &self.pairs {
            if !set(name, value)? {
                return Err(request::unknown_parameter(
                    name,
                    self.known.iter().copied().chain(known.iter().map(|(name, _)| *name)),
                ));
            }
        }
        Ok(())
    }

    pub fn read_options(self) -> Result<ReadOptions> {
        let mut options = ReadOptions::default();
        self.rest(&ReadOptions::KNOWN, |name, value| options.set(name, value))
            .map(|()| options)
    }

    pub fn output(self) -> Result<OutputSpec> {
        let mut output = OutputSpec::default();
        self.rest(&OutputSpec::KNOWN, |name, value| output.set(name, value))
            .map(|()| output)
    }

    /// What a download is to be called, before its extension.
    pub fn file_stem(&mut self) -> Result<Option<String>> {
        self.take("name", |_, name| {
            names::check(name, Code::InvalidRequest).map(|()| name.into())
        })
    }

    pub fn wait(&mut self) -> Result<Duration> {
        let seconds = |name: &str, value: &str| {
            value
                .parse()
                .ok()
                .filter(|s: &f64| *s >= 0.0)
                .ok_or_else(|| request::wrong_value(name, value, "seconds, from 0"))
        };
        Ok(Duration::from_secs_f64(
            self.take("wait", seconds)?.unwrap_or(0.0).min(60.0),
        ))
    }

    pub fn limit(&mut self, least: u64, default: u64) -> Result<u64> {
        let within = |name: &str, value: &str| {
            let count = request::count(name, value)
                .ok()
                .filter(|count| (least..=limits::PAGE_ROWS).contains(count));
            count.ok_or_else(|| request::wrong_value(name, value, format!("a whole number from {least} to 10000")))
        };
        Ok(self.take("limit", within)?.unwrap_or(default))
    }

    /// The cursor and the limit of a list.
    pub fn list(&mut self, default: u64) -> Result<(Option<u64>, u32)> {
        let cursor = self.take("cursor", |name, value| {
            value
                .parse()
                .map_err(|_| request::wrong_value(name, value, "the next of an earlier answer"))
        })?;
        Ok((cursor, self.limit(1, default)? as u32))
    }
}
