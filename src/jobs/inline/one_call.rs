//! A join of files that are given with it: fields and files come in any order, and nothing is kept.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::RemoteHandle;
use futures::{FutureExt, StreamExt, TryStreamExt};
use tokio::sync::oneshot;
use tracing::Instrument;

use super::run::{InlineRunner, unused_file};
use super::streaming::Streamed;
use crate::binder;
use crate::datasets::{Datasets, Upload};
use crate::jobs::sources::{
    PinnedSnapshot, ScanRequest, Scanned, TableSource, UploadSource, expand_job, stored_inputs,
};
use crate::model::error::quoted;
use crate::model::inputs::too_many_inputs;
use crate::model::output::OutputSpec;
use crate::model::projection::Projection;
use crate::model::read_options::ReadOptions;
use crate::model::spec::{EngineChoice, FuzzySpec, JobSpec, JoinKind, JoinSpec, KeyPair, KeySide, KeySpec, OnSpec};
use crate::model::sql::Sql;
use crate::model::view::Expanded;
use crate::model::{Code, Error, Result, Warning, limits, names, request};
use crate::transfer::Chunks;

const FIELDS: [&str; 7] = ["on", "fuzzy", "type", "format", "spec", "sql", "keep_order"];

#[derive(Default)]
pub struct OneCall {
    on: Vec<KeySpec>,
    fuzzy: Vec<KeySpec>,
    kind: Option<JoinKind>,
    keep_order: Option<bool>,
    spec: Option<JobSpec>,
    sql: Option<Sql>,
    output: Vec<(String, String)>,
    /// For files that have not come yet.
    options: BTreeMap<String, ReadOptions>,
    /// Of all files so far.
    aliases: Vec<String>,
    /// For each of those, the columns that were read, unless all were.
    projections: Vec<Option<Projection>>,
    /// The last file, where it has arrived and is still being read. To drop this is to stop that.
    reading: Option<RemoteHandle<Result<Scanned>>>,
    files: Vec<PinnedSnapshot>,
    /// From reading the files.
    warnings: Vec<Warning>,
}

fn invalid(detail: impl Into<String>) -> Error {
    Code::InvalidRequest.because(detail)
}

pub fn check_keeps_nothing(spec: &JobSpec) -> Result<()> {
    let keeps = spec.save_as.is_some() || spec.send_to.is_some() || spec.webhook.is_some() || spec.report;
    if spec.keep_inputs == Some(true) {
        return Err(Code::InvalidJob.because("This call keeps nothing, so keep_inputs needs POST /v1/jobs."));
    }
    if keeps || spec.engine == EngineChoice::Cluster {
        let detail =
            "This call keeps nothing, so save_as, send_to, webhook, report and the cluster need POST /v1/jobs.";
        return Err(Code::InvalidJob.because(detail));
    }
    Ok(())
}

/// `id`, or `dept_id=id`.
pub fn key(text: &str) -> KeySpec {
    let side = |name: &str| KeySide::Name(name.trim().into());
    match text.split_once('=') {
        Some((left, right)) => KeySpec::Full(KeyPair {
            left: side(left),
            right: side(right),
        }),
        None => KeySpec::Name(text.trim().into()),
    }
}

/// The columns that a job needs of a file. All are read of one that it does not name, since `inputs` may yet come.
async fn projection(job: JobSpec, alias: &str) -> Option<Projection> {
    let inputs = stored_inputs(&job).await.ok()?;
    let is_named = inputs.iter().any(|input| input.may_read(alias));
    binder::projection(&job, |input| input.may_read(alias)).filter(|_| is_named || !job.has_sql())
}

/// The same chunks, and word once all have come.
fn with_arrival(chunks: Chunks) -> (Chunks, oneshot::Receiver<()>) {
    let next = async |(mut chunks, arrived): (Chunks, oneshot::Sender<()>)| {
        let Some(chunk) = chunks.try_next().await? else {
            _ = arrived.send(());
            return Ok(None);
        };
        Ok::<_, Error>(Some((chunk, (chunks, arrived))))
    };
    let (arrived, arrival) = oneshot::channel();
    (futures::stream::try_unfold((chunks, arrived), next).boxed(), arrival)
}

