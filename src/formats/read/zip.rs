//! A zip: either a workbook, or the part files of one table.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;

use zip::ZipArchive;

use super::errors::{blaming_the_file, damaged, damaged_because, empty_file, piece_too_large};
use super::sheet::SheetSigns;
use super::source::Decompressed;
use super::{TableReader, parts, spark_log};
use crate::model::error::quoted;
use crate::model::read_options::InputFormat;
use crate::model::{Code, Result};

struct ZipEntry {
    path: String,
    position: usize,
    /// Uncompressed, as the zip states it.
    bytes: u64,
}

/// A part's time stands in its own header and in the directory. Some writers put two different ones there, which the
/// library takes for damage. `file` is joind's own copy.
fn align_times(file: &File, own_header: u64, in_directory: u64) -> io::Result<()> {
    // Where the time and the date are in each, by sections 4.3.7 and 4.3.12 of the format.
    const IN_OWN_HEADER: u64 = 10;
    const IN_DIRECTORY: u64 = 12;
    let mut own_time = [0; 4];
    let mut time = [0; 4];
    file.read_exact_at(&mut own_time, own_header.saturating_add(IN_OWN_HEADER))?;
    file.read_exact_at(&mut time, in_directory + IN_DIRECTORY)?;
    if own_time != time {
        file.write_all_at(&time, own_header + IN_OWN_HEADER)?;
    }
    Ok(())
}

impl TableReader<'_> {
    pub(super) fn read_zip(&mut self, file: File) -> Result<()> {
        let mut archive = ZipArchive::new(file.try_clone()?).map_err(damaged)?;
        let mut entries = Vec::new();
        for position in 0..archive.len() {
            let entry = archive.by_index_data(position).map_err(damaged)?;
            if entry.encrypted() {
                return Err(Code::BadFile.because("The zip has a password. Extract it, or zip it without one."));
            }
            align_times(&file, entry.header_start(), entry.central_header_start()).map_err(damaged)?;
            entries.push(ZipEntry {
                path: entry.name().map_err(damaged)?.to_string(),
                position,
                bytes: entry.size(),
            });
        }
        let has = |is_sign: fn(&str) -> bool| entries.iter().any(|entry| is_sign(&entry.path));
        if has(|path| path == "[Content_Types].xml" || path == "xl/workbook.xml") {
            return self.read_workbook(archive, &entries, InputFormat::Xlsx);
        }
        if has(|path| path == "mimetype") && has(|path| path == "content.xml") {
            return self.read_workbook(archive, &entries, InputFormat::Ods);
        }
        if has(|path| path.ends_with(".iwa")) {
            return Err(Code::BadFile.because("The file is a Numbers file. Save it as xlsx or CSV."));
        }
        let paths = Vec::from_iter(entries.iter().map(|entry| entry.path.as_str()));
        parts::refuse_table_format(parts::table_format(paths.iter().copied()))?;
        let uncommitted = spark_log::uncommitted(&paths, &paths, |position, read| {
            let mut batch = archive.by_index(position).map_err(damaged)?;
            let mut metered = Decompressed::new(&mut batch, self.meter, self.limits.memory)?;
            read(&mut metered)
        })?;
        entries.retain(|entry| !uncommitted.contains(&entry.path));

        self.used.compression = Some("zip".into());
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        // Spark leaves an empty part for each task that had no rows.
        for entry in entries.iter().filter(|entry| entry.bytes > 0) {
            self.read_part(
                &entry.path,
                &mut archive.by_index(entry.position).map_err(damaged)?,
                None,
            )?;
        }
        if self.used.format.is_none() {
            return Err(empty_file());
        }
        Ok(())
    }

    fn read_workbook(
        &mut self,
        mut archive: ZipArchive<File>,
        entries: &[ZipEntry],
        format: InputFormat,
    ) -> Result<()> {
        if let Some(named) = self.options.format {
            self.use_format(named)?;
        }
        self.use_format(format)?;
        self.reserve_for_workbook(entries)?;
        let mut signs = SheetSigns::default();
        // The workbook's reader trusts the sizes, so each part is decompressed once here, and not kept.
        for entry in entries {
            let mut part = archive.by_index(entry.position).map_err(damaged)?.take(entry.bytes + 1);
            if io::copy(&mut part, &mut signs).map_err(damaged)? != entry.bytes {
                return Err(damaged_because("a part has another size than it states"));
            }
        }
        let mut file = archive.into_inner();
        file.rewind()?;
        blaming_the_file(|| match format {
            InputFormat::Ods => self.read_ods(file),
            _ => self.read_xlsx(file, signs),
        })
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
