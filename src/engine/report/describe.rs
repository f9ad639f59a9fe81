//! Turns a summary into the report that clients get.

use std::cmp::Reverse;

use super::summary::{SideSummary, Summary};
use crate::engine::keys::shown::key_values;
use crate::model::Result;
use crate::model::join::Join;
use crate::model::report::{Example, JoinReport, KeyCount, SideReport, Suggestion};
use crate::model::side::{Side, Sides};
use crate::model::spec::Relationship;

pub fn report(join: &Join, summary: &Summary) -> Result<JoinReport> {
    let Sides { left, right } = Sides::try_from_fn(|side| side_report(join, side, &summary.sides[side]))?;
    let largest = |(key, rows): &(Vec<u8>, Sides<u64>)| {
        Ok(KeyCount {
            key: key_values(join.key(), Side::Left, key)?,
            left_rows: rows.left,
            right_rows: rows.right,
        })
    };
    Ok(JoinReport {
        relationship: Relationship::of(
            summary.sides.left.repeats_a_matching_key,
            summary.sides.right.repeats_a_matching_key,
        ),
        output_rows: output_rows(join, summary),
        left,
        right,
        largest_keys: summary.largest.items().map(largest).collect::<Result<_>>()?,
        suggestions: suggestions(join, summary)?,
        rules: None,
        changes: None,
        fuzzy: None,
        nearest: None,
    })
}

fn side_report(join: &Join, side: Side, own: &SideSummary) -> Result<SideReport> {
    Ok(SideReport {
        rows: own.rows,
        matched_rows: own.matched_rows,
        unmatched_rows: own.rows - own.matched_rows,
        null_key_rows: own.null_key_rows,
        distinct_keys: own.distinct_keys,
        duplicate_keys: own.duplicate_keys,
        unmatched_sample: own
            .unmatched
            .items()
            .map(|key| key_values(join.key(), side, key))
            .collect::<Result<_>>()?,
    })
}

fn output_rows(join: &Join, summary: &Summary) -> u64 {
    let mut rows = if join.kind.only_filters() { 0 } else { summary.pairs };
    for side in Side::BOTH {
        let own = &summary.sides[side];
        for (has_match, count) in [(true, own.matched_rows), (false, own.rows - own.matched_rows)] {
            if join.outputs_alone(side, has_match) {
                rows = rows.saturating_add(count);
            }
        }
    }
    rows
}

fn suggestions(join: &Join, summary: &Summary) -> Result<Vec<Suggestion>> {
    let mut suggestions = Vec::new();
    for (normalize, gain, example) in summary.gains().into_iter().flat_map(|gains| gains.worth_suggesting()) {
        let Sides { left, right } = Sides::try_from_fn(|side| key_values(join.key(), side, &example[side]))?;
        let example = Example { left, right };
        suggestions.push(Suggestion {
            normalize,
            rows_gained: gain.rows,
            keys_merged: gain.merged_keys,
            example,
        });
    }
    suggestions.sort_by_key(|suggestion| (Reverse(suggestion.rows_gained), suggestion.normalize.len()));
    Ok(suggestions)
}
