//! The part files of one table, in Hive's `name=value` folders or in none.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::Read;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use super::{FolderColumn, Nesting, TableReader};
use crate::model::error::quoted;
use crate::model::message::{message, option};
use crate::model::{Code, NewColumns, Result, names};

/// The value in the name of the folder that Hive keeps nulls in.
pub const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// The names of a table's `name=value` folders, by whether the files in them have a column of that name too, in any
/// letter case. Such a column's values need not be the folder's.
#[derive(Default, Serialize, Deserialize)]
pub struct FolderNames {
    pub in_files: BTreeSet<String>,
    pub not_in_files: BTreeSet<String>,
}

impl FolderNames {
    pub fn add(&mut self, more: Self) {
        self.in_files.extend(more.in_files);
        self.not_in_files.extend(more.not_in_files);
    }
}

/// For each of a part's columns, its position in the table. New ones follow the `known` ones.
pub fn meet_columns(known: &[String], found: &[String], new_columns: NewColumns) -> Result<Vec<usize>> {
    let mut unmet: HashMap<_, _> = known.iter().zip(0..).collect();
    let exact: Vec<_> = found.iter().map(|name| unmet.remove(name)).collect();
    let mut unmet: HashMap<_, _> = known
        .iter()
        .filter_map(|name| Some((name.to_lowercase(), *unmet.get(name)?)))
        .collect();
    let mut next_new = known.len()..;
    let positions: Vec<_> = found
        .iter()
        .zip(exact)
        .filter_map(|(name, exact)| {
            exact
                .or_else(|| unmet.remove(&name.to_lowercase()))
                .or_else(|| next_new.next())
        })
        .collect();
    let are_the_same = found.len() == known.len() && next_new.start == known.len();
    if known.is_empty() || are_the_same || new_columns == NewColumns::Allow {
        return Ok(positions);
    }
    Err(Code::SchemaMismatch.because(message!(
        "This part has the columns {}, and the ones before it have {}. Pass {} to meet them by name, or {} if the \
         parts have no header.",
        names::list(found.iter().map(String::as_str)),
        names::list(known.iter().map(String::as_str)),
        option("new_columns", "allow"),
        option("header", false)
    )))
}

/// The table format whose log is among these paths, with its article.
pub fn table_format<'a>(paths: impl Iterator<Item = &'a str>) -> Option<&'static str> {
    paths
        .flat_map(|path| path.split(['/', '\\']))
        .find_map(|step| match step {
            "_delta_log" => Some("a Delta"),
            ".hoodie" => Some("a Hudi"),
            _ if step.ends_with(".metadata.json") || step.ends_with(".metadata.json.gz") => Some("an Iceberg"),
            _ => None,
        })
}

/// A table format keeps deleted and overwritten rows in its files, and only its log says which count.
pub fn refuse_table_format(format: Option<&str>) -> Result<()> {
    let Some(format) = format else { return Ok(()) };
    Err(Code::BadFile.because(format!(
        "The files belong to {format} table, and also hold its deleted and overwritten rows. Export its current rows \
         as Parquet."
    )))
}

/// The columns that a part's folders name. Nothing for a marker or a checksum, whose name starts with `_` or `.`, nor
/// for a file that is still being written.
pub fn folder_columns(path: &str) -> Option<Vec<FolderColumn>> {
    let steps: Vec<_> = path
        .split(['/', '\\'])
        .filter(|step| !matches!(*step, "." | ".."))
        .collect();
    let (file, folders) = steps.split_last()?;
    let is_hidden = |step: &str| step.starts_with(['_', '.']) || step.ends_with("._COPYING_") || step.ends_with(".tmp");
    // A partition's name and value may be any text.
    if file.is_empty() || is_hidden(file) || folders.iter().any(|step| is_hidden(step) && !step.contains('=')) {
        return None;
    }
    let unescape = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let column = |(name, value): (&str, &str)| FolderColumn {
        name: unescape(name),
        value: (value != NULL_PARTITION).then(|| unescape(value)),
        is_in_file: false,
    };
    Some(
        folders
            .iter()
            .filter_map(|step| step.split_once('='))
            .map(column)
            .collect(),
    )
}

impl TableReader<'_> {
    /// Passes over a part that holds no rows by its name.
    pub(super) fn read_part(&mut self, path: &str, part: &mut (dyn Read + Send), whole: Option<File>) -> Result<()> {
        let Some(columns) = folder_columns(path) else {
            return Ok(());
        };
        self.is_in_parts = true;
        self.folder_columns = columns;
        let rows_before = self.rows;
        let is_workbook = [".xlsx", ".xls", ".ods"]
            .iter()
            .any(|ending| path.to_lowercase().ends_with(ending));
        let read = if !is_workbook {
            self.read_file(part, whole, Nesting::InZip)
        } else if self.used.format.is_none() && self.folder_columns.is_empty() {
            self.read_file(part, whole, Nesting::Outermost)
        } else {
            Err(Code::BadFile.because("A workbook cannot be one of several parts. Upload each on its own."))
        };
        read.map_err(|error| error.within(quoted(path)))?;
        for folder in self.folder_columns.drain(..) {
            if folder.is_in_file {
                self.folder_names.in_files.insert(folder.name);
            } else if self.rows > rows_before {
                self.folder_names.not_in_files.insert(folder.name);
            }
        }
        Ok(())
    }

    /// Each format's reader tells it the columns that a part has of its own.
    pub(super) fn note_own_columns<'n>(&mut self, names: impl Iterator<Item = &'n str> + Clone) {
        fn upper(name: &str) -> impl Iterator<Item = char> {
            name.chars().flat_map(char::to_uppercase)
        }
        for folder in &mut self.folder_columns {
            folder.is_in_file |= names.clone().any(|name| upper(name).eq(upper(&folder.name)));
        }
    }
}
