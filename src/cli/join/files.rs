//! The files that each argument stands for. Those of a pattern are stacked, and those of two arguments are joined.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::model::dataset::Table;
use crate::model::inputs::fits_pattern;
use crate::model::{Code, Error, Result, names};

pub const STANDARD_STREAM: &str = "-";

pub fn unreadable(path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |cause| Code::InvalidRequest.because(format!("{} cannot be read: {cause}.", path.display()))
}

/// A file whose name has a `*` is that file.
fn is_pattern(argument: &Path) -> bool {
    argument.to_string_lossy().contains('*') && !argument.exists()
}

/// A file's stem. Of a pattern, what its stem has beside the `*`: `sales-*.csv` is `sales`.
pub fn alias(argument: &Path) -> String {
    if argument == Path::new(STANDARD_STREAM) {
        return "stdin".into();
    }
    let stem = names::of_file(&argument.to_string_lossy());
    match stem.trim_matches(['-', '_']) {
        _ if !is_pattern(argument) => stem.clone(),
        "" => "files".into(),
        words => words.into(),
    }
}

/// The paths that fit a pattern, in order. As in a shell, `*` stays within one name, and passes over hidden ones.
fn matches(pattern: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = vec![PathBuf::new()];
    for step in pattern {
        let wanted = step.to_string_lossy();
        if !wanted.contains('*') {
            paths.iter_mut().for_each(|path| path.push(step));
            continue;
        }
        for folder in std::mem::take(&mut paths) {
            let listed = Path::new(".").join(&folder);
            if !listed.is_dir() {
                continue;
            }
            for entry in listed.read_dir().map_err(unreadable(&listed))? {
                let name = entry.map_err(unreadable(&listed))?.file_name();
                let text = name.to_string_lossy();
                if fits_pattern(&wanted, &text) && (wanted.starts_with('.') || !text.starts_with('.')) {
                    paths.push(folder.join(&name));
                }
            }
        }
    }
    paths.retain(|path| path.is_file());
    paths.sort();
    Ok(paths)
}

/// At least one path. `out` is where the result goes.
pub fn expand(argument: &Path, out: Option<&Path>) -> Result<Vec<PathBuf>> {
    if !is_pattern(argument) {
        if argument != Path::new(STANDARD_STREAM) {
            argument.metadata().map_err(unreadable(argument))?;
        }
        return Ok(vec![argument.into()]);
    }
    let paths = matches(argument)?;
    let pattern = argument.display();
    if paths.is_empty() {
        return Err(Code::InvalidRequest.because(format!("No file fits {pattern}. Check the pattern and the folder.")));
    }
    let out = out.and_then(|out| out.canonicalize().ok());
    if out.is_some() && paths.iter().any(|path| path.canonicalize().ok() == out) {
        return Err(Code::InvalidRequest.because(format!(
            "The result's file fits {pattern}, so an earlier result would be read as rows. Choose another -o."
        )));
    }
    Ok(paths)
}

pub fn have_same_columns(one: &Table, other: &Table) -> bool {
    let names = |table: &Table| BTreeSet::from_iter(table.names().map(str::to_lowercase));
    names(one) == names(other)
}

/// A shell turns a pattern without quotes into several arguments. So where two files in a row have the same columns,
/// and a third has others, the two may be one table. `tables` has the first of each argument.
pub fn refuse_unstacked(arguments: &[PathBuf], tables: &[&Table], is_anti: bool) -> Result<()> {
    let is_like_next = |first: usize| have_same_columns(tables[first], tables[first + 1]);
    let mut firsts = 0..tables.len() - 1;
    if firsts.clone().all(is_like_next) {
        return Ok(());
    }
    // What is in none of several files is not in their stack either.
    let may_differ = |first: usize| arguments[first] != arguments[first + 1] && !(is_anti && first > 0);
    match firsts.find(|first| may_differ(*first) && is_like_next(*first)) {
        None => Ok(()),
        Some(first) => Err(Code::InvalidRequest.because(format!(
            "{} and {} have the same columns, so they may be parts of one table. To stack them, give a pattern in \
             quotes, such as 'sales-*.csv', or a union in --spec. To join them, give the joins in --spec.",
            arguments[first].display(),
            arguments[first + 1].display()
        ))),
    }
}
