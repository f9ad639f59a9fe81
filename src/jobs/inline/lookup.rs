//! A job body that is answered at once. A small one with `rows` takes one turn on one thread.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::one_call::check_keeps_nothing;
use super::run::InlineRunner;
use super::small::{SMALL_BODY_BYTES, SmallAnswer, run_lookup};
use super::streaming::Streamed;
use crate::engine::{Control, Engine, Targets};
use crate::jobs::sources::{Resolver, expand_job, has_imports, stored_inputs};
use crate::jobs::timeout::Timeout;
use crate::model::inputs::InputSource;
use crate::model::output::{Format, OutputSpec};
use crate::model::spec::{FromSpec, JobSpec};
use crate::model::{Code, Result, request};
use crate::storage::Durability;

fn names_a_format(body: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Body {
        output: Output,
    }
    #[derive(Deserialize)]
    struct Output {
        format: Option<IgnoredAny>,
    }
    memchr::memmem::find(body, b"output").is_some()
        && serde_json::from_slice(body).is_ok_and(|body: Body| body.output.format.is_some())
}

/// `options` are output options, as the one-call form spells them.
fn parse(body: &[u8], options: &[(String, String)]) -> Result<JobSpec> {
    let mut spec: JobSpec = request::typed_text(body)?;
    spec.check_names_rows("")?;
    if !names_a_format(body) {
        spec.output.format = Format::Json;
    }
    for (name, value) in options {
        if !spec.output.set(name.strip_prefix("output.").unwrap_or(name), value)? {
            return Err(request::unknown_parameter(
                name,
                OutputSpec::KNOWN.map(|(name, _)| name),
            ));
        }
    }
    check_keeps_nothing(&spec).map(|()| spec)
}

pub struct Lookups {
    pub resolver: Arc<Resolver>,
    pub engine: Arc<Engine>,
    /// For the jobs that are not small.
    pub runner: Arc<InlineRunner>,
    pub max_result: u64,
    pub timeout: Timeout,
}

impl Lookups {
    pub async fn join(&self, workspace: &str, body: &[u8], options: &[(String, String)]) -> Result<Streamed> {
        let mut job = expand_job(&self.resolver.catalog, workspace, parse(body, options)?).await?;
        let spec = Arc::new(std::mem::take(&mut job.spec));
        let answer = self.answer(workspace, spec, body.len() + job.view_bytes()).await;
        answer.map_err(|error| job.blame(error))
    }

    /// For a plain job that keeps nothing, whose text has so many `bytes`.
    pub async fn answer(&self, workspace: &str, spec: Arc<JobSpec>, bytes: usize) -> Result<Streamed> {
        let may_start_with_rows = match &spec.from {
            Some(FromSpec::Full(input)) => input.rows.is_some(),
            _ => spec.inputs.values().any(|input| input.rows.is_some()),
        };
        if may_start_with_rows
            && bytes <= SMALL_BODY_BYTES
            && spec.output.format != Format::None
            && let Some(answer) = self.look_up(workspace, spec.clone()).await?
        {
            return Ok(answer);
        }
        self.runner.join(workspace, &spec, &[]).await
    }

    /// Nothing where the job turns out not to be small.
    async fn look_up(&self, workspace: &str, spec: Arc<JobSpec>) -> Result<Option<Streamed>> {
        let stored_inputs = stored_inputs(&spec).await?;
        let starts_with_rows =
            (stored_inputs.first()).is_some_and(|first| matches!(first.source, InputSource::Rows(_)));
        if !starts_with_rows || has_imports(&stored_inputs) {
            return Ok(None);
        }
        let scans = self
            .resolver
            .resolve(workspace, &stored_inputs, &[], Durability::Transient)
            .await?;
        let engine = self.engine.clone();
        let max_result = self.max_result;
        let work = move |control: Control| -> Result<Option<Streamed>> {
            let inputs = scans.run_blocking()?;
            let plan = crate::binder::bind(&spec, &inputs.snapshots())?;
            let mut answer = SmallAnswer::default();
            let ran = engine.run_at_once(&plan, &control, Targets::file(&mut answer, max_result));
            let outcome = match ran {
                Err(error) if answer.has_overflowed || error.code() == Code::TooLarge => None,
                other => other?,
            };
            Ok(outcome.map(|outcome| answer.streamed(plan.output, outcome.warnings)))
        };
        run_lookup(self.timeout, work).await
    }
}
