//! JSON: an array of objects, objects one after another, or another [layout](Layout) of a table. Numbers keep
//! their digits.

mod columns;
mod layout;
mod lists;
mod non_finite;
mod outline;
mod pointer;
mod records;
mod regular;
mod survey;

use std::borrow::Cow;
use std::io::{BufRead, BufReader};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use self::layout::Layout;
use self::pointer::Walker;
use self::records::{RecordChunk, RecordSplitter};
use self::regular::{KnownColumns, RegularBlock};
use super::source::{BUFFER_BYTES, SourceEncoding, TextStream};
use super::tagged::{PendingRows, Tag, TaggedCell};
use super::{BLOCK_BYTES, FolderColumn, Reject, TableReader};
use crate::formats::infer::ColumnRule;
use crate::formats::value::json;
use crate::formats::value::plain::{self, Number};
use crate::model::error::quoted;
use crate::model::message::{message, option};
use crate::model::{Code, Error, Result, limits, names};
use crate::runtime::parallel::{self, Emit};

const LARGE_CHUNK_BYTES: usize = 2 * BLOCK_BYTES;
/// The levels of nesting in a record: its own, and those of a cell.
const RECORD_NESTING: usize = limits::NESTING + 1;
/// The column for the ids of records that are an object's members.
const KEY: &str = "key";

/// A field's name and its value.
type Member<'a> = (Cow<'a, str>, Option<TaggedCell<'a>>);

fn not_a_row(cause: impl std::fmt::Display) -> Error {
    Code::BadRow.because(message!(
        "The row is not a JSON object: {}. Correct it, or pass {}.",
        format!("{cause:.200}"),
        option("on_bad_row", "skip")
    ))
}

fn idle_header() -> Error {
    Code::InvalidRequest
        .because("The option header does not apply to this JSON, which names its columns. Leave it out.")
}

fn tagged_cell(value: &str) -> Result<Option<TaggedCell<'_>>> {
    let Some(mut text) = json::cell(value).map_err(not_a_row)? else {
        return Ok(None);
    };
    let tag = match value.as_bytes()[0] {
        b'[' | b'{' => Tag::Nested,
        b't' | b'f' => Tag::Plain,
        // JSON has no other way to write these floats.
        b'"' if plain::special_float(text.as_bytes()).is_some() => Tag::Plain,
        b'"' => Tag::Text,
        _ => Tag::Number,
    };
    // In a cell `1e5` is a code. In JSON it is a number, so it gets the sign that says so.
    if tag == Tag::Number && Number::read(text.as_bytes()).is_some_and(|number| number.bare_exponent) {
        text = text.replace(['e', 'E'], "e+").into();
    }
    Ok(Some(TaggedCell { text, tag }))
}

fn members(record: &str) -> Result<Vec<Member<'_>>> {
    let members = json::members(record).map_err(not_a_row)?;
    let mut seen = HashSet::default();
    for (name, _) in &members {
        if !seen.insert(name.as_ref()) {
            return Err(not_a_row(format_args!("it has {} twice", quoted(name.as_ref()))));
        }
    }
    members
        .into_iter()
        .map(|(name, value)| Ok((name, tagged_cell(value)?)))
        .collect()
}

/// The members of the record with the id `key`, after that id.
fn keyed_members<'a>(key: &'a str, record: &'a str) -> Result<Vec<Member<'a>>> {
    let mut members = if record == "null" { Vec::new() } else { members(record)? };
    if let Some(own) = members.iter().position(|(name, _)| name == KEY) {
        let mut taken = members.iter().map(|(name, _)| name.to_string()).collect();
        members[own].0 = names::numbered(KEY, 2, &mut taken).into();
    }
    members.insert(0, (KEY.into(), Some(TaggedCell::new(key, Tag::Text))));
    Ok(members)
}

