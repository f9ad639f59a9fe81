//! The refusals that the readers share.

use std::fmt::Display;

use bytesize::ByteSize;

use crate::model::message::{api_only, api_or_command, message};
use crate::model::{Code, Error, Result};

/// For a library's refusal of a file. Where that only passes on an error of joind's own, it is that error.
pub fn damaged(error: impl std::error::Error + 'static) -> Error {
    Error::inside(&error).unwrap_or_else(|| damaged_because(error))
}

pub fn damaged_because(cause: impl Display) -> Error {
    let cause = cause.to_string();
    Code::BadFile.because(format!(
        "The file is cut short or damaged: {cause:.300}. Export or copy it again."
    ))
}

/// Runs a library's reader, which may panic or fail in any way on a damaged file.
pub fn blaming_the_file<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    crate::runtime::parallel::guarded(read).map_err(|error| match error.code() {
        Code::Internal => damaged_because("its contents contradict each other"),
        _ => error,
    })
}

pub fn empty_file() -> Error {
    Code::EmptyFile.because(message!(
        "The file has no columns and no rows.{}",
        api_only(" Send the file as the body, as curl -T FILE does.")
    ))
}

pub fn record_too_large() -> Error {
    Code::TooLarge.because("A record is larger than 16 MiB. Check the format and the line ends, or split the value.")
}

pub fn too_many_columns() -> Error {
    Code::TooLarge.because("The file has more than 10,000 columns. Check the delimiter, or split the table.")
}

/// Blank lines that any file may have: ten times the rows of a spreadsheet, which can be saved with all of them.
const BLANK_LINES: u64 = 10_000_000;
/// Further blank lines for each row of data.
const BLANK_LINES_PER_ROW: u64 = 10;

/// Refuses a file that is nearly all blank lines. Gigabytes of them fit in a small gzip file.
pub fn check_blank_lines(blank_lines: u64, rows: u64) -> Result<()> {
    if blank_lines <= BLANK_LINES + rows * BLANK_LINES_PER_ROW {
        return Ok(());
    }
    Err(Code::TooLarge.because("The file has more than 10 million blank lines, and few rows. Remove the blank lines."))
}

/// For a `piece` of a file that its format has to decompress whole.
pub fn piece_too_large(piece: &str, most_bytes: u64, way_out: &str) -> Error {
    Code::TooLarge.because(message!(
        "{} needs more than the {} of memory that {} can get. {}, or raise --memory-limit.",
        piece,
        ByteSize(most_bytes).to_string(),
        api_or_command("an upload", "reading"),
        way_out
    ))
}
