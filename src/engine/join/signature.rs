//! What decides whether two joins build the same index of their right side.

use std::sync::Arc;

use arrow::datatypes::DataType;
use indexmap::IndexSet;

use crate::engine::exec::index_cache::{KeySignature, RuleSignature, Signature, SlotSignature};
use crate::engine::exec::layout::{Layout, Slot};
use crate::model::expr::{Call, Expr, ExprKind};
use crate::model::join::{Fuzzy, Join, Key, Matching, Predicate};
use crate::model::plan::Input;

/// The numbers that the two sides have in a signature, wherever they stand in their jobs.
const RIGHT: usize = 0;
const LEFT: usize = 1;

struct Signer {
    right: usize,
    /// What is read of the left side. A signature has only their types, and which are the same.
    left: IndexSet<Expr>,
}

impl Signer {
    /// The same expression, without what differs from call to call and changes nothing in an index.
    #[recursive::recursive]
    fn expr(&mut self, expr: &Expr) -> Expr {
        let mut ty = expr.ty.clone();
        for doubt in &mut ty.doubts {
            doubt.forget_examples();
        }
        let kind = match &expr.kind {
            ExprKind::Column { input, column } if *input == self.right => ExprKind::Column {
                input: RIGHT,
                column: *column,
            },
            ExprKind::RowNumber { input } if *input == self.right => ExprKind::RowNumber { input: RIGHT },
            ExprKind::Literal(_) => expr.kind.clone(),
            ExprKind::Plain(cells, notation) => ExprKind::Plain(Arc::new(self.expr(cells)), *notation),
            ExprKind::Expression(expression) => {
                return Expr::computed(self.expr(&expression.body), ty, &expression.written);
            }
            ExprKind::Call(call) => ExprKind::Call(Arc::new(Call {
                operator: call.operator.clone(),
                operands: call.operands.iter().map(|operand| self.expr(operand)).collect(),
            })),
            _ if expr.reads(&|input| input == self.right) => expr.kind.clone(),
            _ => ExprKind::Column {
                input: LEFT,
                column: self.left.insert_full(expr.clone()).0,
            },
        };
        Expr { kind, ty }
    }

    /// For what is only read. A column's values are the same however many digits the longest has, which appends change.
    fn read(&mut self, expr: &Expr) -> Expr {
        let mut signed = self.expr(expr);
        if matches!(signed.kind, ExprKind::Column { .. }) {
            signed.ty.digits = None;
            signed.ty.convention = None;
        }
        signed
    }

    fn slot(&mut self, slot: &Slot) -> SlotSignature {
        match slot {
            Slot::Cells { columns, .. } => SlotSignature::Cells(columns.clone()),
            Slot::Value(expr) => SlotSignature::Value(self.read(expr)),
            Slot::Text(expr) => SlotSignature::Text(self.read(expr)),
            Slot::Hidden(hidden) => SlotSignature::Hidden {
                name: hidden.name(),
                data: slot.data_type().unwrap_or(DataType::Null),
                arguments: hidden.arguments().iter().map(|argument| self.slot(argument)).collect(),
            },
            Slot::State(_) | Slot::Ordinal(_) => SlotSignature::Other,
        }
    }

    fn key(&mut self, key: &Key) -> KeySignature {
        let parts = key.parts.iter();
        parts
            .map(|part| {
                (
                    part.equality,
                    part.common_unit(),
                    part.has_text(),
                    self.read(&part.exprs.right),
                )
            })
            .collect()
    }

    fn rule(&mut self, predicate: &Predicate, fuzzy: Option<&Fuzzy>, searches_condition: bool) -> RuleSignature {
        let searched = predicate.condition.as_ref().filter(|_| searches_condition);
        RuleSignature {
            key: self.key(&predicate.key),
            nulls_match: predicate.key.nulls_match,
            normalize: predicate.key.normalize.clone(),
            has_condition: predicate.condition.is_some(),
            searched_condition: searched.map(|condition| self.expr(condition)),
            fuzzy: fuzzy.map(|fuzzy| {
                let scores = [fuzzy.threshold, fuzzy.margin].map(f64::to_bits);
                (self.key(&fuzzy.key), scores, fuzzy.top, fuzzy.explains)
            }),
        }
    }
}

/// The right side has the rows of `inputs[right]` that pass `filters`, with this layout. `searches_condition` is set
/// where an index is made for the join's condition.
pub fn of(
    join: &Join,
    inputs: &[Input],
    right: usize,
    filters: &[&Expr],
    layout: &Layout,
    searches_condition: bool,
) -> Signature {
    let input = &inputs[right];
    let mut signer = Signer {
        right,
        left: IndexSet::new(),
    };
    let members = input.members.iter();
    let is_multi_rule = join.is_multi_rule();
    Signature {
        datasets: members
            .map(|member| (member.id, input.has_source_column.then(|| member.name.clone())))
            .collect(),
        width: input.table.columns.len(),
        filters: filters.iter().map(|filter| signer.expr(filter)).collect(),
        slots: layout.slots().map(|slot| signer.slot(slot)).collect(),
        strategy: join.strategy,
        multiple: join.multiple(),
        asof: match &join.matching {
            Matching::Asof { asof, .. } => Some((asof.direction, asof.axis, asof.tolerance)),
            _ => None,
        },
        kind: is_multi_rule.then_some(join.kind),
        rules: join
            .rules()
            .into_iter()
            .map(|(predicate, fuzzy)| signer.rule(predicate, fuzzy, searches_condition || is_multi_rule))
            .collect(),
        order: join
            .order()
            .iter()
            .map(|part| (signer.expr(&part.expr), part.is_descending, part.nulls_first))
            .collect(),
    }
}
