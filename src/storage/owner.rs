//! The one file of a folder in shared storage that changes. It has the token of the server that owns the folder.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};

use super::Store;
use crate::model::Result;

pub const OWNER_FILE: &str = "owner";

impl Store {
    pub fn owner(&self) -> Result<Option<String>> {
        let bytes = match &self.bucket {
            Some(bucket) => bucket.get(OWNER_FILE)?,
            None => match fs::read(self.folder.join(OWNER_FILE)) {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                read => Some(read?),
            },
        };
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub fn set_owner(&self, token: String) -> Result<()> {
        if let Some(bucket) = &self.bucket {
            return bucket.put(OWNER_FILE, token.into_bytes());
        }
        let path = self.folder.join(OWNER_FILE);
        let next = path.with_extension("next");
        let mut file = File::create(&next)?;
        file.write_all(token.as_bytes())?;
        file.sync_all()?;
        fs::rename(next, path)?;
        Ok(File::open(&self.folder)?.sync_all()?)
    }
}
