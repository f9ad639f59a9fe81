//! What is estimated of the values in a column. It steers the order of joins, and never a result.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnStatistics {
    /// The count of distinct values.
    pub distinct: u64,
    /// The sample had no value in two places, so there may be far more.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_lower_bound: bool,
    /// The least and the greatest finite value of a sample: numbers as they are, and moments in nanoseconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<[f64; 2]>,
}

impl ColumnStatistics {
    /// Those of its rows together with `more_rows` others.
    pub fn merged(self, more: Self, more_rows: u64) -> Self {
        let ranges = self.range.zip(more.range);
        // Values that repeat among their own rows are taken to repeat among the others too.
        let new_share = match ranges {
            Some((own, others)) if own[1] < others[0] || others[1] < own[0] => 1.0,
            _ if more.is_lower_bound => 1.0,
            _ => more.distinct as f64 / more_rows.max(1) as f64,
        };
        let new = self.distinct.min(more.distinct) as f64 * new_share;
        Self {
            distinct: self.distinct.max(more.distinct).saturating_add(new as u64),
            is_lower_bound: self.is_lower_bound && more.is_lower_bound,
            range: ranges.map(|(own, others)| [own[0].min(others[0]), own[1].max(others[1])]),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn appended_keys_add_up_and_appended_categories_do_not() {
        let of = |distinct, range| ColumnStatistics {
            distinct,
            is_lower_bound: false,
            range,
        };
        assert_eq!(of(1000, None).merged(of(1000, None), 1000), of(2000, None));
        assert_eq!(of(5, None).merged(of(4, None), 1000), of(5, None));
        assert_eq!(
            of(250, Some([1.0, 250.0])).merged(of(250, Some([251.0, 500.0])), 1000),
            of(500, Some([1.0, 500.0]))
        );
    }
}
