//! What a job says of a table or of files elsewhere.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::error::quoted;
use super::{Code, Result};

/// Where a result is written, beside being kept.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SendTo {
    pub connection: String,
    pub table: Option<String>,
    /// A file, or with a closing `/` a folder of parts.
    pub path: Option<String>,
    #[serde(default)]
    pub mode: SendMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum SendMode {
    #[default]
    Create,
    Replace,
    Append,
    /// Drops a table first, with its keys, indexes and grants.
    Recreate,
}

/// A place within a connection. No path leaves the connection's prefix.
#[derive(Clone, Debug)]
pub enum Location {
    Table(String),
    File(String),
    /// It ends in a slash, or is empty for the prefix itself.
    Folder(String),
}

impl Location {
    /// `pointer` is that of the object with these two fields.
    pub fn of(table: Option<&str>, path: Option<&str>, pointer: &str) -> Result<Self> {
        let is_legal =
            |step: &str| !matches!(step, "" | "." | "..") && !step.contains(|c: char| c == '\\' || c.is_control());
        match (table, path) {
            (Some(table), None) if !table.is_empty() && !table.contains('\0') => Ok(Self::Table(table.into())),
            (None, Some("/")) => Ok(Self::Folder(String::new())),
            (None, Some(path)) if !path.strip_suffix('/').unwrap_or(path).split('/').all(is_legal) => {
                let detail = format!(
                    "{} cannot be a path. Give one within the connection, such as events/ or a/b.csv, without . or ..",
                    quoted(path)
                );
                Err(Code::InvalidJob.because(detail).at(format!("{pointer}/path")))
            }
            (None, Some(path)) if path.ends_with('/') => Ok(Self::Folder(path.into())),
            (None, Some(path)) => Ok(Self::File(path.into())),
            _ => Err(Code::InvalidJob
                .because("connection goes with a table or a path. Give one of them.")
                .at(pointer)),
        }
    }
}

impl SendTo {
    pub const POINTER: &str = "/send_to";

    pub fn location(&self) -> Result<Location> {
        Location::of(self.table.as_deref(), self.path.as_deref(), Self::POINTER)
    }
}
