//! The bytes of a file, wherever it lies.

use std::fs::File;
use std::sync::Arc;

use bytes::Bytes;
use uuid::Uuid;

use super::bucket::Object;
use crate::model::{Error, Result};
use crate::runtime::files::read_at;

pub struct Blob {
    pub id: Uuid,
    place: Place,
}

enum Place {
    File(Arc<File>),
    /// A file that is being written: it has `written` bytes, and `tail` follows on them.
    Unfinished {
        file: Arc<File>,
        written: u64,
        tail: Bytes,
    },
    Object(Object),
    Memory(Bytes),
}

impl Blob {
    pub fn of_file(id: Uuid, file: Arc<File>) -> Self {
        Self {
            id,
            place: Place::File(file),
        }
    }

    pub fn of_unfinished(id: Uuid, file: Arc<File>, written: u64, tail: Bytes) -> Self {
        Self {
            id,
            place: Place::Unfinished { file, written, tail },
        }
    }

    pub fn of_object(id: Uuid, object: Object) -> Self {
        Self {
            id,
            place: Place::Object(object),
        }
    }

    pub fn of_bytes(id: Uuid, bytes: Bytes) -> Self {
        Self {
            id,
            place: Place::Memory(bytes),
        }
    }

    pub fn is_local(&self) -> bool {
        !matches!(self.place, Place::Object(_))
    }

    pub fn len(&self) -> Result<u64> {
        match &self.place {
            Place::File(file) => Ok(file.metadata()?.len()),
            Place::Unfinished { written, tail, .. } => Ok(written + tail.len() as u64),
            Place::Object(object) => object.len(),
            Place::Memory(bytes) => Ok(bytes.len() as u64),
        }
    }

    fn read_file(&self, file: &File, offset: u64, length: usize) -> Result<Vec<u8>> {
        read_at(file, offset, length)
            .map_err(|error| Error::damaged_file(self.id, format_args!("cannot be read ({error})")))
    }

    pub fn read(&self, offset: u64, length: usize) -> Result<Bytes> {
        match &self.place {
            Place::File(file) => Ok(self.read_file(file, offset, length)?.into()),
            Place::Unfinished { file, written, tail } => {
                let in_file = written.saturating_sub(offset).min(length as u64) as usize;
                let mut bytes = self.read_file(file, offset, in_file)?;
                bytes.extend_from_slice(&tail[offset.saturating_sub(*written) as usize..][..length - in_file]);
                Ok(bytes.into())
            }
            Place::Object(object) => object.read(offset, length),
            Place::Memory(bytes) => Ok(bytes.slice(offset as usize..offset as usize + length)),
        }
    }
}
