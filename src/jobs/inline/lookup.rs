//! A job body that is answered at once. A small one with `rows` takes one turn on one thread.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::one_call::check_keeps_nothing;
use super::run::InlineRunner;
use super::streaming::{JOINED, Streamed};
use crate::engine::{Control, Engine, Targets};
use crate::jobs::sources::{Resolver, expand_job, has_imports, stored_inputs};
use crate::jobs::timeout::Timeout;
use crate::model::inputs::InputSource;
use crate::model::output::{Format, OutputSpec};
use crate::model::spec::{FromSpec, JobSpec};
use crate::model::{Code, Error, Result, request};
use crate::runtime::parallel::guarded;
use crate::runtime::stop::Stop;
use crate::storage::Durability;

/// An answer up to this size is made whole. A client that stalls then holds no more.
const SMALL_ANSWER_BYTES: usize = 128 << 10;
const SMALL_BODY_BYTES: usize = SMALL_ANSWER_BYTES / 4;
/// A lookup goes on for so long after its client has gone. Else clients that wait less than an index takes to build
/// would never get one.
const TIME_TO_END_A_BUILD: Duration = Duration::from_secs(30);

#[derive(Default)]
struct SmallAnswer {
    bytes: Vec<u8>,
    has_overflowed: bool,
}

impl Write for SmallAnswer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.has_overflowed |= self.bytes.len() + bytes.len() > SMALL_ANSWER_BYTES;
        if self.has_overflowed {
            return Err(Error::internal("the answer is not small").into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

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
        let stop = Stop::default();
        let control = Control::with_stop(&stop);
        let engine = self.engine.clone();
        let max_result = self.max_result;
        let work = move || {
            let inputs = scans.run_blocking()?;
            let plan = crate::binder::bind(&spec, &inputs.snapshots())?;
            let mut answer = SmallAnswer::default();
            let ran = engine.run_at_once(&plan, &control, Targets::file(&mut answer, max_result));
            let outcome = match ran {
                Err(error) if answer.has_overflowed || error.code() == Code::TooLarge => None,
                other => other?,
            };
            Ok(outcome.map(|outcome| Streamed {
                stem: JOINED.into(),
                output: plan.output,
                warnings: outcome.warnings,
                length: Some(answer.bytes.len() as u64),
                chunks: futures::stream::iter([Ok(answer.bytes.into())]).boxed(),
            }))
        };
        let answered = tokio::task::spawn_blocking(move || guarded(work));
        let mut abandoned = StopLater(Some(stop.clone()));
        let answer = tokio::select! {
            biased;
            answer = answered => answer.map_err(Error::internal)?,
            never = self.timeout.enforce(&stop) => match never {},
        };
        abandoned.0 = None;
        answer
    }
}

/// Stops work a while after the request's future is dropped.
struct StopLater(Option<Stop>);

impl Drop for StopLater {
    fn drop(&mut self) {
        if let (Some(stop), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move {
                let _stop_on_drop = stop.on_drop();
                tokio::time::sleep(TIME_TO_END_A_BUILD).await;
            });
        }
    }
}
