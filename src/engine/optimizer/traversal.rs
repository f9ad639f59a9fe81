//! Applies a rule to each relation of a plan, and then to the children of what it gives.

use std::collections::HashMap;
use std::sync::Arc;

use super::context::Context;
use super::demand::Demand;
use crate::model::Result;
use crate::model::plan::Relation;

/// Nothing where a relation stays as it is.
type Rewritten = Option<Arc<Relation>>;

pub fn top_down(
    root: &Arc<Relation>,
    cx: &Context,
    rule: impl FnMut(&Arc<Relation>, Demand) -> Result<Rewritten>,
) -> Result<Arc<Relation>> {
    let demand = Demand::on_root(cx.plan);
    let mut traversal = Traversal {
        cx,
        rule,
        shared_demands: demand.on_shared(root, cx),
        shared: HashMap::new(),
    };
    Ok(traversal.visit(root, demand)?.unwrap_or_else(|| root.clone()))
}

struct Traversal<'a, R> {
    cx: &'a Context<'a>,
    rule: R,
    shared_demands: HashMap<usize, Demand>,
    /// By id. Each is rewritten once, so that its copies stay the same.
    shared: HashMap<usize, Rewritten>,
}

impl<R: FnMut(&Arc<Relation>, Demand) -> Result<Rewritten>> Traversal<'_, R> {
    fn visit(&mut self, relation: &Arc<Relation>, demand: Demand) -> Result<Rewritten> {
        let Relation::Shared { id, .. } = &**relation else {
            return self.rewrite(relation, demand);
        };
        if let Some(known) = self.shared.get(id) {
            return Ok(known.clone());
        }
        let of_all_uses = self.shared_demands[id];
        let rewritten = self.rewrite(relation, of_all_uses)?;
        self.shared.insert(*id, rewritten.clone());
        Ok(rewritten)
    }

    #[recursive::recursive]
    fn rewrite(&mut self, relation: &Arc<Relation>, demand: Demand) -> Result<Rewritten> {
        let rewritten = (self.rule)(relation, demand)?;
        let parent: &Relation = rewritten.as_ref().unwrap_or(relation);
        let mut copy = parent.clone();
        let mut is_changed = false;
        for (position, child) in copy.children_mut().into_iter().enumerate() {
            let below = demand.below(parent, position, self.cx);
            if let Some(new) = self.visit(child, below)? {
                *child = new;
                is_changed = true;
            }
        }
        Ok(if is_changed { Some(Arc::new(copy)) } else { rewritten })
    }
}