/// What reading one file keeps from record to record.
struct FileState {
    encoding: SourceEncoding,
    pending: PendingRows,
    column_of: HashMap<String, usize>,
    folder_members: Vec<Member<'static>>,
}

impl FileState {
    fn text<'a>(&self, record: &'a [u8], line: u64) -> Result<Cow<'a, str>> {
        match self.encoding.find_bad_text(record) {
            Some((_, error)) => Err(error.on_line(line)),
            None => Ok(String::from_utf8_lossy(record)),
        }
    }
}

/// A file's records, a chunk at a time.
struct Chunks<R> {
    records: RecordSplitter<R>,
    chunk_bytes: usize,
    /// How the file ended. The records before an error are read first, since a fault in them comes earlier.
    end: Option<Result<()>>,
    /// A chunk that is too large to have several of at once. No other comes until it is taken.
    large: Option<RecordChunk>,
}

impl<R: BufRead> Iterator for Chunks<R> {
    type Item = RecordChunk;

    fn next(&mut self) -> Option<RecordChunk> {
        if self.end.is_some() || self.large.is_some() {
            return None;
        }
        let mut chunk = RecordChunk::default();
        chunk.bytes.reserve(self.chunk_bytes + self.chunk_bytes / 8);
        match self.records.fill(&mut chunk, self.chunk_bytes) {
            Ok(true) => {}
            end => self.end = Some(end.map(drop)),
        }
        if chunk.bytes.len() > LARGE_CHUNK_BYTES {
            self.large = Some(chunk);
            return None;
        }
        Some(chunk)
    }
}

