//! What a job that succeeded left behind.

use std::sync::Arc;

use bytes::Bytes;
use futures::Stream;

use super::Jobs;
use crate::model::dataset::now;
use crate::model::job::{Job, Products, Status};
use crate::model::output::OutputSpec;
use crate::model::report::Report;
use crate::model::{Code, Error, Result, error::quoted, names, request};
use crate::parallel::off_thread;
use crate::storage::{Blob, Hold};

const CHUNK_BYTES: u64 = 512 << 10;

/// A stored file, or a stretch of one.
pub struct Download {
    pub name: String,
    pub media_type: &'static str,
    /// The same only for the same bytes.
    pub tag: String,
    pub length: u64,
    offset: u64,
    source: Arc<(Blob, Hold)>,
}

impl Download {
    pub fn bytes(&self, range: std::ops::Range<u64>) -> impl Stream<Item = Result<Bytes>> + use<> {
        let (source, offset, end) = (self.source.clone(), self.offset, range.end);
        let read = move |at: u64| {
            let source = source.clone();
            off_thread(move || source.0.read(offset + at, CHUNK_BYTES.min(end - at) as usize))
        };
        futures::StreamExt::buffered(futures::stream::iter(range.step_by(CHUNK_BYTES as usize).map(read)), 2)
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
        (Status::Queued | Status::Running, _) => Err(Code::JobNotFinished
            .because(format!("The job is {}. Add ?wait=60, or ask again later.", names::word(job.status)))),
        (_, Some(error)) => Err(Code::NoResult.because(format!("The job failed. {}", error.detail))),
        (_, None) => Err(Code::NoResult.because("The job was cancelled. Submit it again.")),
    }
}

fn no_file() -> Error {
    Code::NoResult.because("The job wrote no file, since its format is none. Submit it with another format.")
}

impl Jobs {
    pub async fn products(&self, job: &Job) -> Result<(Products, Hold)> {
        check_succeeded(job)?;
        let _gate = self.datasets.gate.read().await;
        let products = self.catalog.products(job.id).await?.ok_or_else(expired)?;
        let hold = self.datasets.engine.store.holds.hold(products.stored_files());
        if products.file.is_none() && products.preview.is_none() { Err(no_file()) } else { Ok((products, hold)) }
    }

    /// The whole result, or the file with this path in it.
    pub async fn download(&self, job: &Job, path: Option<&str>) -> Result<Download> {
        let ((products, hold), store) = (self.products(job).await?, self.datasets.engine.store.clone());
        let (file, output) = (
            products.file.ok_or_else(no_file)?,
            request::typed::<Option<OutputSpec>>(&job.spec["output"])?.unwrap_or_default(),
        );
        let source = Arc::new((off_thread(move || store.read(file)).await?, hold));
        let Some(path) = path else {
            let ((extension, media_type), length) =
                (output.download_type(), job.result.as_ref().map_or(0, |result| result.bytes));
            return Ok(Download {
                name: format!("{}.{extension}", job.id),
                media_type,
                tag: file.to_string(),
                length,
                offset: 0,
                source,
            });
        };
        let part = products.files.iter().find(|part| part.path == path);
        let part = part.ok_or_else(|| {
            Code::NotFound.because(format!("The result has no file {}. Its /files lists them.", quoted(path)))
        })?;
        let name = path.rsplit('/').next().unwrap_or(path).into();
        Ok(Download {
            name,
            media_type: output.file_type().1,
            tag: format!("{file}-{}", part.offset),
            length: part.bytes,
            offset: part.offset,
            source,
        })
    }

    pub async fn report(&self, job: &Job) -> Result<Report> {
        check_succeeded(job)?;
        self.catalog
            .report(job.id)
            .await?
            .ok_or_else(|| Code::NoResult.because("The job has no report. Submit it with \"report\": true."))
    }
}
