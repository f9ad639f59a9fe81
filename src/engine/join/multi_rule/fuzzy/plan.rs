//! Plans a fuzzy rule: which vectors its pass reads, and where it finds them.

use super::pass::FuzzyPass;
use crate::engine::exec::estimate::Estimate;
use crate::engine::exec::layout::{Layout, Slot};
use crate::engine::fuzzy::{LongKeys, text_slot};
use crate::engine::join::caching::IndexCaching;
use crate::engine::join::mapping::Condition;
use crate::engine::join::multi_rule::rule::RulePass;
use crate::engine::keys::{self, shown};
use crate::model::join::{Fuzzy, Join, Key};
use crate::model::side::{Side, Sides};

/// For the job's progress, a search counts as reading its inputs so many times.
const READS_PER_SEARCH: u64 = 200;

pub struct FuzzyPlan {
    rule: Fuzzy,
    pointer: String,
    has_exact_key: bool,
    /// What the search reads: see [`super::rows`].
    searched: Sides<Vec<Slot>>,
    shown: Option<Sides<Slot>>,
}

impl FuzzyPlan {
    /// For the rule at `position` among those of `join`.
    pub fn new(join: &Join, position: usize, exact_key: &Key, fuzzy: &Fuzzy) -> Self {
        let pointer = match position.checked_sub(1) {
            None => format!("{}/fuzzy", join.pointer),
            Some(further) => format!("{}/otherwise/{further}/fuzzy", join.pointer),
        };
        let mut searched = Sides::from_fn(|side| {
            let long_keys = LongKeys::Refused(format!("{pointer}/on"));
            vec![keys::join_key(exact_key, side), text_slot(&fuzzy.key, side, long_keys)]
        });
        let identity = keys::sort_key_of(&[], searched.right.clone());
        searched.right.extend([identity.clone(), identity]);
        Self {
            shown: fuzzy
                .explains
                .then(|| Sides::from_fn(|side| shown::slot(&fuzzy.key, side))),
            rule: fuzzy.clone(),
            pointer,
            has_exact_key: !exact_key.parts.is_empty(),
            searched,
        }
    }

    pub fn reads(&self, side: Side) -> impl Iterator<Item = Slot> {
        self.searched[side]
            .iter()
            .chain(self.shown.as_ref().map(|shown| &shown[side]))
            .cloned()
    }

    pub fn map_columns(
        self,
        by_key: RulePass,
        condition: Option<Condition>,
        compared: &Sides<Layout>,
        inputs: Sides<Estimate>,
        caching: Option<IndexCaching>,
    ) -> FuzzyPass {
        FuzzyPass {
            by_key,
            condition,
            caching,
            searched: Sides::from_fn(|side| compared[side].positions(&self.searched[side])),
            shown: self
                .shown
                .map(|shown| Sides::from_fn(|side| compared[side].position(&shown[side]))),
            rule: self.rule,
            pointer: self.pointer,
            has_exact_key: self.has_exact_key,
            right_rows: inputs.right.rows.min(u32::MAX.into()) as usize,
            progress: READS_PER_SEARCH * (inputs.left.stored_bytes + inputs.right.stored_bytes),
        }
    }
}