impl TableReader<'_> {
    pub(super) fn read_json(&mut self, text: TextStream) -> Result<()> {
        let folder_member = |folder: FolderColumn| {
            let cell = folder.value.map(|value| TaggedCell::new(value, Tag::Plain));
            (folder.name.into(), cell)
        };
        let mut file = FileState {
            encoding: text.encoding,
            pending: PendingRows::default(),
            column_of: self.lines.names().into_iter().zip(0..).collect(),
            folder_members: self.folder_columns.iter().cloned().map(folder_member).collect(),
        };
        let table = self.find_table(text.bytes)?;
        let source = BufReader::with_capacity(BUFFER_BYTES, table.bytes);
        match table.layout {
            Layout::Records(pointer) => {
                let mut records = RecordSplitter::new(source, &pointer)?;
                if records.has_lists()? {
                    self.read_lists(records, !pointer.is_empty(), &mut file)?;
                } else if self.options.header.is_some() {
                    return Err(idle_header());
                } else {
                    self.read_objects(records, &mut file)?;
                }
            }
            _ if self.options.header.is_some() => return Err(idle_header()),
            Layout::ById => self.read_by_id(source, &mut file)?,
            Layout::Columns => {
                let object = self.pin_object(source, table.size)?;
                self.read_columns(&object, &mut file)?;
            }
            Layout::Split { names, rows } => {
                let object = self.pin_object(source, table.size)?;
                self.read_split(&object, &names, &rows, &mut file)?;
            }
        }
        self.flush(&mut file.pending)
    }

    fn read_objects(&mut self, records: RecordSplitter<impl BufRead + Send>, file: &mut FileState) -> Result<()> {
        let mut chunks = Chunks {
            records,
            chunk_bytes: self.limits.block_bytes,
            end: None,
            large: None,
        };
        // The first records give the columns. A small file ends with them, and starts no thread.
        if let Some(first) = chunks.next() {
            self.read_records(&first, file)?;
        }
        loop {
            if let Some(large) = chunks.large.take() {
                self.read_records(&large, file)?;
            }
            if let Some(end) = chunks.end.take() {
                return end;
            }
            self.read_chunks(&mut chunks, file)?;
        }
    }

    fn read_by_id(&mut self, mut source: impl BufRead, file: &mut FileState) -> Result<()> {
        let mut line = 1;
        let mut walker = Walker {
            source: &mut source,
            line: &mut line,
        };
        walker.next_visible_byte()?;
        let mut record = Vec::new();
        let mut is_first = true;
        while walker.has_next(b'}', std::mem::take(&mut is_first))? {
            let line = *walker.line;
            let key = walker.name()?;
            file.text(key.as_bytes(), line)?;
            record.clear();
            walker.copy_value(&mut record, RECORD_NESTING)?;
            self.read_record(Some(&key), &record, line, file)?;
        }
        Ok(())
    }

    fn read_chunks(&mut self, chunks: impl Iterator<Item = RecordChunk> + Send, file: &mut FileState) -> Result<()> {
        let known = Mutex::new(self.known_columns(file));
        let encoding = file.encoding;
        let convert = |chunk: RecordChunk, emit: Emit<_>| {
            let known = known.lock().clone();
            let known = known.filter(|_| encoding.find_bad_text(&chunk.bytes).is_none());
            emit(match known.and_then(|known| known.convert(&chunk)) {
                Some(block) => Ok((block, chunk.records.len())),
                None => Err(chunk),
            })
        };
        parallel::in_order(
            self.limits.threads,
            chunks.map(Ok),
            convert,
            |converted| match converted {
                Ok((RegularBlock { bytes, profiles }, rows)) => {
                    self.flush(&mut file.pending)?;
                    self.lines.add_profiles(profiles, rows as u64);
                    self.push(&bytes, rows)
                }
                Err(irregular) => {
                    self.read_records(&irregular, file)?;
                    *known.lock() = self.known_columns(file);
                    Ok(())
                }
            },
        )
    }

    /// Nothing where each record needs more than its own conversion.
    fn known_columns(&self, file: &FileState) -> Option<Arc<KnownColumns>> {
        let rules = &self.lines.rules;
        let needs_fitting =
            |rule: &ColumnRule| rule.has_decimal_comma() || rule.is_strict() && self.options.skip_bad_rows;
        let is_regular = !rules.is_empty() && file.folder_members.is_empty() && !rules.iter().any(needs_fitting);
        is_regular.then(|| Arc::new(KnownColumns::new(rules, &self.lines.json_types, &file.column_of)))
    }

    fn read_records(&mut self, chunk: &RecordChunk, file: &mut FileState) -> Result<()> {
        for (line, span) in &chunk.records {
            self.read_record(None, &chunk.bytes[span.clone()], *line, file)?;
        }
        Ok(())
    }

    fn read_record(&mut self, key: Option<&str>, record: &[u8], line: u64, file: &mut FileState) -> Result<()> {
        let text = file.text(record, line)?;
        let json = non_finite::to_standard(&text);
        match key.map_or_else(|| members(&json), |key| keyed_members(key, &json)) {
            Ok(members) => self.push_record(vec![None; self.lines.width()], members, line, &text, file),
            Err(error) => self.reject(Reject::or_fail(self.options, error, line, record)?),
        }
    }

    /// Adds a row of `cells`, one for each column so far, and of `members`, which may bring new columns.
    fn push_record<'a>(
        &mut self,
        mut cells: Vec<Option<TaggedCell<'a>>>,
        members: Vec<Member<'a>>,
        line: u64,
        text: &str,
        file: &mut FileState,
    ) -> Result<()> {
        self.note_own_columns(members.iter().map(|(name, _)| &**name));
        for (name, cell) in members.into_iter().chain(file.folder_members.iter().cloned()) {
            if let Some(column) = file.column_of.get(name.as_ref()) {
                // The record's own value stands before its folder's.
                cells[*column] = cells[*column].take().or(cell);
            } else {
                let column = self.add_late_column(&mut file.pending, &name)?;
                file.column_of.insert(name.into_owned(), column);
                cells.push(cell);
            }
        }
        self.push_tagged_row(&mut file.pending, &mut cells, line, text)
    }
}
