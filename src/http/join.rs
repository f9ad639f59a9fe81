//! `POST /v1/join`: files in, the result out, and nothing kept.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::http::HeaderMap;
use axum::response::Response;
use utoipa::ToSchema;

use super::answers::{self, FileBytes};
use super::form::{Part, Parts};
use super::params::Params;
use super::{App, body};
use crate::access::Caller;
use crate::datasets::{Held, Upload};
use crate::model::error::quoted;
use crate::model::output::OutputSpec;
use crate::model::read_options::ReadOptions;
use crate::model::spec::{EngineChoice, JobSpec, JoinKind, JoinSpec, KeyPair, KeySide, KeySpec, OnSpec};
use crate::model::{Code, Error, Result, limits, names, request};

const FIELDS: [&str; 5] = ["on", "type", "format", "spec", "keep_order"];

/// Each file part is an input, in order, and its name is its alias. `ALIAS.OPTION` sets a read option, before
/// that file, and `output.OPTION` an output option. Every field may be a query parameter instead.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes a body")]
pub struct JoinForm {
    /// `id`, `k1,k2` or `dept_id=id`.
    #[schema(nullable = false)]
    on: Option<String>,
    #[schema(nullable = false)]
    r#type: Option<JoinKind>,
    #[schema(nullable = false)]
    format: Option<crate::model::output::Format>,
    #[schema(nullable = false)]
    keep_order: Option<bool>,
    /// A whole job body, in the place of `on` and `type`.
    #[schema(nullable = false)]
    spec: Option<String>,
    left: FileBytes,
    right: FileBytes,
}

#[derive(Default)]
struct Form {
    on: Vec<KeySpec>,
    kind: Option<JoinKind>,
    keep_order: Option<bool>,
    spec: Option<JobSpec>,
    output: Vec<(String, String)>,
    /// For files that have not come yet.
    options: BTreeMap<String, ReadOptions>,
    files: Vec<Arc<Held>>,
}

fn invalid(detail: impl Into<String>) -> Error {
    Code::InvalidRequest.because(detail)
}

impl Form {
    fn aliases(&self) -> impl Iterator<Item = &str> {
        self.files.iter().filter_map(|held| held.dataset.name.as_deref())
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let side = |name: &str| KeySide::Name(name.trim().into());
        let key = |key: &str| {
            key.split_once('=').map_or(KeySpec::Name(key.trim().into()), |(left, right)| {
                KeySpec::Full(KeyPair { left: side(left), right: side(right) })
            })
        };
        let unknown = |option: &str, known: &[(&str, &str)]| {
            request::unknown_parameter(option, known.iter().map(|(name, _)| *name)).within(quoted(name))
        };
        match (name, name.split_once('.')) {
            ("on", _) => self.on.extend(value.split(',').map(key)),
            ("type", _) => self.kind = Some(request::choice(name, value)?),
            ("keep_order", _) => self.keep_order = Some(request::flag(name, value)?),
            ("spec", _) => self.spec = Some(request::typed(request::json(value.as_bytes())?)?),
            (option @ "format", _) | (_, Some(("output", option))) => match OutputSpec::default().set(option, value)? {
                true => self.output.push((option.into(), value.into())),
                false => return Err(unknown(option, &OutputSpec::KNOWN)),
            },
            (_, Some((alias, _))) if self.aliases().any(|known| known == alias) => {
                return Err(invalid(format!("{} comes after its file. Put it before, or in the query.", quoted(name))));
            }
            (_, Some((alias, option))) => {
                if !self.options.entry(alias.into()).or_default().set(option, value)? {
                    return Err(unknown(option, &ReadOptions::KNOWN));
                }
            }
            (_, None) => {
                return Err(invalid(format!(
                    "{} A file is sent as -F NAME=@FILE.",
                    request::unknown_parameter(name, FIELDS)
                )));
            }
        }
        Ok(())
    }

