//! Replaces parts of expressions, alone or throughout a relation.

use std::sync::Arc;

use super::expr::{Call, Expr, ExprKind, SortExpr};
use super::join::{Join, Matching, Predicate};
use super::plan::Relation;

/// Gives what takes the place of a part, or nothing for one that stays.
pub type Replacement<'a> = &'a dyn Fn(&Expr) -> Option<Expr>;

impl Expr {
    /// The outermost parts are replaced. No type changes, so each replacement must have that of its part.
    #[recursive::recursive]
    pub fn replaced(&self, replacement: Replacement) -> Self {
        if let Some(replaced) = replacement(self) {
            return replaced;
        }
        let kind = match &self.kind {
            ExprKind::Expression(expression) => {
                return Self::computed(
                    expression.body.replaced(replacement),
                    self.ty.clone(),
                    &expression.written,
                );
            }
            ExprKind::Call(call) => ExprKind::Call(Arc::new(Call {
                operator: call.operator.clone(),
                operands: call
                    .operands
                    .iter()
                    .map(|operand| operand.replaced(replacement))
                    .collect(),
            })),
            ExprKind::Either(exprs) => {
                ExprKind::Either(Arc::new(exprs.each_ref().map(|expr| expr.replaced(replacement))))
            }
            ExprKind::Plain(expr, notation) => ExprKind::Plain(Arc::new(expr.replaced(replacement)), *notation),
            _ => return self.clone(),
        };
        Self {
            kind,
            ty: self.ty.clone(),
        }
    }
}

impl Predicate {
    fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        let parts = self.key.parts.iter_mut();
        let keys = parts.flat_map(|part| [&mut part.exprs.left, &mut part.exprs.right]);
        keys.chain(&mut self.condition).collect()
    }
}

impl Join {
    /// Those of a join that SQL can write. The others stand only in queries of their own, whose names are all their own.
    fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match &mut self.matching {
            Matching::Cross | Matching::Rules { .. } => Vec::new(),
            Matching::Single { predicate, .. } => predicate.exprs_mut(),
            Matching::Asof { predicate, asof, .. } => {
                let mut exprs = predicate.exprs_mut();
                exprs.extend([&mut asof.exprs.left, &mut asof.exprs.right]);
                exprs
            }
        }
    }
}

impl Relation {
    /// Replaces parts of the expressions that it evaluates itself.
    pub fn replace_own(&mut self, replacement: Replacement) {
        fn of_order(order: &mut [SortExpr]) -> impl Iterator<Item = &mut Expr> {
            order.iter_mut().map(|part| &mut part.expr)
        }
        let exprs: Vec<&mut Expr> = match self {
            Self::Scan(_)
            | Self::SingleRow
            | Self::Union(_)
            | Self::Shared { .. }
            | Self::Offset { .. }
            | Self::Limit { .. }
            | Self::AtMost { .. }
            | Self::RestoreOrder { .. }
            | Self::Numbered { .. } => Vec::new(),
            Self::Derived(derived) => derived.columns.iter_mut().chain(&mut derived.row_number).collect(),
            Self::Unnest(unnest) => vec![&mut unnest.whole],
            Self::Window(window) => {
                let keys = window.partition.iter_mut().chain(of_order(&mut window.order));
                let read = (window.functions.iter_mut()).flat_map(|own| own.arguments.iter_mut().chain(&mut own.range));
                keys.chain(read).collect()
            }
            Self::Filter { predicate, .. } => vec![predicate],
            Self::Join(joined) => Arc::make_mut(&mut joined.join).exprs_mut(),
            Self::Group { keys, .. } | Self::Distinct { keys, .. } => keys.iter_mut().collect(),
            Self::Sort { order, .. } => of_order(order).collect(),
        };
        for expr in exprs {
            *expr = expr.replaced(replacement);
        }
    }

    /// With parts replaced in its own expressions, and in those of all relations below it.
    pub fn replaced(&self, replacement: Replacement) -> Arc<Self> {
        let mut relation = self.clone();
        relation.replace_own(replacement);
        for child in relation.children_mut() {
            *child = child.replaced(replacement);
        }
        Arc::new(relation)
    }
}
