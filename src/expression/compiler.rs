//! Types each node of an expression, and gives it the kernel that evaluates it.

use indexmap::IndexSet;

use super::aggregate::{AggregateCall, PartialAggregate};
use super::cast::unify;
use super::functions::{self, list, pattern, time, zone};
use super::tree::{Comparison, Connective, ExpressionNode, Operation};
use super::types::{SqlType, invalid};
use super::{arithmetic, columns, compare, declared, literal, operators, readings, window};
use crate::model::doubt::Use;
use crate::model::expr::{Expr, ExprKind};
use crate::model::operator::Operator;
use crate::model::window::WindowFunction;
use crate::model::{Error, Result};

/// What a compiled expression reads at one position.
#[derive(Clone)]
pub enum Input {
    Column(Expr),
    /// A group's state.
    PartialAggregate(PartialAggregate),
}

/// Compiles the nodes of one expression, from its leaves up.
#[derive(Default)]
pub struct Compiler {
    /// By the positions that [`Operation::Column`] holds.
    pub inputs: Vec<Input>,
    columns: IndexSet<Expr, foldhash::fast::RandomState>,
    /// The position of each of those.
    positions: Vec<usize>,
}

fn operands<const N: usize>(nodes: Vec<ExpressionNode>) -> Result<[ExpressionNode; N]> {
    nodes
        .try_into()
        .map_err(|_| Error::internal("an operator has other operands than it takes"))
}

impl Compiler {
    #[recursive::recursive]
    pub fn compile(&mut self, expr: &Expr) -> Result<ExpressionNode> {
        match &expr.kind {
            ExprKind::Literal(value) => literal::node(value),
            ExprKind::Call(call) => {
                let nodes = call.operands.iter().map(|operand| self.compile(operand));
                let nodes = nodes.collect::<Result<_>>()?;
                self.call(&call.operator, nodes)
            }
            _ => self.column(expr),
        }
    }

    /// The node for anything that is computed before the expression is.
    pub fn column(&mut self, column: &Expr) -> Result<ExpressionNode> {
        column.ty.admit(Use::Mention)?;
        let (index, is_new) = self.columns.insert_full(column.clone());
        if is_new {
            self.positions.push(self.inputs.len());
            self.inputs.push(Input::Column(column.clone()));
        }
        Ok(columns::node(self.positions[index], &column.ty).with_cells(&column.ty))
    }

    pub fn call(&mut self, operator: &Operator, mut nodes: Vec<ExpressionNode>) -> Result<ExpressionNode> {
        let only = |nodes| operands(nodes).map(|[only]| only);
        match operator {
            Operator::Not => operators::not(only(nodes)?),
            Operator::Negate => arithmetic::negate(only(nodes)?),
            Operator::Binary(binary) => {
                let [left, right] = operands(nodes)?;
                operators::binary(left, binary, right).map(ExpressionNode::cheap_if_constant)
            }
            Operator::Cast { to, is_lenient } => declared::cast(only(nodes)?, to, *is_lenient),
            Operator::IsNull => operators::is_null(only(nodes)?),
            Operator::IsUnknown => operators::is_null(only(nodes)?.condition()?),
            Operator::Is(truth) => operators::is(only(nodes)?, *truth),
            Operator::IsDistinct => operands(nodes).and_then(|[left, right]| compare::is_distinct(left, right)),
            Operator::Between => {
                operands(nodes).and_then(|[subject, low, high]| operators::between(subject, low, high))
            }
            Operator::In => operators::is_in(nodes.remove(0), nodes),
            Operator::Like { escape, ignores_case } => {
                let [subject, pattern] = operands(nodes)?;
                pattern::like(subject, pattern, *escape, *ignores_case)
            }
            Operator::Quantified { comparison, is_any } => {
                let [subject, list] = operands(nodes)?;
                let comparison = operators::comparison(comparison).ok_or_else(|| operators::unsupported(comparison))?;
                let connective = if *is_any { Connective::Or } else { Connective::And };
                operators::compare_with_items(subject, comparison, connective, list)
            }
            Operator::Case { has_subject } => case(has_subject.then(|| nodes.remove(0)), &nodes),
            Operator::Extract(field) => time::extract(field, only(nodes)?.valued(Use::Cast)?),
            Operator::AtTimeZone => operands(nodes).and_then(|[moment, name]| zone::at_time_zone(moment, name)),
            Operator::Substring if matches!(nodes[1].ty, SqlType::Literal | SqlType::Text) => Err(invalid(
                "substring takes a position. For a pattern, write regexp_match(x, '(…)')[1].",
            )),
            Operator::Substring => functions::find("substr")?.call(nodes),
            Operator::List => list::of_items(nodes),
            Operator::Subscript => operands(nodes).and_then(|[container, index]| list::subscript(container, index)),
            Operator::Slice => operands(nodes).and_then(|[list, first, last]| list::slice(list, first, last)),
            Operator::AtMostOne => Ok(operators::at_most_one(only(nodes)?)),
            Operator::Function(name)
                if name == "array_has" && nodes.len() == 2 && nodes.iter().any(|node| node.cells.is_some()) =>
            {
                operands(nodes).and_then(|[list, sought]| operators::has_item(list, sought))
            }
            Operator::Function(name) => functions::find(name)?.call(nodes),
            Operator::Window(call) => {
                nodes.truncate(call.arguments);
                match &call.function {
                    WindowFunction::Ranking(ranking) => Ok(window::ranking(*ranking)),
                    WindowFunction::Value { ignores_nulls, .. } => window::value(nodes, *ignores_nulls),
                    WindowFunction::Aggregate { name, has_filter } => {
                        self.call(&Operator::plain_aggregate(name, *has_filter), nodes)
                    }
                }
            }
            Operator::Aggregate {
                name,
                is_distinct,
                order,
                has_filter,
            } => {
                let filter = nodes.pop_if(|_| *has_filter).map(ExpressionNode::condition);
                let keys = nodes.split_off(nodes.len() - order.len());
                let call = AggregateCall {
                    name,
                    filter: filter.transpose()?,
                    arguments: nodes,
                    order: keys.into_iter().zip(order.iter().copied()).collect(),
                    is_distinct: *is_distinct,
                };
                call.bind(&mut |fold| {
                    self.inputs.push(Input::PartialAggregate(fold));
                    Ok(self.inputs.len() - 1)
                })
            }
        }
    }
}

/// `branches` are each condition with its result, and last any result for where none holds.
fn case(subject: Option<ExpressionNode>, branches: &[ExpressionNode]) -> Result<ExpressionNode> {
    let mut conditions = Vec::new();
    let mut results = Vec::new();
    for branch in branches.chunks(2) {
        if let [condition, _] = branch {
            conditions.push(match &subject {
                Some(subject) => compare::compare(subject.clone(), Comparison::Equal, condition.clone())?,
                None => condition.clone().condition()?,
            });
        }
        results.extend(branch.last().cloned());
    }
    let (results, ty) = unify(results, "CASE", SqlType::either)?;
    let cells = readings::chosen_cells(&results);
    let mut conditions = conditions.into_iter();
    let operands = results
        .into_iter()
        .flat_map(|result| conditions.next().into_iter().chain([result]));
    Ok(ExpressionNode::new(Operation::Case, operands.collect(), ty).with_cells(&cells))
}
