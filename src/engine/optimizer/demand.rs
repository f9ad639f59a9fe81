//! How the rows of a relation are used by what is above it.

use std::collections::HashMap;

use super::context::Context;
use crate::model::plan::{JoinedRelations, Plan, Relation, RowOrder};

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Demand {
    /// The planner is expected to ask for their order. This only decides whether a sort counts in the cost.
    pub keeps_order: bool,
    /// A limit may end them early, which a sort would prevent.
    pub may_stop_early: bool,
    /// Their order cannot show, whatever the planner asks.
    pub hides_order: bool,
}

impl Demand {
    pub fn on_root(plan: &Plan) -> Self {
        Self {
            keeps_order: plan.keep_order,
            may_stop_early: plan.max_rows.is_some(),
            hides_order: false,
        }
    }

    /// That on the child at `position`, where this is that on `relation`.
    pub fn below(self, relation: &Relation, position: usize, cx: &Context) -> Self {
        let of_all_rows = |needs_order: bool| Self {
            keeps_order: self.keeps_order || needs_order,
            ..Self::default()
        };
        match relation {
            Relation::Join(joined) if joined.join.is_multi_rule() => of_all_rows(true),
            Relation::Join(JoinedRelations { join, .. }) if position > 0 => Self {
                keeps_order: join.needs_right_order(self.keeps_order),
                may_stop_early: false,
                hides_order: !join.needs_right_order(!self.hides_order),
            },
            Relation::Join(joined) if joined.join.is_pairing() => Self {
                may_stop_early: self.may_stop_early,
                ..of_all_rows(true)
            },
            Relation::Join(_) | Relation::Filter { .. } | Relation::Union(_) | Relation::Shared { .. } => self,
            Relation::Group { keys, .. } => Self {
                hides_order: (keys.is_empty() || self.hides_order) && !cx.aggregates_show_order,
                ..of_all_rows(false)
            },
            Relation::Distinct { picks_by_order, .. } => of_all_rows(*picks_by_order),
            Relation::Window(_) => of_all_rows(true),
            Relation::Sort { .. } => of_all_rows(false),
            Relation::Limit { .. } | Relation::AtMost { .. } => Self {
                may_stop_early: true,
                ..of_all_rows(false)
            },
            Relation::Derived(derived) => {
                let keeps_order = derived.order.is_kept(self.keeps_order) || cx.counted.contains(&derived.input);
                Self {
                    keeps_order,
                    may_stop_early: self.may_stop_early,
                    hides_order: !keeps_order && (self.hides_order || derived.order == RowOrder::Any),
                }
            }
            _ => Self {
                may_stop_early: self.may_stop_early,
                ..of_all_rows(false)
            },
        }
    }

    fn together_with(self, other: Self) -> Self {
        Self {
            keeps_order: self.keeps_order || other.keeps_order,
            may_stop_early: self.may_stop_early || other.may_stop_early,
            hides_order: self.hides_order && other.hides_order,
        }
    }

    /// By the id of each shared relation: that of all its uses. This is that on `root`.
    pub fn on_shared(self, root: &Relation, cx: &Context) -> HashMap<usize, Self> {
        let mut demands = HashMap::<usize, Self>::new();
        let mut pending = vec![(root, self)];
        while let Some((relation, mut demand)) = pending.pop() {
            if let Relation::Shared { id, .. } = relation {
                demand = demands.get(id).map_or(demand, |earlier| earlier.together_with(demand));
                if demands.insert(*id, demand) == Some(demand) {
                    continue;
                }
            }
            let children = relation.children().into_iter().enumerate();
            pending.extend(children.map(|(position, child)| (child, demand.below(relation, position, cx))));
        }
        demands
    }
}
