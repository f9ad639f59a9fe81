//! The log of Spark's streaming file sink. Failed tasks leave their parts in the folder, and only the log tells them
//! from the committed ones.
//!
//! `_spark_metadata/N` lists the files of batch N, and `N.compact` those of all batches up to N. Each has the line `v1`
//! and then a JSON object for each file.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt::Display;
use std::io::{BufRead, BufReader, Read};

use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::errors::damaged;
use crate::model::error::quoted;
use crate::model::{Code, Error, Result};

pub const LOG_FOLDER: &str = "_spark_metadata/";
const MAX_LINE_BYTES: u64 = 1 << 20;

/// Takes the bytes of one file of a log.
pub type ReadBatch<'a> = &'a mut dyn FnMut(&mut dyn Read) -> Result<()>;

#[derive(Deserialize)]
struct LoggedFile {
    /// A URI.
    path: String,
    action: String,
}

struct Batch {
    position: usize,
    is_compact: bool,
}

fn unusable(sink: &str, cause: impl Display) -> Error {
    Code::BadFile.because(format!(
        "Spark's log {} {cause}. Restore what is missing, or copy the parts that count to a folder without the log.",
        quoted(format!("{sink}{LOG_FOLDER}"))
    ))
}

/// For a path in a log: the folder that the log is of, and the rest of the path.
pub fn split(path: &str) -> Option<(&str, &str)> {
    path.rsplit_once(LOG_FOLDER)
        .filter(|(sink, _)| sink.is_empty() || sink.ends_with('/'))
}

/// The positions of the batches that together list the sink's files, in order.
fn current_batches(sink: &str, batches: &BTreeMap<u32, Batch>) -> Result<Vec<usize>> {
    let last_compact = batches.iter().rfind(|(_, batch)| batch.is_compact);
    let first = last_compact.map_or(0, |(number, _)| *number);
    let mut positions = Vec::new();
    for ((number, batch), expected) in batches.range(first..).zip(first..=u32::MAX) {
        if *number != expected {
            return Err(unusable(sink, format_args!("lacks the batch {expected}")));
        }
        positions.push(batch.position);
    }
    Ok(positions)
}

/// Applies one batch to the decoded paths of those before it.
fn replay(sink: &str, bytes: &mut dyn Read, logged: &mut BTreeSet<String>) -> Result<()> {
    let mut reader = BufReader::new(bytes);
    let mut next_line = || -> Result<Vec<u8>> {
        let mut line = Vec::new();
        let mut limited = (&mut reader).take(MAX_LINE_BYTES);
        limited.read_until(b'\n', &mut line).map_err(damaged)?;
        Ok(line)
    };
    if next_line()?.trim_ascii() != b"v1" {
        return Err(unusable(sink, "has a batch that does not start with v1"));
    }
    loop {
        let line = next_line()?;
        if line.is_empty() {
            return Ok(());
        }
        let file: LoggedFile =
            serde_json::from_slice(&line).map_err(|_| unusable(sink, "has a batch that is cut short or damaged"))?;
        let path = percent_decode_str(&file.path).decode_utf8_lossy().into_owned();
        if file.action == "delete" {
            logged.remove(&path);
        } else {
            logged.insert(path);
        }
    }
}

/// Those of `files` that lie in a sink and that its log does not list. The logs are among `paths`, and `open` gives
/// the bytes of the one at a position.
pub fn uncommitted(
    paths: &[&str],
    files: &[&str],
    mut open: impl FnMut(usize, ReadBatch) -> Result<()>,
) -> Result<HashSet<String>> {
    let mut sinks = BTreeMap::<&str, BTreeMap<u32, Batch>>::new();
    for (position, path) in paths.iter().enumerate() {
        let Some((sink, name)) = split(path) else { continue };
        let batches = sinks.entry(sink).or_default();
        let compact = name.strip_suffix(".compact");
        if let Ok(number) = compact.unwrap_or(name).parse::<u32>() {
            let is_compact = compact.is_some();
            batches.insert(number, Batch { position, is_compact });
        }
    }
    let is_in_sink = |path: &&str| {
        let mut folders = path.match_indices('/').map(|(slash, _)| &path[..=slash]);
        sinks.contains_key("") || folders.any(|folder| sinks.contains_key(folder))
    };
    let present: HashSet<String> = files.iter().copied().filter(is_in_sink).map(String::from).collect();
    let mut uncommitted = present.clone();
    for (sink, batches) in &sinks {
        let mut logged = BTreeSet::new();
        for position in current_batches(sink, batches)? {
            open(position, &mut |bytes| replay(sink, bytes, &mut logged))?;
        }
        for path in logged {
            // The paths are absolute, and the folder may have been copied since. So the longest ending counts.
            let starts = std::iter::once(0).chain(path.match_indices('/').map(|(slash, _)| slash + 1));
            let mut candidates = starts.map(|start| format!("{sink}{}", &path[start..]));
            let Some(file) = candidates.find(|candidate| present.contains(candidate)) else {
                return Err(unusable(sink, format_args!("lists {}, which is gone", quoted(&path))));
            };
            uncommitted.remove(&file);
        }
    }
    Ok(uncommitted)
}
