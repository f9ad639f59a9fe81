//! A zip: either a workbook, or the part files of one table, in Hive's `name=value` folders or in none.

use std::fs::File;
use std::io::{self, Read, Seek};

use percent_encoding::percent_decode_str;
use zip::ZipArchive;

use super::{Reader, damaged, distrust, empty_file};
use crate::model::error::quoted;
use crate::model::read_options::InputFormat;
use crate::model::{Code, Error, Result, names};

pub const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

pub fn other_columns(known: &[String], found: &[String]) -> Error {
    Code::SchemaMismatch.because(format!(
        "This part has the columns {}, and the ones before it have {}. Upload each table on its own, \
         or pass header=false if the parts have no header.",
        names::list(found.iter().map(String::as_str)),
        names::list(known.iter().map(String::as_str))
    ))
}

/// The columns that a part's folders name. Nothing for a marker or a checksum, whose name starts with `_` or `.`.
fn partition(path: &str) -> Option<Vec<(String, Option<String>)>> {
    let steps: Vec<_> = path.split(['/', '\\']).filter(|step| !matches!(*step, "." | "..")).collect();
    let (file, folders) = steps.split_last()?;
    let hidden = |step: &&str| step.starts_with(['_', '.']) && !step.contains('=');
    let text = |escaped: &str| percent_decode_str(escaped).decode_utf8_lossy().into_owned();
    let column = |(name, value): (&str, &str)| (text(name), (value != NULL_PARTITION).then(|| text(value)));
    (!file.is_empty() && !steps.iter().any(hidden))
        .then(|| folders.iter().filter_map(|step| step.split_once('=')).map(column).collect())
}

impl Reader<'_> {
    pub(super) fn zip(&mut self, file: File) -> Result<()> {
        let mut archive = ZipArchive::new(file).map_err(damaged)?;
        let mut parts = Vec::new();
        for n in 0..archive.len() {
            let entry = archive.by_index_raw(n).map_err(damaged)?;
            parts.push((entry.name().map_err(damaged)?.to_string(), n, entry.size()));
        }
        if parts.iter().any(|(path, ..)| path == "[Content_Types].xml" || path == "xl/workbook.xml") {
            self.use_format(self.options.format.unwrap_or(InputFormat::Xlsx))?;
            self.use_format(InputFormat::Xlsx)?;
            self.check_workbook(&mut archive, &parts)?;
            let mut file = archive.into_inner();
            file.rewind()?;
            return distrust(|| self.xlsx(file));
        }
        if parts.iter().any(|(path, ..)| path == "mimetype" || path.ends_with(".iwa")) {
            return Err(Code::BadFile.because("The file is an OpenDocument or Numbers file. Save it as xlsx or CSV."));
        }
        self.used.compression = Some("zip".into());
        parts.sort();
        for (path, n, _) in parts.into_iter().filter(|(.., size)| *size > 0) {
            let Some(partition) = partition(&path) else { continue };
            self.partition = partition;
            let mut entry = archive.by_index(n).map_err(damaged)?;
            let read = if path.to_lowercase().ends_with(".xlsx") {
                self.workbook_part(&mut entry)
            } else {
                self.file(&mut entry, true)
            };
            read.map_err(|e| e.within(quoted(&path)))?;
        }
        self.used.format.map(drop).ok_or_else(empty_file)
    }

    fn workbook_part(&mut self, entry: &mut (dyn Read + Send)) -> Result<()> {
        if self.used.format.is_some() || !self.partition.is_empty() {
            return Err(Code::BadFile.because("A zip can hold one workbook and nothing else. Upload each on its own."));
        }
        self.file(entry, false)
    }

    /// Unpacks a workbook once without keeping it, since its reader trusts the sizes and holds some parts whole.
    fn check_workbook(&mut self, archive: &mut ZipArchive<File>, parts: &[(String, usize, u64)]) -> Result<()> {
        let stated = parts.iter().fold(0_u64, |sum, (.., size)| sum.saturating_add(*size)).min(u64::MAX / 2);
        self.meter.charge(stated)?;
        self.meter.refund(stated);
        for (path, n, size) in parts {
            let streamed = path.starts_with("xl/worksheets/") || !path.ends_with(".xml");
            if !streamed && *size > self.limits.memory {
                let detail = format!(
                    "The workbook's part {} needs more memory than --memory-limit leaves. Save it as CSV.",
                    quoted(path)
                );
                return Err(Code::TooLarge.because(detail));
            }
            let mut entry = archive.by_index(*n).map_err(damaged)?.take(size + 1);
            if io::copy(&mut entry, &mut io::sink()).map_err(damaged)? != *size {
                return Err(super::damaged_because("a part has another size than it states"));
            }
        }
        Ok(())
    }
}
