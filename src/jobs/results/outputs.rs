//! What a job that succeeded left behind.

use std::ops::Range;
use std::sync::Arc;

use futures::StreamExt;

use crate::catalog::Catalog;
use crate::files::{Files, Pinned};
use crate::model::dataset::{Table, now};
use crate::model::error::quoted;
use crate::model::job::{Job, JobOutputs, ResultFile, Status};
use crate::model::output::OutputSpec;
use crate::model::report::Report;
use crate::model::{Code, Error, Result, names, request};
use crate::runtime::parallel::{disk_io, off_thread};
use crate::storage::result::ResultReader;
use crate::transfer::Chunks;
use crate::transfer::pacing::Pacer;

/// A stored file, or a stretch of one.
pub struct Download {
    pub name: String,
    pub media_type: &'static str,
    /// The same only for the same bytes.
    pub etag: String,
    pub length: u64,
    /// Where it starts in the stored file.
    offset: u64,
    reader: Arc<Pinned<ResultReader>>,
    job_label: String,
}

/// What is left of a download.
struct Rest {
    download: Download,
    range: Range<u64>,
    pacer: Pacer,
}

impl Rest {
    async fn next(&mut self) -> Result<Option<bytes::Bytes>> {
        if self.range.is_empty() {
            return Ok(None);
        }
        let turn = self.pacer.next_turn().await;
        let chunk = self.range.start
            ..self
                .range
                .end
                .min((self.range.start + 1).next_multiple_of(turn.max_bytes as u64));
        self.range.start = chunk.end;
        let reader = self.download.reader.clone();
        let is_local = reader.is_local();
        let read = move || reader.read(chunk);
        let read = if is_local {
            disk_io(read).await
        } else {
            off_thread(read).await
        };
        match read {
            Ok(bytes) => Ok(Some(self.pacer.send(turn, bytes))),
            Err(error) => {
                let error = error.within(&self.download.job_label);
                tracing::error!(%error, "a download failed");
                Err(error)
            }
        }
    }
}

impl Download {
    /// The first chunk is read at once, so that a fault there is still an answer of its own.
    pub async fn chunks(self, range: Range<u64>) -> Result<Chunks> {
        let range = self.offset + range.start..self.offset + range.end;
        let mut rest = Rest {
            download: self,
            range,
            pacer: Pacer::default(),
        };
        let first = rest.next().await?;
        let others =
            futures::stream::try_unfold(rest, async |mut rest| Ok(rest.next().await?.map(|chunk| (chunk, rest))));
        Ok(futures::stream::iter(first.map(Ok)).chain(others).boxed())
    }
}

fn expired() -> Error {
    Code::ResultExpired
        .because("The result has been removed, as --result-ttl says. Submit the job again; save_as keeps a result.")
}

fn check_succeeded(job: &Job) -> Result<()> {
    match (job.status, &job.error) {
        (Status::Succeeded, _) if job.expires_at.is_some_and(|time| time <= now()) => Err(expired()),
        (Status::Succeeded, _) => Ok(()),
        (Status::Queued | Status::Running, _) => Err(Code::JobNotFinished.because(format!(
            "The job is {}. Add ?wait=60, or ask again later.",
            names::word(job.status)
        ))),
        (_, Some(error)) => Err(Code::NoResult.because(format!("The job failed. {}", error.detail))),
        (_, None) => Err(Code::NoResult.because("The job was cancelled. Submit it again.")),
    }
}

fn no_file() -> Error {
    Code::NoResult.because("The job wrote no file, since its format is none. Submit it with another format.")
}

pub struct Results {
    pub catalog: Arc<Catalog>,
    pub files: Arc<Files>,
}

impl Results {
    pub(super) async fn all_outputs(&self, job: &Job) -> Result<Pinned<JobOutputs>> {
        check_succeeded(job)?;
        let found = self
            .files
            .look_up(self.catalog.outputs(job), |outputs| outputs.stored_files().collect())
            .await?;
        found.ok_or_else(expired)
    }

    /// Of a job that has rows to show.
    async fn outputs(&self, job: &Job) -> Result<Pinned<JobOutputs>> {
        let outputs = self.all_outputs(job).await?;
        if job.view.is_some() {
            Err(Code::NoResult.because("A refresh keeps no result. Read the dataset or the connection that it wrote."))
        } else if outputs.result.is_none() && outputs.preview.is_none() {
            Err(no_file())
        } else {
            Ok(outputs)
        }
    }

    pub async fn list_files(&self, job: &Job) -> Result<Vec<ResultFile>> {
        Ok(self.outputs(job).await?.into_parts().0.files)
    }

    /// The rows that can be paged through.
    pub async fn preview(&self, job: &Job) -> Result<Pinned<Table>> {
        Ok(self
            .outputs(job)
            .await?
            .map(|outputs| outputs.preview.unwrap_or_default()))
    }

    /// The whole result, or the file with this path in it.
    pub async fn download(&self, job: &Job, path: Option<&str>) -> Result<Download> {
        let (outputs, pins) = self.outputs(job).await?.into_parts();
        let find = |path: &str| {
            let missing = || {
                Code::NotFound.because(format!(
                    "The result has no file {}. Its /files lists them.",
                    quoted(path)
                ))
            };
            outputs.files.iter().find(|part| part.path == path).ok_or_else(missing)
        };
        let part = path.map(find).transpose()?;
        let Some(stored) = part.and_then(|part| part.stored).or(outputs.result) else {
            let detail = "The cluster wrote the result as several files. Its /files lists them.";
            return Err(if outputs.files.is_empty() {
                no_file()
            } else {
                Code::NoResult.because(detail)
            });
        };
        let output = request::typed::<Option<OutputSpec>>(&job.spec["output"])?.unwrap_or_default();
        let store = self.files.store().clone();
        let reader = off_thread(move || ResultReader::open(&store, stored))
            .await
            .map_err(|error| error.within(job.label()))?;
        let (extension, media_type) = output.download_type();
        let whole = Download {
            name: format!("{}.{extension}", job.id),
            media_type,
            etag: stored.file.to_string(),
            length: stored.bytes,
            offset: 0,
            reader: Arc::new(Pinned::new(reader, pins)),
            job_label: job.label(),
        };
        let Some(part) = part else { return Ok(whole) };
        Ok(Download {
            name: part.path.rsplit('/').next().unwrap_or_default().into(),
            media_type: output.file_type().1,
            etag: format!("{}-{}", stored.file, part.offset),
            length: part.bytes,
            offset: part.offset,
            ..whole
        })
    }

    pub async fn report(&self, job: &Job) -> Result<Report> {
        check_succeeded(job)?;
        let none = || Code::NoResult.because("The job has no report. Submit it with \"report\": true.");
        self.catalog.report(job).await?.ok_or_else(none)
    }
}
