//! The bytes of a published file, wherever it lies.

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
            Place::Object(object) => object.len(),
            Place::Memory(bytes) => Ok(bytes.len() as u64),
        }
    }

    pub fn read(&self, offset: u64, length: usize) -> Result<Bytes> {
        match &self.place {
            Place::File(file) => match read_at(file, offset, length) {
                Ok(bytes) => Ok(bytes.into()),
                Err(error) => Err(Error::damaged_file(self.id, format_args!("cannot be read ({error})"))),
            },
            Place::Object(object) => object.read(offset, length),
            Place::Memory(bytes) => Ok(bytes.slice(offset as usize..offset as usize + length)),
        }
    }
}
