//! Which files of a folder hold its rows. That may depend on a log in a folder above it, so those are looked at too,
//! as far up as the connection reaches.

use std::collections::{BTreeSet, HashSet};
use std::iter::once;

use super::journal::{self, JOURNAL_FOLDER, Journal, journal_of};
use super::place::{Entry, Place, denied, failed};
use crate::formats::read::{self, folder_columns, spark_log};
use crate::model::error::quoted;
use crate::model::{Code, Result, names};

/// How often a folder that is being written to is listed again.
const RELISTINGS: usize = 4;

pub fn file_name(path: &str) -> &str {
    &path[folder_of(path).len()..]
}

/// With its closing slash.
pub fn folder_of(path: &str) -> &str {
    &path[..path.rfind('/').map_or(0, |slash| slash + 1)]
}

/// The folders that a path is in, from the connection's own down. A folder is the last of its own.
fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    once("").chain(path.match_indices('/').map(move |(slash, _)| &path[..=slash]))
}

/// Whether a file is named as joind names its parts.
pub fn is_own_part(path: &str) -> bool {
    let stem = file_name(path).split('.').next().unwrap_or_default();
    let task_and_job = stem.strip_prefix("part-").and_then(|rest| rest.split_once('-'));
    task_and_job.is_some_and(|(_, job)| names::as_id(job).is_some())
}

/// Whether readers pass over a file, by its path within the table's folder.
pub fn holds_no_rows(path: &str) -> bool {
    let name = file_name(path).to_lowercase();
    let (stem, extension) = name.split_once('.').unwrap_or((name.as_str(), ""));
    let is_about_the_table = extension == "md" || matches!((stem, extension), ("readme" | "license", "" | "txt"));
    is_about_the_table || folder_columns(path).is_none()
}

/// The format of the Delta, Iceberg or Hudi table that a path is in.
fn table_format_around(place: &dyn Place, path: &str) -> Result<Option<&'static str>> {
    let path = place.without_links(path);
    for folder in ancestors(&path) {
        for log in ["_delta_log", ".hoodie", "metadata"] {
            if let Some(names) = place.names(&format!("{folder}{log}/"))?
                && let Some(format) = read::table_format(once(log).chain(names.iter().map(String::as_str)))
            {
                return Ok(Some(format));
            }
        }
    }
    Ok(None)
}

fn spark_sink_around<'a>(place: &dyn Place, path: &'a str) -> Result<Option<&'a str>> {
    for folder in ancestors(path) {
        if place.names(&format!("{folder}{}", spark_log::LOG_FOLDER))?.is_some() {
            return Ok(Some(folder));
        }
    }
    Ok(None)
}

/// Refuses a target that is in a table with a log, or that has one among the files `below` it.
pub fn refuse_writing_to_tables(place: &dyn Place, path: &str, below: &[Entry]) -> Result<()> {
    let paths = || below.iter().map(|file| file.path.as_str());
    let table = match read::table_format(paths()).or(table_format_around(place, path)?) {
        Some(format) => format!("{format} table"),
        None if paths().any(|path| spark_log::split(path).is_some()) || spark_sink_around(place, path)?.is_some() => {
            "the output of a Spark stream".to_owned()
        }
        None => return Ok(()),
    };
    Err(Code::BadFile.because(format!(
        "{} is in or above {table}, whose log says which files count. joind does not write that log. Choose a path \
         outside it.",
        quoted(path)
    )))
}

/// A folder's files, and the writes to it that have not ended.
pub struct Listing {
    /// Those of the outermost folder that such a write is to.
    pub files: Vec<Entry>,
    pub journals: Vec<Journal>,
}

impl Listing {
    pub fn of(place: &dyn Place, folder: &str) -> Result<Self> {
        let mut root = folder;
        for above in ancestors(folder).filter(|above| *above != folder) {
            let journals = format!("{above}{JOURNAL_FOLDER}/");
            let names = place.names(&journals)?.unwrap_or_default();
            if names
                .iter()
                .any(|name| journal_of(&format!("{journals}{name}")).is_some())
            {
                root = above;
                break;
            }
        }
        let files = place.list(root)?;
        let journals = Journal::all(place, &files)?;
        Ok(Self { files, journals })
    }

