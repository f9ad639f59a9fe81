//! The columns that a job needs of a file, told before the file's own names are known.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Each name that a column may have for the job to refer to it, in lower case.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Projection(Arc<BTreeSet<String>>);

impl Projection {
    /// A reference may have an alias before the column's name, and a suffix or a field after it.
    pub fn of<'a>(references: impl Iterator<Item = &'a String>) -> Self {
        let mut names = BTreeSet::new();
        for reference in references.map(|reference| reference.to_lowercase()) {
            let unqualified = [".", "::"].map(|separator| reference.split_once(separator).map(|(_, name)| name));
            for name in unqualified.into_iter().flatten().chain([reference.as_str()]) {
                let ends = name.match_indices(['_', '.']).map(|(end, _)| end);
                names.extend(ends.chain([name.len()]).map(|end| name[..end].to_owned()));
            }
        }
        Self(Arc::new(names))
    }

    pub fn has(&self, column: &str) -> bool {
        self.0.contains(&column.to_lowercase())
    }
}
