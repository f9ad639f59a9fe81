//! A zip: either a workbook, or the part files of one table, in Hive's `name=value` folders or in none.

use std::fs::File;
use std::io::{self, Read, Seek};

use percent_encoding::percent_decode_str;
use zip::ZipArchive;

use super::errors::{blaming_the_file, damaged, damaged_because, empty_file, piece_too_large};
use super::{FolderColumn, Nesting, TableReader};
use crate::model::error::quoted;
use crate::model::read_options::InputFormat;
use crate::model::{Code, Error, Result, names};

/// The value in the name of the folder that Hive keeps nulls in.
pub const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

struct ZipEntry {
    path: String,
    position: usize,
    /// Unpacked, as the zip states it.
    bytes: u64,
}

pub fn other_columns(known: &[String], found: &[String]) -> Error {
    Code::SchemaMismatch.because(format!(
        "This part has the columns {}, and the ones before it have {}. Upload each table on its own, \
         or pass header=false if the parts have no header.",
        names::list(found.iter().map(String::as_str)),
        names::list(known.iter().map(String::as_str))
    ))
}

/// The columns that a part's folders name. Nothing for a marker or a checksum, whose name starts with `_` or `.`.
fn folder_columns(path: &str) -> Option<Vec<FolderColumn>> {
    let steps: Vec<_> = path
        .split(['/', '\\'])
        .filter(|step| !matches!(*step, "." | ".."))
        .collect();
    let (file, folders) = steps.split_last()?;
    let is_hidden = |step: &&str| step.starts_with(['_', '.']) && !step.contains('=');
    if file.is_empty() || steps.iter().any(is_hidden) {
        return None;
    }
    let unescape = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let column = |(name, value): (&str, &str)| FolderColumn {
        name: unescape(name),
        value: (value != NULL_PARTITION).then(|| unescape(value)),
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
    pub(super) fn read_zip(&mut self, file: File) -> Result<()> {
        let mut archive = ZipArchive::new(file).map_err(damaged)?;
        let mut entries = Vec::new();
        for position in 0..archive.len() {
            let entry = archive.by_index_raw(position).map_err(damaged)?;
            entries.push(ZipEntry {
                path: entry.name().map_err(damaged)?.to_string(),
                position,
                bytes: entry.size(),
            });
        }
        let has = |is_sign: fn(&str) -> bool| entries.iter().any(|entry| is_sign(&entry.path));
        if has(|path| path == "[Content_Types].xml" || path == "xl/workbook.xml") {
            return self.read_workbook(archive, &entries);
        }
        if has(|path| path == "mimetype" || path.ends_with(".iwa")) {
            return Err(Code::BadFile.because("The file is an OpenDocument or Numbers file. Save it as xlsx or CSV."));
        }

        self.used.compression = Some("zip".into());
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        // Spark leaves an empty part for each task that had no rows.
        for entry in entries.iter().filter(|entry| entry.bytes > 0) {
            let Some(columns) = folder_columns(&entry.path) else {
                continue;
            };
            self.folder_columns = columns;
            let mut part = archive.by_index(entry.position).map_err(damaged)?;
            self.read_part(&entry.path, &mut part)
                .map_err(|error| error.within(quoted(&entry.path)))?;
        }
        if self.used.format.is_none() {
            return Err(empty_file());
        }
        Ok(())
    }

    fn read_part(&mut self, path: &str, part: &mut (dyn Read + Send)) -> Result<()> {
        if !path.to_lowercase().ends_with(".xlsx") {
            return self.read_file(part, Nesting::InZip);
        }
        if self.used.format.is_some() || !self.folder_columns.is_empty() {
            return Err(Code::BadFile.because("A zip can hold one workbook and nothing else. Upload each on its own."));
        }
        self.read_file(part, Nesting::Outermost)
    }

    fn read_workbook(&mut self, mut archive: ZipArchive<File>, entries: &[ZipEntry]) -> Result<()> {
        if let Some(named) = self.options.format {
            self.use_format(named)?;
        }
        self.use_format(InputFormat::Xlsx)?;
        self.reserve_for_workbook(entries)?;
        // The workbook's reader trusts the sizes, so each part is unpacked once here, and not kept.
        for entry in entries {
            let mut part = archive.by_index(entry.position).map_err(damaged)?.take(entry.bytes + 1);
            if io::copy(&mut part, &mut io::sink()).map_err(damaged)? != entry.bytes {
                return Err(damaged_because("a part has another size than it states"));
            }
        }
        let mut file = archive.into_inner();
        file.rewind()?;
        blaming_the_file(|| self.read_xlsx(file))
    }

    /// Sheets are read as streams. The other XML parts, above all the shared strings, are held whole.
    fn reserve_for_workbook(&mut self, entries: &[ZipEntry]) -> Result<()> {
        // The meter adds to what it has counted, so the sum is kept from overflowing there.
        let stated = entries
            .iter()
            .fold(0_u64, |sum, entry| sum.saturating_add(entry.bytes))
            .min(u64::MAX / 2);
        self.meter.charge(stated)?;
        self.meter.refund(stated);
        let held = entries
            .iter()
            .filter(|entry| entry.path.ends_with(".xml") && !entry.path.starts_with("xl/worksheets/"));
        let Some(largest) = held.max_by_key(|entry| entry.bytes) else {
            return Ok(());
        };
        if largest.bytes > self.limits.memory {
            let piece = format!("The workbook's part {}", quoted(&largest.path));
            return Err(piece_too_large(&piece, self.limits.memory, "Save it as CSV"));
        }
        if largest.bytes > super::THREAD_BYTES as u64 {
            self.sink.reserve(largest.bytes, largest.bytes)?;
        }
        Ok(())
    }
}
