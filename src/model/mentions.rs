//! Which columns of a file a job may use, told from the job's text before the file's columns are known.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::spec::{JobSpec, Overlap, SelectSpec, Selected};

/// A job's whole text, in lower case. However a job refers to a column (in any letter case, after an alias, with a
/// suffix or within an expression), the column's name stands in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mentions(Arc<str>);

impl Mentions {
    /// Nothing where the job may use a column of `dataset` without naming it.
    pub fn of(spec: &JobSpec, dataset: &str) -> Option<Self> {
        let inputs = spec.inputs("");
        if inputs
            .iter()
            .any(|(input, _)| input.query.is_some() || input.union.is_some())
        {
            return None;
        }
        Self::of_inputs(spec, |position| inputs[position].0.dataset.as_deref() == Some(dataset))
    }

    /// The same for the inputs at whose positions `is_it` holds. `from` is at 0.
    pub fn of_inputs(spec: &JobSpec, is_it: impl Fn(usize) -> bool) -> Option<Self> {
        let is_star = |item: &SelectSpec| match item {
            SelectSpec::Name(reference) => reference.contains('*'),
            SelectSpec::Full(Selected { column, .. }) => column.as_ref().is_some_and(|column| column.contains('*')),
        };
        let shows_unnamed = spec.select.as_ref().is_none_or(|select| select.iter().any(is_star));
        let is_shown = is_it(0)
            || (1..)
                .zip(&spec.joins)
                .any(|(position, join)| is_it(position) && !join.kind.only_filters());
        let uses_namesakes =
            (spec.joins.iter()).any(|join| join.overlap != Overlap::KeepBoth || join.changes.is_some());
        if shows_unnamed && is_shown || uses_namesakes {
            return None;
        }
        Some(Self(serde_json::to_string(spec).ok()?.to_lowercase().into()))
    }

    pub fn may_use(&self, column: &str) -> bool {
        // Any other character may be escaped in JSON or SQL, or change with its neighbours in lower case.
        let is_spelled_one_way = (column.bytes()).all(|byte| byte.is_ascii_alphanumeric() || b"_ -".contains(&byte));
        !is_spelled_one_way || self.0.contains(&column.to_ascii_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn mentions(job: Value, dataset: &str) -> Option<Mentions> {
        Mentions::of(&serde_json::from_value(job).unwrap(), dataset)
    }

    #[test]
    fn a_column_is_used_however_it_is_referred_to() {
        let job = json!({
            "from": "a", "joins": [{"dataset": "b", "on": "ID"}], "where": "a.\"Unit Price\" > 1",
            "select": ["city_b", {"expr": "qty * 2", "as": "twice"}],
        });
        let mentions = mentions(job, "a").unwrap();
        for used in ["id", "unit price", "City", "qty", "Größe", "5\" disk"] {
            assert!(mentions.may_use(used), "{used}");
        }
        assert!(!mentions.may_use("comment"));
    }

    #[test]
    fn columns_that_are_shown_without_a_name_are_all_used() {
        let anti = json!({"from": "a", "joins": [{"dataset": "b", "type": "anti", "on": "id"}]});
        assert!(mentions(anti.clone(), "a").is_none());
        assert!(mentions(anti, "b").is_some());
        let starred = json!({"from": "a", "joins": [{"dataset": "b", "on": "id"}], "select": [{"column": "b.*"}]});
        assert!(mentions(starred, "b").is_none());
    }
}
