//! Rows that are lists of cells: `[["id", "n"], [1, 5], [2, 6]]`.

use std::io::BufRead;

use super::records::{RecordChunk, RecordSplitter};
use super::{FileState, non_finite, tagged_cell};
use crate::formats::read::errors::too_many_columns;
use crate::formats::read::head::{self, SampleCell, SampleRow};
use crate::formats::read::tagged::TaggedCell;
use crate::formats::read::{BLOCK_BYTES, Reject, TableReader};
use crate::formats::value::json;
use crate::model::message::{message, option};
use crate::model::read_options::ReadOptions;
use crate::model::{Code, Error, Result, limits, names};

/// For each position in a row, its column in the table.
#[derive(Default)]
pub struct ListColumns {
    columns: Vec<usize>,
    /// The file names them, so a row may have no more.
    are_named: bool,
}

fn bad_row(cause: impl std::fmt::Display) -> Error {
    Code::BadRow.because(message!(
        "The row {}. Correct it, or pass {}.",
        format!("{cause:.200}"),
        option("on_bad_row", "skip")
    ))
}

pub fn items(list: &str) -> Result<Vec<&str>> {
    let items = json::items(list).map_err(|error| bad_row(format!("is not a JSON list: {error}")))?;
    if items.len() > limits::COLUMNS {
        return Err(too_many_columns());
    }
    Ok(items)
}

/// A value as a header has it.
pub fn cell_text(value: &str) -> String {
    json::cell(value).ok().flatten().unwrap_or_default().into_owned()
}

impl ListColumns {
    fn cells<'a>(&self, list: &'a str) -> Result<Vec<Option<TaggedCell<'a>>>> {
        let items = items(list)?;
        if self.are_named && items.len() > self.columns.len() {
            let (cells, columns) = (items.len(), self.columns.len());
            return Err(bad_row(format!("has {cells} cells, and there are names for {columns}")));
        }
        items.into_iter().map(tagged_cell).collect()
    }
}

impl TableReader<'_> {
    /// `may_have_pages` is set where the file can hold several lists of rows, each with the header.
    pub(super) fn read_lists(
        &mut self,
        mut records: RecordSplitter<impl BufRead>,
        may_have_pages: bool,
        file: &mut FileState,
    ) -> Result<()> {
        let mut chunk = RecordChunk::default();
        let mut has_more = true;
        while has_more && chunk.records.len() < head::SAMPLE_ROWS {
            let one_more = chunk.bytes.len() + 1;
            has_more = records.fill(&mut chunk, one_more)?;
            if chunk.records.len() > 1 && chunk.bytes.len() > BLOCK_BYTES {
                break;
            }
        }
        let mut columns = ListColumns::default();
        let mut header = None;
        if let Some(names) = self.find_header(&chunk, file)? {
            columns = self.name_columns(&names, file)?;
            let (_, span) = chunk.records.remove(0);
            header = may_have_pages.then(|| chunk.bytes[span].to_vec());
        }
        loop {
            for (line, span) in &chunk.records {
                let record = &chunk.bytes[span.clone()];
                if header.as_deref() != Some(record) {
                    self.read_list(record, *line, &mut columns, file)?;
                }
            }
            if !has_more {
                return Ok(());
            }
            chunk = RecordChunk::default();
            has_more = records.fill(&mut chunk, BLOCK_BYTES)?;
        }
    }

    /// The names in the first of these lists, if it has only strings and would be the header of delimited text.
    fn find_header(&mut self, first: &RecordChunk, file: &FileState) -> Result<Option<Vec<String>>> {
        let mut header = self.options.header.or(self.used.header);
        let mut names: Vec<String> = Vec::new();
        let mut sample = Vec::new();
        for (line, span) in &first.records {
            let text = file.text(&first.bytes[span.clone()], *line)?;
            let json = non_finite::to_standard(&text);
            let items = match items(&json) {
                Err(error) if sample.is_empty() && header == Some(true) => return Err(error.on_line(*line)),
                items => items.unwrap_or_default(),
            };
            let texts = Vec::from_iter(items.iter().copied().map(cell_text));
            if sample.is_empty() {
                if items.is_empty() || !items.iter().all(|item| item.starts_with('"')) {
                    header = header.or(Some(false));
                }
                names.clone_from(&texts);
            }
            let cell = |text| SampleCell::new(text, false, self.options);
            sample.push(SampleRow {
                line: *line,
                after_blank: false,
                cells: texts.into_iter().take(names.len()).map(cell).collect(),
            });
        }
        if sample.is_empty() {
            return Ok(None);
        }
        let without_title = ReadOptions {
            skip_rows: Some(0),
            ..ReadOptions::default()
        };
        let head = head::find(&mut sample, &without_title, header);
        self.used.header = Some(head.has_header);
        for warning in head.warnings {
            self.warn(warning);
        }
        Ok(head.has_header.then_some(names))
    }

    fn column_named(&mut self, name: String, file: &mut FileState) -> Result<usize> {
        if let Some(column) = file.column_of.get(&name) {
            return Ok(*column);
        }
        let column = self.add_late_column(&mut file.pending, &name)?;
        file.column_of.insert(name, column);
        Ok(column)
    }

    pub(super) fn name_columns(&mut self, raw_names: &[String], file: &mut FileState) -> Result<ListColumns> {
        let columns = names::unique(raw_names)
            .into_iter()
            .map(|name| self.column_named(name, file));
        Ok(ListColumns {
            columns: columns.collect::<Result<_>>()?,
            are_named: true,
        })
    }

    pub(super) fn read_list(
        &mut self,
        record: &[u8],
        line: u64,
        known: &mut ListColumns,
        file: &mut FileState,
    ) -> Result<()> {
        let text = file.text(record, line)?;
        let json = non_finite::to_standard(&text);
        let found = match known.cells(&json) {
            Ok(found) => found,
            Err(error) => return self.reject(Reject::or_fail(self.options, error, line, record)?),
        };
        for position in known.columns.len()..found.len() {
            let column = self.column_named(format!("column_{}", position + 1), file)?;
            known.columns.push(column);
        }
        let mut cells = vec![None; self.lines.width()];
        for (column, cell) in known.columns.iter().zip(found) {
            cells[*column] = cell;
        }
        self.push_record(cells, Vec::new(), line, &text, file)
    }
}
