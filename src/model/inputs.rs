//! What a job reads, told from its body alone.

use super::spec::{FromSpec, InputSpec, JobSpec};
use super::{Code, Result, limits};

/// Where an input's rows come from.
pub enum Origin<'a> {
    Dataset(&'a str),
    Query(&'a JobSpec),
    Union(&'a [String]),
}

/// An input that reads datasets.
pub struct StoredInput {
    /// Names and ids. In a union, `*` in one stands for any text.
    pub references: Vec<String>,
    pub is_union: bool,
    pub if_match: Option<String>,
    pub pointer: String,
}

impl InputSpec {
    pub fn origin(&self, pointer: &str) -> Result<Origin<'_>> {
        let invalid = |field: &str, detail: &str| Err(Code::InvalidJob.because(detail).at(format!("{pointer}{field}")));
        match (&self.dataset, &self.query, &self.union) {
            (None, None, None) => Err(Code::InvalidRequest
                .because("This input names no rows. Give it dataset, query or union.")
                .at(pointer)),
            (.., None) if self.source_column.is_some() => invalid(
                "/source_column",
                "source_column goes with union. Leave it out, or select the name as a text.",
            ),
            (Some(dataset), None, None) => Ok(Origin::Dataset(dataset)),
            (None, ..) if self.if_match.is_some() => {
                invalid("/if_match", "if_match holds for one dataset. Put it beside dataset.")
            }
            (None, Some(query), None) => Ok(Origin::Query(query)),
            (None, None, Some(names)) if names.is_empty() => invalid("/union", "union is empty. Name a dataset."),
            (None, None, Some(names)) => Ok(Origin::Union(names)),
            _ => invalid(
                "",
                "An input has one of dataset, query and union. Leave the others out.",
            ),
        }
    }
}

impl JobSpec {
    /// `from` and the input of each join, with the pointers to them. `pointer` is that of the job itself.
    pub fn inputs(&self, pointer: &str) -> Vec<(InputSpec, String)> {
        let first = match &self.from {
            FromSpec::Name(dataset) => InputSpec {
                dataset: Some(dataset.clone()),
                ..InputSpec::default()
            },
            FromSpec::Full(input) => input.clone(),
        };
        let joined = self.joins.iter().enumerate().map(|(position, join)| {
            let input = InputSpec {
                dataset: join.dataset.clone(),
                query: join.query.clone(),
                union: join.union.clone(),
                source_column: join.source_column.clone(),
                unnest: join.unnest.clone(),
                alias: join.alias.clone(),
                filter: join.filter.clone(),
                if_match: join.if_match.clone(),
            };
            (input, format!("{pointer}/joins/{position}"))
        });
        std::iter::once((first, format!("{pointer}/from")))
            .chain(joined)
            .collect()
    }

    /// Its inputs that read datasets, and those of its queries, in the order in which they are written.
    pub fn stored_inputs(&self) -> Result<Vec<StoredInput>> {
        let mut found = Vec::new();
        self.find_stored_inputs("", 0, &mut found)?;
        Ok(found)
    }

    fn find_stored_inputs(&self, pointer: &str, depth: usize, found: &mut Vec<StoredInput>) -> Result<()> {
        if depth > limits::QUERY_NESTING {
            let detail = "Queries are nested more than 16 deep. Store an inner one first, with save_as.";
            return Err(Code::TooLarge.because(detail).at(pointer));
        }
        let too_many = || {
            let detail = "A job has at most 32 inputs, with those of its queries. Join some first, with save_as.";
            Code::TooLarge.because(detail).at(format!("{pointer}/joins"))
        };
        for (input, pointer) in self.inputs(pointer) {
            let (references, is_union) = match input.origin(&pointer)? {
                Origin::Dataset(reference) => (vec![reference.to_owned()], false),
                Origin::Union(references) => (references.to_vec(), true),
                Origin::Query(query) => {
                    query.find_stored_inputs(&format!("{pointer}/query"), depth + 1, found)?;
                    continue;
                }
            };
            if found.len() == limits::INPUTS {
                return Err(too_many());
            }
            found.push(StoredInput {
                references,
                is_union,
                if_match: input.if_match,
                pointer,
            });
        }
        Ok(())
    }
}

impl StoredInput {
    pub fn is_pattern(&self, reference: &str) -> bool {
        self.is_union && reference.contains('*')
    }

    pub fn may_read(&self, name: &str) -> bool {
        let fits =
            |reference: &String| reference == name || self.is_pattern(reference) && fits_pattern(reference, name);
        self.references.iter().any(fits)
    }
}

/// Whether `name` is `pattern` with some text in the place of each `*`.
pub fn fits_pattern(pattern: &str, name: &str) -> bool {
    let mut pieces = pattern.split('*');
    let after_first = name.strip_prefix(pieces.next().unwrap_or_default());
    let Some(last) = pieces.next_back() else {
        return after_first == Some("");
    };
    let between = after_first.and_then(|rest| rest.strip_suffix(last));
    between.is_some_and(|rest| {
        pieces
            .try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))
            .is_some()
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_star_stands_for_any_text(pattern in "[ab*]{0,6}", name in "[ab]{0,6}") {
            let expression = regex::Regex::new(&format!("^{}$", pattern.replace('*', ".*"))).unwrap();
            prop_assert_eq!(fits_pattern(&pattern, &name), expression.is_match(&name));
        }
    }
}
