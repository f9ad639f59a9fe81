//! How a dataset's files wrote numbers and dates. That settles an append which could be read in two ways.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::reading::{DateOrder, Notation};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

impl Convention {
    /// What two parts of a column show together.
    pub fn of_both(own: Option<&Self>, other: Option<&Self>) -> Option<Self> {
        match (own, other) {
            (Some(own), Some(other)) if own != other && own.notation().is_none_or(|n| Some(n) != other.notation()) => {
                Some(Self::Mixed)
            }
            _ => own.or(other).cloned(),
        }
    }

    pub fn notation(&self) -> Option<Notation> {
        Some(match self {
            Self::DecimalPoint => Notation::Number('.'),
            Self::DecimalComma => Notation::Number(','),
            Self::DayFirst => Notation::Date(DateOrder::DayFirst),
            Self::MonthFirst => Notation::Date(DateOrder::MonthFirst),
            Self::Pattern(pattern) if pattern.starts_with("%d") || pattern.starts_with("%-d") => {
                Notation::Date(DateOrder::DayFirst)
            }
            Self::Pattern(pattern) if pattern.starts_with("%m") || pattern.starts_with("%-m") => {
                Notation::Date(DateOrder::MonthFirst)
            }
            Self::Pattern(_) | Self::Mixed => return None,
        })
    }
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

    /// Forgets what a column has shown, since the user has said how it is written.
    pub fn forget(&mut self, column: &str) {
        self.0.remove(&column.to_lowercase());
    }

    pub fn of(&self, column: &str) -> Option<&Convention> {
        self.0.get(&column.to_lowercase())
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