    /// The files in `folder`, as they will be once those writes have been recovered.
    pub fn visible(&self, folder: &str) -> Vec<Entry> {
        let present = journal::present(&self.files);
        let hidden = self.journals.iter().flat_map(|journal| journal.hidden(&present));
        let hidden: HashSet<String> = hidden.collect();
        let is_visible = |file: &&Entry| file.path.starts_with(folder) && !hidden.contains(&file.path);
        self.files.iter().filter(is_visible).cloned().collect()
    }
}

/// A listing is not of one moment, so in a folder that joind writes to, it counts once the next one agrees.
fn stable_files(place: &dyn Place, folder: &str) -> Result<Vec<Entry>> {
    let parts = |files: &[Entry]| -> BTreeSet<String> {
        let paths = files.iter().map(|file| &file.path);
        paths
            .filter(|path| !holds_no_rows(&path[folder.len()..]))
            .cloned()
            .collect()
    };
    let listing = Listing::of(place, folder)?;
    let mut earlier = listing.visible(folder);
    if listing.journals.is_empty() && !earlier.iter().any(|file| is_own_part(&file.path)) {
        return Ok(earlier);
    }
    for _ in 0..RELISTINGS {
        let later = Listing::of(place, folder)?.visible(folder);
        if parts(&later) == parts(&earlier) {
            return Ok(later);
        }
        earlier = later;
    }
    Err(failed(format_args!("The parts of {} keep changing", quoted(folder))))
}

/// The files in `root` that no log of Spark's disowns. `listed` has the logs.
fn committed_files(place: &dyn Place, root: &str, is_sink: bool, listed: &[Entry]) -> Result<Vec<Entry>> {
    // The log is empty until the first batch ends.
    let own_log = format!("{root}{}", spark_log::LOG_FOLDER);
    let mut logs = Vec::from_iter(listed.iter().map(|file| file.path.as_str()));
    logs.extend(is_sink.then_some(own_log.as_str()));
    // A running stream may have logged a part after the listing had passed its folder.
    let mut files = stable_files(place, root)?;
    let paths = Vec::from_iter(files.iter().map(|file| file.path.as_str()));
    let uncommitted = spark_log::uncommitted(&logs, &paths, |position, read| {
        let mut bytes = place.stream(&listed[position])?;
        read(&mut bytes)
    })?;
    files.retain(|file| !uncommitted.contains(&file.path));
    Ok(files)
}

/// The files of a folder that hold rows, in the order of their paths.
pub fn list_parts(place: &dyn Place, folder: &str) -> Result<Vec<Entry>> {
    read::refuse_table_format(table_format_around(place, folder)?)?;
    let sink = spark_sink_around(place, folder)?;
    let root = sink.unwrap_or(folder);
    let mut parts = stable_files(place, root)?;
    read::refuse_table_format(read::table_format(parts.iter().map(|part| &part.path[root.len()..])))?;
    if sink.is_some() || parts.iter().any(|part| spark_log::split(&part.path).is_some()) {
        parts = committed_files(place, root, sink.is_some(), &parts)?;
    }
    // Spark leaves an empty part for each task that had no rows.
    parts.retain(|part| part.bytes > 0 && part.path.strip_prefix(folder).is_some_and(|path| !holds_no_rows(path)));
    if parts.is_empty() {
        return Err(match place.names(folder)? {
            None => denied(format_args!("There is no folder {}", quoted(folder))),
            Some(_) => Code::EmptyFile.because(format!(
                "The folder {} has no finished parts, so it has no rows and shows no columns. Read it once its writer \
                 has added some.",
                quoted(folder)
            )),
        });
    }
    parts.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(parts)
}

/// The file at a path. Nothing where a folder is there instead.
pub fn find_file(place: &dyn Place, path: &str) -> Result<Option<Entry>> {
    let file = place.find(path)?;
    // Some programs mark a folder in a bucket with an empty object of its name.
    if file.as_ref().is_none_or(|file| file.bytes == 0) && place.names(&format!("{path}/"))?.is_some() {
        return Ok(None);
    }
    let missing = || {
        Code::ConnectionFailed.because(format!(
            "There is no file or folder {}. Check the path, which starts at the connection's own folder.",
            quoted(path)
        ))
    };
    let file = file.ok_or_else(missing)?;
    if path.ends_with(".parquet") || path.ends_with(".avro") {
        // The right to read one object need not include the right to list.
        read::refuse_table_format(table_format_around(place, path).unwrap_or_default())?;
    }
    Ok(Some(file))
}
