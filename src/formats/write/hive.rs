//! A result as one file, or as a zip in Hive's layout. Rows arrive grouped by partition, so one file is open
//! at a time.

use std::fmt::Write as _;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use zip::ZipWriter;
use zip::write::{SimpleFileOptions, StreamWriter};

use super::{Encoder, Means, Out, Piece, Writer};
use crate::formats::read::NULL_PARTITION;
use crate::model::job::ResultFile;
use crate::model::{Code, Error, Result, limits};

/// Adds `name=value/` to a path, escaped as Hive does.
pub fn push_folder(path: &mut String, name: &str, value: Option<&str>) {
    let escape = |path: &mut String, text: &str| {
        for c in text.chars() {
            match c.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(c) {
                true => write!(path, "%{:02X}", c as u8).expect("memory takes any text"),
                false => path.push(c),
            }
        }
    };
    escape(path, name);
    path.push('=');
    match value {
        // Hive has no other place for empty text.
        None | Some("") => path.push_str(NULL_PARTITION),
        Some(value) => escape(path, value),
    }
    path.push('/');
}

struct Counted<'a>(Out<'a>, Arc<AtomicU64>);

impl Write for Counted<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|count| _ = self.1.fetch_add(*count as u64, Relaxed))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

type Zip<'a> = Arc<Mutex<ZipWriter<StreamWriter<Counted<'a>>>>>;

/// The zip's current entry.
struct Entry<'a>(Zip<'a>);

impl Write for Entry<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub struct Files<'a> {
    encoder: &'a Encoder,
    means: Means,
    /// The name of the file in each folder.
    name: String,
    written: Arc<AtomicU64>,
    open: Option<(String, Box<dyn Writer + 'a>)>,
    zip: Option<Zip<'a>>,
    files: Vec<ResultFile>,
}

impl<'a> Files<'a> {
    /// `id` makes the names of the parts unlike those of any other result.
    pub fn new(encoder: &'a Encoder, out: Out<'a>, means: Means, id: uuid::Uuid) -> Result<Self> {
        let (name, written) = (format!("part-00000-{id}.{}", encoder.spec.file_type().0), Arc::<AtomicU64>::default());
        let mut files =
            Self { encoder, means, name, written: Arc::clone(&written), open: None, zip: None, files: Vec::new() };
        if encoder.spec.partition_by.is_empty() {
            files.open = Some((String::new(), encoder.writer(Box::new(Counted(out, written)), &files.means)?));
            files.files.push(ResultFile { path: files.name.clone(), rows: 0, bytes: 0, offset: 0 });
        } else {
            let out = Counted(Box::new(BufWriter::with_capacity(1 << 16, out)), written);
            files.zip = Some(Arc::new(Mutex::new(ZipWriter::new_stream(out))));
        }
        Ok(files)
    }

    fn start(&mut self, zip: &Zip, path: String, large: bool) -> Result<()> {
        let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored).large_file(large);
        zip.lock().start_file(&path, options).map_err(Error::unexpected)?;
        self.files.push(ResultFile { path, rows: 0, bytes: 0, offset: self.written.load(Relaxed) });
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        let Some((folder, writer)) = self.open.take() else { return Ok(()) };
        writer.finish()?;
        self.files.last_mut().into_iter().for_each(|file| file.bytes = self.written.load(Relaxed) - file.offset);
        self.zip.clone().map_or(Ok(()), |zip| self.start(&zip, folder + "_SUCCESS", false))
    }

    /// `folder` is empty where the result has no partitions.
    pub fn write(&mut self, folder: &str, piece: Piece) -> Result<()> {
        if let Some(zip) = self.zip.clone().filter(|_| self.open.as_ref().is_none_or(|(open, _)| open != folder)) {
            self.close()?;
            if self.files.len() / 2 == limits::PARTITIONS {
                return Err(Code::TooLarge
                    .because("The result has more than 10,000 partitions. Partition by a coarser column."));
            }
            if folder.split('/').any(|step| step.len() > 255) || folder.len() > 3000 {
                return Err(Code::BadValue
                    .because("A partition's value is too long for a folder's name. Partition by a shorter one."));
            }
            self.start(&zip, format!("{folder}{}", self.name), true)?;
            self.open = Some((folder.into(), self.encoder.writer(Box::new(Entry(zip)), &self.means)?));
        }
        self.files.last_mut().into_iter().for_each(|file| file.rows += piece.rows as u64);
        self.open.as_mut().map_or(Ok(()), |(_, writer)| writer.write(piece))
    }

    /// Returns the files, and the size of all that was written.
    pub fn finish(mut self) -> Result<(Vec<ResultFile>, u64)> {
        self.close()?;
        if let Some(zip) = self.zip.take() {
            self.start(&zip, "_SUCCESS".into(), false)?;
            let zip = Arc::into_inner(zip).ok_or_else(|| Error::internal("a part is still open"))?;
            zip.into_inner().finish().map_err(Error::unexpected)?.flush()?;
        }
        Ok((self.files, self.written.load(Relaxed)))
    }
}