impl OneCall {
    /// Whether a part with this name is a field even where it is sent as a file. Any other file is a table.
    pub fn is_field(name: &str) -> bool {
        FIELDS.contains(&name) && name != "sql" || name.starts_with("output.")
    }

    fn aliases(&self) -> impl Iterator<Item = &str> {
        self.aliases.iter().map(String::as_str)
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let unknown = |option: &str, known: &[(&str, &str)]| {
            request::unknown_parameter(option, known.iter().map(|(name, _)| *name)).within(quoted(name))
        };
        match (name, name.split_once('.')) {
            ("on", _) => self.on.extend(value.split(',').map(key)),
            ("fuzzy", _) => self.fuzzy.extend(value.split(',').map(key)),
            ("type", _) => self.kind = Some(request::choice(name, value)?),
            ("keep_order", _) => self.keep_order = Some(request::flag(name, value)?),
            ("spec", _) if self.spec.is_some() && !self.aliases.is_empty() => {
                return Err(invalid("spec is given again after a file. Give it once."));
            }
            ("spec", _) => {
                request::json(value.as_bytes())?;
                self.spec = Some(request::typed_text(value.as_bytes())?);
            }
            ("sql", _) if self.sql.is_some() => return Err(invalid("sql is given twice. Give it once.")),
            ("sql", _) => self.sql = Some(value.to_owned().into()),
            (option @ "format", _) | (_, Some(("output", option))) => {
                if !OutputSpec::default().set(option, value)? {
                    return Err(unknown(option, &OutputSpec::KNOWN));
                }
                self.output.push((option.into(), value.into()));
            }
            (_, Some((alias, _))) if self.aliases().any(|known| known == alias) => {
                return Err(invalid(format!(
                    "{} comes after its file. Put it before, or in the query.",
                    quoted(name)
                )));
            }
            (_, Some((alias, option))) => {
                if !self.options.entry(alias.into()).or_default().set(option, value)? {
                    return Err(unknown(option, &ReadOptions::KNOWN));
                }
            }
            (_, None) => {
                let unknown = request::unknown_parameter(name, FIELDS);
                return Err(invalid(format!("{unknown} A file is sent as -F NAME=@FILE.")));
            }
        }
        Ok(())
    }

    /// The job that `spec` and `sql` hold so far.
    fn written_job(&self) -> Result<Option<JobSpec>> {
        match self.sql.clone() {
            Some(sql) => self.spec.clone().unwrap_or_default().with_sql(sql).map(Some),
            None => Ok(self.spec.clone()),
        }
    }

    /// That job, or the one that `on`, `fuzzy` and `type` describe.
    fn described_job(&self) -> Result<JobSpec> {
        let on = (!self.on.is_empty()).then(|| OnSpec::Full(self.on.clone()));
        let fuzzy = (!self.fuzzy.is_empty()).then(|| FuzzySpec::on(OnSpec::Full(self.fuzzy.clone())));
        let join = |alias: &str| JoinSpec {
            dataset: Some(alias.into()),
            kind: self.kind.unwrap_or_default(),
            on: on.clone(),
            fuzzy: fuzzy.clone(),
            ..JoinSpec::default()
        };
        let describes_join = on.is_some() || fuzzy.is_some() || self.kind.is_some();
        match (self.written_job()?, self.aliases().next()) {
            (Some(_), _) if describes_join && self.sql.is_some() => {
                Err(invalid("sql holds the whole query. Leave on, fuzzy and type out."))
            }
            (Some(_), _) if describes_join => Err(invalid(
                "spec holds the whole job. Put on, fuzzy and type in it, or leave it out.",
            )),
            (Some(spec), _) => Ok(spec),
            (None, Some(_)) if describes_join && self.aliases.len() == 1 => {
                Err(invalid("A join needs two files. Send each as -F NAME=@FILE."))
            }
            (None, Some(first)) => Ok(JobSpec {
                joins: self.aliases().skip(1).map(join).collect(),
                ..JobSpec::reading(first)
            }),
            (None, None) => Err(invalid("The form has no file. Send each as -F NAME=@FILE.")),
        }
    }

