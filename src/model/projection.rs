//! The columns that a job needs of a file, told before the file's own names are known.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The job's references in lower case, each with and without its alias.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Projection(Arc<BTreeSet<String>>);

impl Projection {
    pub fn of<'a>(references: impl Iterator<Item = &'a String>) -> Self {
        let mut names = BTreeSet::new();
        for reference in references.map(|reference| reference.to_lowercase()) {
            let unqualified = [".", "::"].map(|separator| reference.split_once(separator).map(|(_, name)| name));
            names.extend(unqualified.into_iter().flatten().map(String::from));
            names.insert(reference);
        }
        Self(Arc::new(names))
    }

    /// A reference may have a suffix or a field after the column's name.
    pub fn has(&self, column: &str) -> bool {
        let column = column.to_lowercase();
        let starts_one = |start: String| {
            let next = self.0.range(start.clone()..).next();
            next.is_some_and(|name| name.starts_with(&start))
        };
        self.0.contains(&column) || starts_one(format!("{column}_")) || starts_one(format!("{column}."))
    }
}
