//! A result as one file, or as a zip in Hive's layout. Rows arrive grouped by partition, so one file is open
//! at a time.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use zip::ZipWriter;
use zip::write::{SimpleFileOptions, StreamWriter};

use super::encoder::Encoder;
use super::writer::{EncodedRows, FileWriter, Out, WriterResources};
use crate::model::job::ResultFile;
use crate::model::{Code, Error, Result, limits};

/// The empty file by which Hadoop's tools know that a folder is whole.
pub const MARKER: &str = "_SUCCESS";
/// File systems take no longer name, nor a path much longer than this once it has a place to be extracted to.
const LONGEST_NAME: usize = 255;
const LONGEST_PATH: usize = 3000;

struct Counted<'a> {
    out: Out<'a>,
    bytes: Arc<AtomicU64>,
}

impl Write for Counted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.out.write(bytes)?;
        self.bytes.fetch_add(count as u64, Relaxed);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

type Zip<'a> = Arc<Mutex<ZipWriter<StreamWriter<Counted<'a>>>>>;

/// Writes to the zip's current entry.
struct ZipEntryWriter<'a>(Zip<'a>);

impl Write for ZipEntryWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Makes the name of a part unlike that of any other result's, or task's.
#[derive(Clone, Copy, Default)]
pub struct PartName {
    pub job: uuid::Uuid,
    pub task: usize,
}

impl PartName {
    pub fn of_job(job: uuid::Uuid) -> Self {
        Self { job, task: 0 }
    }
}

pub fn check_partitions(count: usize) -> Result<()> {
    if count > limits::PARTITIONS {
        let detail = "The result has more than 10,000 partitions. Partition by a coarser column.";
        return Err(Code::TooLarge.because(detail));
    }
    Ok(())
}

struct OpenFile<'a> {
    folder: String,
    writer: Box<dyn FileWriter + 'a>,
    listed: ResultFile,
}

pub struct ResultFiles<'a> {
    encoder: &'a Encoder,
    resources: WriterResources,
    /// The name of the file in each folder.
    name: String,
    written_bytes: Arc<AtomicU64>,
    zip: Option<Zip<'a>>,
    open: Option<OpenFile<'a>>,
    closed: Vec<ResultFile>,
    partitions: usize,
}

impl<'a> ResultFiles<'a> {
    pub fn new(encoder: &'a Encoder, out: Out<'a>, resources: WriterResources, part: PartName) -> Result<Self> {
        let (extension, _) = encoder.spec().file_type();
        let name = format!("part-{:05}-{}.{extension}", part.task, part.job);
        let written_bytes = Arc::<AtomicU64>::default();
        let counted = |out| Counted {
            out,
            bytes: written_bytes.clone(),
        };
        let (zip, open) = if encoder.spec().partition_by.is_empty() {
            let writer = encoder.writer(Box::new(counted(out)), &resources)?;
            let listed = ResultFile {
                path: name.clone(),
                rows: 0,
                bytes: 0,
                offset: 0,
                stored: None,
            };
            (
                None,
                Some(OpenFile {
                    folder: String::new(),
                    writer,
                    listed,
                }),
            )
        } else {
            (
                Some(Arc::new(Mutex::new(ZipWriter::new_stream(counted(Box::new(
                    BufWriter::new(out),
                )))))),
                None,
            )
        };
        Ok(Self {
            encoder,
            resources,
            name,
            written_bytes,
            zip,
            open,
            closed: Vec::new(),
            partitions: 0,
        })
    }

    /// Entries are not compressed, so that each can be served as a range of the zip.
    fn start_entry(&self, zip: &Zip, path: String, may_be_large: bool) -> Result<ResultFile> {
        let options = SimpleFileOptions::default()
            .compression_method(zip::CompressionMethod::Stored)
            .large_file(may_be_large);
        zip.lock().start_file(&path, options).map_err(Error::unexpected)?;
        Ok(ResultFile {
            path,
            rows: 0,
            bytes: 0,
            offset: self.written_bytes.load(Relaxed),
            stored: None,
        })
    }

    fn open_partition(&mut self, zip: Zip<'a>, folder: &str) -> Result<()> {
        self.partitions += 1;
        check_partitions(self.partitions)?;
        if folder.split('/').any(|name| name.len() > LONGEST_NAME) || folder.len() > LONGEST_PATH {
            return Err(Code::BadValue
                .because("A partition's value is too long for a folder's name. Partition by a shorter one."));
        }
        let listed = self.start_entry(&zip, format!("{folder}{}", self.name), true)?;
        let writer = self.encoder.writer(Box::new(ZipEntryWriter(zip)), &self.resources)?;
        self.open = Some(OpenFile {
            folder: folder.into(),
            writer,
            listed,
        });
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        let Some(OpenFile { folder, writer, listed }) = self.open.take() else {
            return Ok(());
        };
        writer.finish()?;
        self.closed.push(ResultFile {
            bytes: self.written_bytes.load(Relaxed) - listed.offset,
            ..listed
        });
        if let Some(zip) = &self.zip {
            self.closed.push(self.start_entry(zip, folder + MARKER, false)?);
        }
        Ok(())
    }

    /// `folder` is empty where the result has no partitions.
    pub fn write(&mut self, folder: &str, rows: EncodedRows) -> Result<()> {
        if let Some(zip) = self.zip.clone()
            && self.open.as_ref().is_none_or(|open| open.folder != folder)
        {
            self.close()?;
            self.open_partition(zip, folder)?;
        }
        let open = self.open.as_mut().ok_or_else(|| Error::internal("no file is open"))?;
        open.listed.rows += rows.rows() as u64;
        open.writer.write(rows)
    }

    /// Returns the files, and the size of all that was written.
    pub fn finish(mut self) -> Result<(Vec<ResultFile>, u64)> {
        self.close()?;
        if let Some(zip) = self.zip.take() {
            self.closed.push(self.start_entry(&zip, MARKER.into(), false)?);
            let zip = Arc::into_inner(zip).ok_or_else(|| Error::internal("a part is still open"))?;
            zip.into_inner().finish().map_err(Error::unexpected)?.flush()?;
        }
        Ok((self.closed, self.written_bytes.load(Relaxed)))
    }
}
