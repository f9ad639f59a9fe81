//! Delimited text as people save it. The head of the file decides how it is read; the rest is read on all
//! cores as it arrives.

mod chunks;
mod dialect;
mod tidy;

use self::chunks::Lines;
use self::dialect::{Dialect, Record, count_lines, next_line};
use self::tidy::{Tidied, Tidier};
use super::head::{self, Cell, Row};
use super::source::{Text, find_bad_text};
use super::{Reader, empty_file, record_too_large, too_many_columns};
use crate::formats::infer::{self, Origin};
use crate::formats::lines;
use crate::model::error::quoted;
use crate::model::{Code, Result, WarningCode, limits, names};
use crate::parallel;

/// In the order that settles a tie. The last is Hive's.
const DELIMITERS: [&str; 6] = ["::", "\t", ";", ",", "|", "\u{1}"];
const SAMPLE_BYTES: usize = 64 << 10;

/// The table's form, as the head of the file shows it.
struct Form {
    names: Vec<String>,
    /// How many columns the file names, up to the last that it does.
    named: usize,
    least: usize,
    spare: usize,
}

impl Reader<'_> {
    pub(super) fn delimited(&mut self, text: Text) -> Result<()> {
        let mut lines = Lines::new(text.bytes, self.options.skip_footer);
        lines.skip(self.options.skip_rows.unwrap_or(0))?;
        let dialect = self.dialect(&mut lines, text.decoded)?;
        let Some(form) = self.form(&mut lines, &dialect)? else { return Ok(()) };
        let width = form.names.len();
        let suffix = self.use_columns(form.names, form.named, &dialect)?;

        let rules = std::mem::take(&mut self.lines.rules);
        let (options, decoded) = (self.options, text.decoded);
        let tidier = Tidier {
            dialect: &dialect,
            options,
            decoded,
            rules: &rules,
            width,
            least: form.least,
            spare: form.spare,
            suffix,
        };
        // Each block costs something for each column, so a wide table gets larger ones.
        let size = self.limits.block_bytes * (1 + width / 100).min(4);
        let (mut short, threads) = (None::<(u64, u64)>, if lines.is_whole() { 1 } else { self.limits.threads });
        let chunks = std::iter::from_fn(|| lines.next(&dialect, size).transpose());
        let take = |tidied: Tidied| {
            self.lines.profiles.iter_mut().zip(tidied.profiles).for_each(|(profile, later)| profile.merge(later));
            tidied.short.inspect(|(count, line)| short.get_or_insert((0, *line)).0 += count);
            tidied.rejects.into_iter().try_for_each(|row| self.reject(row))?;
            self.push(&tidied.block, tidied.rows)
        };
        parallel::in_order(threads, chunks, |chunk, emit| tidier.tidy(chunk, emit), take)?;
        self.lines.rules = rules;
        if let Some((count, line)) = short {
            let message = format!("{count} rows have fewer than {} cells, and are padded with nulls.", form.least);
            self.warn(WarningCode::ShortRows.because(message).on_line(line));
        }
        Ok(())
    }

    fn dialect(&mut self, lines: &mut Lines, decoded: Option<&'static encoding_rs::Encoding>) -> Result<Dialect> {
        let line = lines.line;
        let sample = lines.fill(SAMPLE_BYTES)?;
        let nul = memchr::memchr(0, &sample[..sample.len().min(8)])
            .filter(|_| self.options.delimiter.as_deref() != Some("\0"));
        if nul.is_some() {
            let detail =
                "The file is not text, or is UTF-16 without a byte-order mark. For that, pass encoding=utf-16le.";
            return Err(Code::BadEncoding.because(detail).on_line(line));
        }
        if let Some((at, error)) = find_bad_text(sample, decoded) {
            return Err(error.on_line(line + count_lines(&sample[..at])));
        }
        let first = String::from_utf8_lossy(&sample[..next_line(sample, 0)]).trim_end_matches(['\r', '\n']).to_owned();
        let stated = first.trim_matches('"').split_at_checked(4).filter(|(key, _)| key.eq_ignore_ascii_case("sep="));
        let stated = stated.and_then(|(_, rest)| rest.chars().next().filter(|first| rest.chars().all(|c| c == *first)));
        let stated = stated.filter(|_| self.options.skip_rows.is_none()).map(String::from);
        if stated.is_some() {
            self.warn(head::skipped(&quoted(&first), line));
            lines.skip(1)?;
        }
        let sample = lines.fill(SAMPLE_BYTES)?;
        let quote = self.options.quote_char().map(String::from).unwrap_or_default();
        let with = |delimiter: &str| Dialect {
            delimiter: delimiter.into(),
            quote: if delimiter.contains(&quote) { Vec::new() } else { quote.clone().into() },
            trim: !self.options.keep_spaces,
        };
        let detect = || {
            let present = DELIMITERS.into_iter().rev().filter(|d| memchr::memmem::find(sample, d.as_bytes()).is_some());
            present
                .filter_map(|d| Some((d, with(d).evenness(sample)?)))
                .max_by_key(|(_, score)| *score)
                .map_or(",", |(d, _)| d)
        };
        let known = self.options.delimiter.clone().or(stated).or(self.used.delimiter.take());
        Ok(with(self.used.delimiter.insert(known.unwrap_or_else(|| detect().into()))))
    }

    /// The first rows, each with the position where it starts, and then where the last one ends.
    fn sample(&self, lines: &mut Lines, dialect: &Dialect) -> Result<(Vec<Row>, Vec<usize>)> {
        let mut size = SAMPLE_BYTES;
        loop {
            let (mut line, (mut rows, mut places)) = (lines.line, (Vec::new(), Vec::new()));
            let whole = lines.fill(size).map(drop).map(|()| lines.is_whole())?;
            let bytes = lines.fill(size)?;
            let end = if whole { bytes.len() } else { chunks::whole_records(dialect, bytes).0 };
            let (mut at, mut after_blank, mut cells, mut record) =
                (0, false, 0, Record { cells: Vec::new(), extra: 0 });
            while at < end && rows.len() < head::SAMPLE_ROWS && cells < 200_000 {
                let (next, error) = dialect.record(bytes, at, limits::COLUMNS + 1, &mut record);
                match error {
                    Some(error) if rows.is_empty() => return Err(error.on_line(line)),
                    None if next - at > limits::RECORD_BYTES + 2 => return Err(record_too_large().on_line(line)),
                    Some(_) => {}
                    None if record.is_blank(record.cells.len()) => after_blank = true,
                    None => {
                        cells += record.cells.len();
                        let cell = |(text, _): &(std::borrow::Cow<[u8]>, bool)| {
                            Cell::new(String::from_utf8_lossy(text).into(), false, self.options)
                        };
                        rows.push(Row {
                            line,
                            after_blank: std::mem::take(&mut after_blank),
                            cells: record.cells.iter().map(cell).collect(),
                        });
                        places.extend([at, next]);
                    }
                }
                (line, at) = (line + count_lines(&bytes[at..next]), next);
            }
            if rows.len() >= 10 || whole || size > limits::RECORD_BYTES && !rows.is_empty() {
                return Ok((rows, places));
            }
            match at {
                1.. if rows.is_empty() => drop(lines.take(at)),
                _ if size > limits::RECORD_BYTES => return Err(record_too_large().on_line(line)),
                _ => size = (size * 4).min(limits::RECORD_BYTES + 3),
            }
        }
    }

    /// Reads the title and the header. Nothing where a part of a zip has no rows at all.
    fn form(&mut self, lines: &mut Lines, dialect: &Dialect) -> Result<Option<Form>> {
        let (rows, places) = self.sample(lines, dialect)?;
        if rows.is_empty() {
            let names = self.options.columns.as_ref().map(|given| names::unique(given));
            let form = names.map(|names| Form { named: names.len(), least: 0, spare: 0, names });
            return if form.is_some() || self.used.compression.as_deref() == Some("zip") {
                Ok(form)
            } else {
                Err(empty_file())
            };
        }
        let head = head::find(&rows, self.options, self.options.header.or(self.used.header));
        head.warnings.into_iter().for_each(|warning| self.warn(warning));
        let (first, data) = (&rows[head.start], &rows[head.start + usize::from(head.header)..]);
        self.used.header = Some(head.header);
        self.used.skip_rows = Some(self.options.skip_rows.unwrap_or(first.line - 1));
        lines.take(places[head.start * 2 + usize::from(head.header)]);

        let usual = head::usual(data.iter().map(|row| row.cells.len())).unwrap_or(0);
        let own = if head.header { first.cells.len() } else { first.cells.len().max(usual) };
        let width = self.options.columns.as_ref().map_or(own, Vec::len);
        if width > limits::COLUMNS {
            return Err(too_many_columns());
        }
        let raw = head::raw_names(first, head.header, width, self.options);
        let named = raw.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let least = if named > 0 { named } else { data.iter().map(Row::extent).max().unwrap_or(0).min(width) };
        let trailing = data.iter().filter(|row| row.cells.len() == usual).all(|row| row.extent() <= width);
        Ok(Some(Form {
            names: names::unique(&raw),
            named,
            least,
            spare: if trailing { usual.saturating_sub(width) } else { 0 },
        }))
    }

    /// Makes these the table's columns, with the part's partition columns after them. Returns the latter's cells.
    fn use_columns(&mut self, mut columns: Vec<String>, named: usize, dialect: &Dialect) -> Result<Vec<u8>> {
        let mut suffix = Vec::new();
        for (name, value) in self.partition.iter().filter(|(name, _)| !columns.contains(name)).collect::<Vec<_>>() {
            columns.push(name.clone());
            value.iter().for_each(|value| lines::push_cell(&mut suffix, value.as_bytes()));
            suffix.push(b',');
        }
        let known = self.lines.names();
        if known.is_empty() {
            let origin = match &dialect.delimiter[..] {
                b"," => Origin::Commas,
                b";" => Origin::Semicolons,
                _ => Origin::OtherDelimiter,
            };
            infer::check_names(self.options, &columns)?;
            self.lines.named = suffix.is_empty().then_some(named);
            self.lines.add(&columns, origin)?;
        } else if known != columns {
            return Err(super::hive::other_columns(&known, &columns));
        }
        Ok(suffix)
    }
}