    async fn job(&mut self, runner: &InlineRunner, workspace: &str) -> Result<Expanded> {
        if let Some(alias) = self.options.keys().next() {
            let hint = names::suggest(alias, self.aliases());
            return Err(invalid(format!(
                "There are options for {}, but no such file. {hint}",
                quoted(alias)
            )));
        }
        let spec = self.described_job()?;
        let mut job = expand_job(&runner.resolver.catalog, workspace, spec).await?;
        let inputs = stored_inputs(&job.spec).await.map_err(|error| job.blame(error))?;
        for input in inputs.iter().filter(|input| job.is_in_view(&input.pointer)) {
            if let Some(alias) = self.aliases().find(|alias| input.may_read(alias)) {
                let detail = format!("It reads {alias}, which is a file of this call too. Give the file another name.");
                return Err(job.blame(Code::InvalidJob.because(detail).at(&input.pointer)));
            }
        }
        let spec = &mut job.spec;
        let unused = self
            .aliases()
            .find(|alias| !inputs.iter().any(|input| input.may_read(alias)));
        // SQL that misspells a file's name is told so first.
        if let Some(unused) = unused.filter(|_| !spec.has_sql()) {
            return Err(unused_file(unused));
        }
        if self.sql.is_some() && !spec.inputs.is_empty() {
            self.check_projections(spec)?;
        }
        check_keeps_nothing(spec)?;
        spec.keep_order = self.keep_order.or(spec.keep_order);
        for (option, value) in &self.output {
            spec.output.set(option, value)?;
        }
        Ok(job)
    }

    /// Where `sql` came before a file and `spec` after it, `inputs` may need columns that were not read.
    fn check_projections(&self, spec: &JobSpec) -> Result<()> {
        for (alias, read) in self.aliases().zip(&self.projections) {
            if read.is_some() && *read != binder::projection(spec, |input| input.may_read(alias)) {
                return Err(invalid(format!(
                    "The file {alias} was read for sql alone, since spec came after it. Put spec before the files."
                )));
            }
        }
        Ok(())
    }

    /// Receives the next input. Where there is memory for two, it is read on while the one after it arrives.
    pub async fn add_file(&mut self, datasets: &Arc<Datasets>, alias: String, chunks: Chunks) -> Result<()> {
        names::check(&alias, Code::InvalidRequest)?;
        if self.aliases().any(|known| known == alias) {
            return Err(Code::InvalidJob.because(format!(
                "Two files are called {alias}. Give each part a name of its own."
            )));
        }
        if self.aliases.len() == limits::INPUTS {
            return Err(too_many_inputs());
        }
        let job = self.written_job()?;
        let projection = match job {
            Some(job) => projection(job, &alias).await,
            None => None,
        };
        self.projections.push(projection.clone());
        let request = ScanRequest {
            projection,
            may_stay_in_place: true,
            ..ScanRequest::default()
        };
        let options = self.options.remove(&alias).unwrap_or_default();
        let (chunks, arrival) = with_arrival(chunks);
        self.aliases.push(alias.clone());
        let source = UploadSource {
            datasets: datasets.clone(),
            alias,
            upload: Upload { chunks, options },
        };
        let (read, scanned) = Box::new(source).scan(request).run().remote_handle();
        tokio::spawn(read.in_current_span());
        self.finish_reading().await?;
        self.reading = Some(scanned);
        // The task that receives the chunks may outlast a reader that stops short, so this is awaited in any case.
        if arrival.await.is_ok() && datasets.has_room_for_two_uploads() {
            return Ok(());
        }
        self.finish_reading().await
    }

    /// Waits for the file that is still being read.
    pub async fn finish_reading(&mut self) -> Result<()> {
        let Some(reading) = self.reading.take() else {
            return Ok(());
        };
        let scanned = reading.await?;
        self.warnings.extend(scanned.warnings);
        self.files.extend(scanned.tables);
        Ok(())
    }

    pub async fn join(mut self, runner: &InlineRunner, workspace: &str) -> Result<Streamed> {
        self.finish_reading().await?;
        let job = self.job(runner, workspace).await?;
        let streamed = runner.join(workspace, &job.spec, &self.files).await;
        let mut streamed = streamed.map_err(|error| job.blame(error))?;
        streamed.warnings.splice(..0, self.warnings);
        Ok(streamed)
    }
}
