//! Ends the reading of a table: checks its count of rows, and settles its columns and its warnings.

use super::errors::empty_file;
use super::lines_table::Dropped;
use super::{AffectedRows, Contents, TableReader};
use crate::model::dataset::BlockFormat;
use crate::model::error::counted;
use crate::model::message::{api_only, message};
use crate::model::{Code, Result, WarningCode};

impl TableReader<'_> {
    fn check_expected_rows(&self) -> Result<()> {
        let expected = self.options.expect_rows.unwrap_or(self.rows);
        if expected == self.rows {
            return Ok(());
        }
        let skipped = match self.rejected.count {
            0 => String::new(),
            count => format!(" and {} skipped", counted(count, ["that was", "that were"])),
        };
        Err(Code::BadFile.because(format!(
            "The file has {}{skipped}, and expect_rows says {expected}. The header is no row. \
             Check that the export is whole, or correct expect_rows.",
            counted(self.rows, ["row", "rows"])
        )))
    }

    pub(super) fn finish(mut self) -> Result<Contents> {
        let dropped = self.settle_summaries()?;
        self.check_expected_rows()?;
        if let AffectedRows {
            count: count @ 1..,
            first_line,
        } = self.rejected
        {
            let rows = counted(count, ["row was", "rows were"]);
            let message = message!(
                "{} skipped.{}",
                rows,
                api_only(" The dataset's /rejects lists each, with the reason.")
            );
            self.warn(WarningCode::RowsRejected.because(message).on_line(first_line));
        }
        if self.rows == 0 {
            self.warn(WarningCode::NoRows.because("The file has columns but no rows."));
        }
        let format = self.block_format();
        let (mut columns, nulls) = match format {
            BlockFormat::Packed => self.arrays.finish(self.sink, self.options, self.limits.packing)?,
            _ => {
                let dropped = Dropped {
                    positions: &dropped,
                    block_starts: &self.block_starts,
                };
                self.lines.finish(self.sink, self.rows, dropped, &mut self.warnings)?
            }
        };
        let unpacked = (format == BlockFormat::Packed).then_some(self.arrays.unpacked);
        let is_empty_batch = self.options.allows_no_columns && self.rows == 0 && self.rejected.count == 0;
        if !is_empty_batch && columns.iter().all(|column| column.name.is_empty()) {
            return Err(empty_file());
        }
        for (column, nulls) in columns.iter_mut().zip(&nulls) {
            column.ty.empty = *nulls == self.rows;
        }
        Ok(Contents {
            format,
            unpacked,
            in_place: self.in_place,
            columns,
            nulls,
            used: self.used,
            conventions: self.lines.conventions,
            folder_names: self.folder_names,
            warnings: self.warnings,
        })
    }
}
