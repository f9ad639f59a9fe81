//! How a dataset's files wrote numbers and dates. That settles an append which could be read in two ways.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Convention {
    DecimalPoint,
    DecimalComma,
    DayFirst,
    MonthFirst,
    /// A `date_format`.
    Pattern(String),
    /// The files differ, and settle nothing.
    Mixed,
}

/// By column. One whose cells have shown nothing, such as one of whole numbers, has no entry.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Conventions(BTreeMap<String, Convention>);

impl Conventions {
    pub fn note(&mut self, column: &str, shown: Convention) {
        let known = self.0.entry(column.to_lowercase()).or_insert(shown.clone());
        if *known != shown {
            *known = Convention::Mixed;
        }
    }

    pub fn add(&mut self, later: &Self) {
        for (column, shown) in &later.0 {
            self.note(column, shown.clone());
        }
    }

    pub fn has_mixed(&self) -> bool {
        self.0.values().any(|shown| *shown == Convention::Mixed)
    }

    pub fn pattern(&self, column: &str) -> Option<&String> {
        match self.0.get(&column.to_lowercase()) {
            Some(Convention::Pattern(pattern)) => Some(pattern),
            _ => None,
        }
    }

    /// Which of two rivals holds for a column: its own, or where it has none, the only one that other columns show.
    pub fn settle(&self, column: &str, rivals: [Convention; 2]) -> Option<Convention> {
        if let Some(own) = self.0.get(&column.to_lowercase()) {
            return rivals.into_iter().find(|rival| rival == own);
        }
        let mut shown = rivals
            .into_iter()
            .filter(|rival| self.0.values().any(|other| other == rival));
        match (shown.next(), shown.next()) {
            (only, None) => only,
            _ => None,
        }
    }
}
