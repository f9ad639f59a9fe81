//! The name by which SQL reads a dataset or a file, and what it finds.

use std::sync::Arc;

use sqlparser::ast::Ident;

use crate::model::error::quoted;
use crate::model::{Code, Error, Result, names};

pub struct TableName {
    pub written: Ident,
    /// Those of the job's `inputs` and `WITH` queries, of which it may be a misspelling.
    pub own_names: Arc<[String]>,
}

/// The position of the exact name, or without double quotes, of the only one that differs in letter case.
pub fn find_table<'a>(written: &Ident, mut known: impl Iterator<Item = &'a str> + Clone) -> Result<Option<usize>> {
    match written.quote_style {
        Some('"') => Ok(known.position(|name| name == written.value)),
        _ => names::find(&written.value, known).map_err(|error| error.in_sql(written.span.start)),
    }
}

impl TableName {
    /// Its position among the names of all files and datasets.
    pub fn require(&self, known: &[String]) -> Result<usize> {
        find_table(&self.written, known.iter().map(String::as_str))?.ok_or_else(|| self.unknown(known))
    }

    /// For a name that no table has, but a view does.
    pub fn view_is_no_table(&self) -> Error {
        let name = quoted(&self.written.value);
        let detail = format!("{name} is a view, not a table. Name it in inputs, as {{{name}: {{\"view\": {name}}}}}.");
        Code::UnknownDataset.because(detail).in_sql(self.written.span.start)
    }

    fn unknown(&self, known: &[String]) -> Error {
        let name = &self.written.value;
        // A WITH query has this very name where it is used too early, or outside of its own query.
        let hint = if self.own_names.contains(name) {
            "A WITH query can be used only after it, within the query that names it.".into()
        } else if self.own_names.is_empty() && known.is_empty() {
            "Give it as a file, a dataset or one of inputs.".into()
        } else {
            names::suggest(name, self.own_names.iter().chain(known).map(String::as_str))
        };
        let detail = format!("There is no table {}. {hint}", quoted(name));
        Code::UnknownDataset.because(detail).in_sql(self.written.span.start)
    }
}
