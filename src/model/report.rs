//! The match report, and likely keys.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::side::Side;
use super::spec::{Normalize, Relationship};

/// Names the rows that one `unmatched_rows` of a report counts.
#[derive(Clone, Copy, Debug)]
pub struct Unmatched {
    /// The position in the report's `joins`.
    pub join: usize,
    pub side: Side,
}

/// The values of a key, as a JSON array with all its digits.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(value_type = Vec<serde_json::Value>)]
pub struct KeyValues(pub Box<RawValue>);

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub joins: Vec<JoinReport>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct JoinReport {
    /// Judged on the keys that match.
    pub relationship: Relationship,
    pub output_rows: u64,
    pub left: SideReport,
    pub right: SideReport,
    /// Up to 10 keys on both sides, those that give the most rows first.
    pub largest_keys: Vec<KeyCount>,
    pub suggestions: Vec<Suggestion>,
    /// With `otherwise` or `rule`: one for each rule, the join's own first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rules: Option<Vec<RuleReport>>,
    /// With `changes`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<ChangesReport>,
    /// With `fuzzy`, of all such rules together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fuzzy: Option<FuzzyReport>,
    /// For an exact join on text: those keys of the left `unmatched_sample` that have a close right key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nearest: Option<Vec<ScoredPair>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FuzzyReport {
    /// The left rows by their best score, in 20 steps of 0.05. The last includes 1.
    pub histogram: Vec<u64>,
    /// Left rows whose best key reached the threshold, and lacked the lead.
    pub ambiguous_rows: u64,
    /// The matches with the lowest scores.
    pub weakest: Vec<ScoredPair>,
    /// Ambiguous rows with their best key, the highest scores first.
    pub ambiguous: Vec<ScoredPair>,
    /// The rows that came closest to the threshold from below.
    pub near_misses: Vec<ScoredPair>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ScoredPair {
    pub left: KeyValues,
    pub right: KeyValues,
    pub score: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RuleReport {
    /// The left rows that it matched.
    pub matched_rows: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ChangesReport {
    /// Matched rows in which any column differs.
    pub rows: u64,
    /// For each column that is compared, the rows in which it differs.
    #[schema(value_type = std::collections::BTreeMap<String, u64>)]
    pub columns: serde_json::Map<String, serde_json::Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct SideReport {
    pub rows: u64,
    pub matched_rows: u64,
    pub unmatched_rows: u64,
    pub null_key_rows: u64,
    pub distinct_keys: u64,
    /// Keys that more than one row has.
    pub duplicate_keys: u64,
    /// The first 10 keys of unmatched rows.
    pub unmatched_sample: Vec<KeyValues>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct KeyCount {
    pub key: KeyValues,
    pub left_rows: u64,
    pub right_rows: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Suggestion {
    pub normalize: Vec<Normalize>,
    /// Unmatched left rows that would match.
    pub rows_gained: u64,
    /// Distinct right keys that would be folded into others.
    pub keys_merged: u64,
    pub example: Example,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Example {
    pub left: KeyValues,
    pub right: KeyValues,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct LikelyKeys {
    pub items: Vec<LikelyKey>,
    /// Only some rows or columns were read, so the figures are estimates.
    pub sampled: bool,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct LikelyKey {
    pub left: String,
    pub right: String,
    /// The share of left rows that find a match.
    pub match_rate: f64,
    /// Distinct values on both sides.
    pub matched_values: u64,
    pub relationship: Relationship,
}
