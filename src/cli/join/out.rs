//! Where the command's result goes. A file appears whole, or not at all.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::files::STANDARD_STREAM;
use crate::model::{Code, Error, Result};

pub enum Out {
    /// Standard output, a pipe or a device.
    Stream(File),
    File(NamedTempFile, PathBuf),
}

fn unwritable(cause: io::Error) -> Error {
    match cause.kind() {
        ErrorKind::BrokenPipe => Code::RequestTimeout.because("The reader has gone."),
        _ => Code::InvalidRequest.because(format!("The result cannot be written: {cause}. Choose another -o.")),
    }
}

impl Out {
    pub fn open(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path.filter(|path| *path != Path::new(STANDARD_STREAM)) else {
            return Ok(Self::Stream(
                io::stdout().as_fd().try_clone_to_owned().map_err(unwritable)?.into(),
            ));
        };
        let existing = std::fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|file| !file.is_file()) {
            return File::create(path).map(Self::Stream).map_err(unwritable);
        }
        // A link stays, and what it leads to is replaced.
        let path = path
            .canonicalize()
            .or_else(|_| std::path::absolute(path))
            .map_err(unwritable)?;
        let permissions = existing.map_or(Permissions::from_mode(0o666), |file| file.permissions());
        let file = tempfile::Builder::new()
            .prefix(".joind")
            .permissions(permissions)
            .tempfile_in(path.parent().unwrap_or(&path));
        Ok(Self::File(file.map_err(unwritable)?, path))
    }

    /// The file that is to be removed if the process is ended.
    pub fn unfinished(&self) -> Option<PathBuf> {
        match self {
            Self::Stream(_) => None,
            Self::File(file, _) => Some(file.path().into()),
        }
    }

    pub fn finish(self) -> Result<()> {
        match self {
            Self::Stream(_) => Ok(()),
            Self::File(file, path) => file
                .persist(path)
                .map(drop)
                .map_err(|failure| unwritable(failure.error)),
        }
    }
}

impl Write for Out {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let file = match self {
            Self::Stream(file) => file,
            Self::File(file, _) => file.as_file_mut(),
        };
        Ok(file.write(bytes).map_err(unwritable)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
