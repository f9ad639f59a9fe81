//! The bytes of a published file, wherever it lies.

use std::fs::File;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use uuid::Uuid;

use super::bucket::Object;
use crate::model::{Error, Result};

pub struct Blob {
    pub id: Uuid,
    place: Place,
}

enum Place {
    File(Arc<File>),
    Object(Object),
}

impl Blob {
    pub fn of_file(id: Uuid, file: Arc<File>) -> Self {
        Self { id, place: Place::File(file) }
    }

    pub fn of_object(id: Uuid, object: Object) -> Self {
        Self { id, place: Place::Object(object) }
    }

    pub fn len(&self) -> Result<u64> {
        match &self.place {
            Place::File(file) => Ok(file.metadata()?.len()),
            Place::Object(object) => object.len(),
        }
    }

    pub fn read(&self, offset: u64, length: usize) -> Result<Bytes> {
        match &self.place {
            Place::File(file) => match read_at(file, offset, length) {
                Ok(bytes) => Ok(bytes.into()),
                Err(error) => Err(Error::damaged_file(self.id, format_args!("cannot be read ({error})"))),
            },
            Place::Object(object) => object.read(offset, length),
        }
    }
}

/// Reads into fresh memory without clearing it first.
pub fn read_at(file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length);
    while bytes.len() < length {
        let at = offset + bytes.len() as u64;
        if rustix::io::retry_on_intr(|| rustix::io::pread(file, rustix::buffer::spare_capacity(&mut bytes), at))? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    bytes.truncate(length);
    Ok(bytes)
}