    fn job(&self) -> Result<JobSpec> {
        if let Some(alias) = self.options.keys().next() {
            return Err(invalid(format!(
                "There are options for {}, but no such file. {}",
                quoted(alias),
                names::suggest(alias, self.aliases())
            )));
        }
        let on = (!self.on.is_empty()).then(|| OnSpec::Full(self.on.clone()));
        let join = |alias: &str| JoinSpec {
            dataset: alias.into(),
            kind: self.kind.unwrap_or_default(),
            on: on.clone(),
            ..JoinSpec::default()
        };
        let joins = on.is_some() || self.kind.is_some();
        let mut spec = match (&self.spec, self.aliases().next()) {
            (Some(_), _) if joins => {
                return Err(invalid("spec holds the whole job. Put on and type in it, or leave it out."));
            }
            (Some(spec), _) => spec.clone(),
            (None, Some(_)) if joins && self.files.len() == 1 => {
                return Err(invalid("A join needs two files. Send each as -F NAME=@FILE."));
            }
            (None, Some(first)) => {
                JobSpec { joins: self.aliases().skip(1).map(join).collect(), ..JobSpec::reading(first) }
            }
            (None, None) => return Err(invalid("The form has no file. Send each as -F NAME=@FILE.")),
        };
        if let Some(unused) =
            self.aliases().find(|alias| spec.inputs().iter().all(|(input, _)| input.dataset != *alias))
        {
            return Err(Code::InvalidJob.because(format!(
                "spec does not use the file {unused}. Name it as a dataset there, or leave it out."
            )));
        }
        if spec.save_as.is_some() || spec.webhook.is_some() || spec.report || spec.engine == EngineChoice::Cluster {
            return Err(Code::InvalidJob
                .because("This call keeps nothing, so save_as, webhook, report and the cluster need POST /v1/jobs."));
        }
        spec.keep_order = self.keep_order.or(spec.keep_order);
        self.output.iter().try_for_each(|(option, value)| spec.output.set(option, value).map(drop))?;
        Ok(spec)
    }
}

/// Join files in one call
#[utoipa::path(post, path = "/v1/join", tag = "join", request_body(content = JoinForm, content_type = "multipart/form-data"),
    responses((status = 200, description = "The result", content((FileBytes = "application/octet-stream"), (FileBytes = "*/*")),
        headers(("Joind-Warnings" = String, description = "The codes of any warnings")))))]
pub async fn join_files(
    app: App,
    caller: Extension<Caller>,
    params: Params,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    let (mut form, length, mut text_bytes) = (Form::default(), body::stated_length(&headers), 0);
    params.pairs.iter().try_for_each(|(name, value)| form.set(name, value))?;
    let mut parts =
        Parts::new(&headers, body).map_err(|_| invalid("The body must be a multipart form, as curl -F sends."))?;
    while let Some(Part { name, has_file_name, chunks }) = parts.next().await? {
        let is_file = has_file_name && !FIELDS.contains(&name.as_str()) && !name.starts_with("output.");
        if !is_file {
            let value = String::from_utf8(body::small(chunks).await?)
                .map_err(|_| invalid(format!("The field {} is not UTF-8.", quoted(&name))))?;
            text_bytes += name.len() + value.len() + 100;
            if text_bytes > 2 * limits::REQUEST_BYTES {
                return Err(Code::TooLarge.because("The form's fields are larger than 2 MiB together. Send fewer."));
            }
            form.set(&name, &value)?;
            continue;
        }
        names::check(&name, Code::InvalidRequest)?;
        if form.aliases().any(|known| known == name) {
            return Err(
                Code::InvalidJob.because(format!("Two files are called {name}. Give each part a name of its own."))
            );
        }
        if form.files.len() == limits::INPUTS {
            return Err(Code::TooLarge.because("A job has at most 32 inputs. Join some first."));
        }
        let upload = Upload {
            source: body::Blocking::new(chunks),
            length,
            options: form.options.remove(&name).unwrap_or_default(),
        };
        let mut held = app.datasets.ingest(upload, false).await.map_err(|e| e.within(&name))?;
        held.dataset.name = Some(name);
        form.files.push(Arc::new(held));
    }
    let spec = form.job()?;
    let warnings: Vec<_> = form.files.iter().flat_map(|held| held.dataset.warnings.clone()).collect();
    let result = app.jobs.stream(app.jobs.prepare(&caller.workspace, &spec, &form.files).await?, true).await.map_err(
        |mut error| {
            // What is found while running is a fault of the job, and not of the request's size.
            error.0.status = if error.code() == Code::TooLarge { 422 } else { error.0.status };
            error
        },
    );
    Ok(answers::streamed(result?, "joined", &spec.output, &warnings))
}
