//! Makes columns of the window functions that expressions call.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use sqlparser::ast::{self, BinaryOperator};

use super::derived::InputNumbers;
use crate::expression;
use crate::model::expr::{Expr, SortExpr, Written};
use crate::model::operator::Operator;
use crate::model::plan::{Relation, Window, WindowExpr};
use crate::model::window::{Frame, FrameBound, Ranking, WindowCall, WindowFunction};
use crate::model::{Code, Kind, Result, Type, limits, names};

fn window_call(part: &Expr) -> Option<(&WindowCall, &[Expr])> {
    let call = part.call()?;
    match &call.operator {
        Operator::Window(window) => Some((&**window, &call.operands[..])),
        _ => None,
    }
}

/// The rows with a column for each window function that `exprs` call. They then read those columns instead.
pub fn plan(numbers: &InputNumbers, rows: Arc<Relation>, exprs: &mut [&mut Expr]) -> Result<Arc<Relation>> {
    let mut windows: Vec<Window> = Vec::new();
    let mut columns: HashMap<Expr, Expr> = HashMap::new();
    for expr in exprs.iter() {
        for part in expr.nodes() {
            let Some((call, operands)) = window_call(part).filter(|_| !columns.contains_key(part.body())) else {
                continue;
            };
            let written = expr.written();
            let (partition, order, function) = bind(call, operands, &written).map_err(|error| written.place(error))?;
            let known = (windows.iter()).position(|window| window.partition == partition && window.order == order);
            let position = known.unwrap_or(windows.len());
            if position == limits::WINDOWS {
                return Err(written.place(Code::TooLarge.because(
                    "A query has at most 64 windows that differ in PARTITION BY or ORDER BY. Compute some in another.",
                )));
            }
            if known.is_none() {
                windows.push(Window {
                    rows: rows.clone(),
                    input: numbers.next(),
                    partition,
                    order,
                    functions: Vec::new(),
                    limit: None,
                });
            }
            let window = &mut windows[position];
            window.functions.push(function);
            columns.insert(part.body().clone(), window.column(window.functions.len() - 1));
        }
    }
    let column_for = |part: &Expr| window_call(part).and_then(|_| columns.get(part.body()).cloned());
    for expr in exprs.iter_mut().filter(|expr| expr.calls(Operator::is_window)) {
        **expr = expression::replaced(expr, &column_for)?;
    }
    let above = |rows: Arc<Relation>, window: Window| Arc::new(Relation::Window(Window { rows, ..window }));
    Ok(windows.into_iter().fold(rows, above))
}

/// The rows with their numbers within each partition, from 1. The keys are compared as they are, with no conversion.
pub fn row_number(
    numbers: &InputNumbers,
    rows: Arc<Relation>,
    partition: Vec<Expr>,
    order: Vec<SortExpr>,
) -> (Arc<Relation>, Expr) {
    let function = WindowExpr {
        function: WindowFunction::Ranking(Ranking::RowNumber),
        frame: Frame::RUNNING,
        arguments: Vec::new(),
        range: Vec::new(),
        ty: Type::native(DataType::Int64),
    };
    with_column(numbers, rows, partition, order, function)
}

/// The rows with the count of the values in their partition that are not null. The keys are as in [`row_number`].
pub fn count(
    numbers: &InputNumbers,
    rows: Arc<Relation>,
    partition: Vec<Expr>,
    value: &Expr,
    written: &Written,
) -> Result<(Arc<Relation>, Expr)> {
    let call = WindowCall {
        function: WindowFunction::Aggregate {
            name: "count".into(),
            has_filter: false,
        },
        frame: Frame::RUNNING,
        arguments: 1,
        partition_keys: 0,
        order: Vec::new(),
    };
    let (_, order, function) = bind(&call, std::slice::from_ref(value), written)?;
    Ok(with_column(numbers, rows, partition, order, function))
}

fn with_column(
    numbers: &InputNumbers,
    rows: Arc<Relation>,
    partition: Vec<Expr>,
    order: Vec<SortExpr>,
    function: WindowExpr,
) -> (Arc<Relation>, Expr) {
    let window = Window {
        rows,
        input: numbers.next(),
        partition,
        order,
        functions: vec![function],
        limit: None,
    };
    let column = window.column(0);
    (Arc::new(Relation::Window(window)), column)
}

/// The keys of a call's partition, its order, and its function.
fn bind(call: &WindowCall, operands: &[Expr], written: &Written) -> Result<(Vec<Expr>, Vec<SortExpr>, WindowExpr)> {
    let operands = operands.iter().map(|operand| expression::computed(operand, written));
    let operands = operands.collect::<Result<Vec<_>>>()?;
    let [arguments, partition, keys, offsets] = call.split(&operands);
    let partition = partition.iter().map(Expr::identity).collect::<Result<_>>()?;
    let mut order = Vec::new();
    for (key, options) in keys.iter().zip(&call.order) {
        order.push(SortExpr {
            expr: key.order()?,
            is_descending: options.descending,
            nulls_first: options.nulls_first,
        });
    }
    let mut arguments = arguments.to_vec();
    let ty = match &call.function {
        WindowFunction::Ranking(ranking) if ranking.is_fraction() => Type::native(DataType::Float64),
        WindowFunction::Ranking(ranking) => Type {
            is_int4: matches!(ranking, Ranking::Ntile(_)),
            ..Type::native(DataType::Int64)
        },
        WindowFunction::Value { .. } if arguments.len() == 1 => arguments[0].ty.clone(),
        WindowFunction::Value { .. } => expression::unified(&mut arguments, written)?,
        WindowFunction::Aggregate { name, has_filter } => {
            let aggregate = expression::call(Operator::plain_aggregate(name, *has_filter), &arguments, written)?;
            arguments = vec![aggregate];
            arguments[0].ty.clone()
        }
    };
    let function = WindowExpr {
        function: call.function.clone(),
        frame: call.frame,
        arguments,
        range: match offsets {
            [] => Vec::new(),
            _ => range(&order[0], call.frame, offsets, written)?,
        },
        ty,
    };
    Ok((partition, order, function))
}

/// As [`WindowExpr::range`].
fn range(key: &SortExpr, frame: Frame, offsets: &[Expr], written: &Written) -> Result<Vec<Expr>> {
    let kind = key.expr.ty.kind();
    let fits = |offset: &Expr| match kind {
        _ if key.expr.ty.empty => true,
        Kind::Date | Kind::Timestamp | Kind::Timestamptz | Kind::Interval => offset.ty.kind() == Kind::Interval,
        _ => kind.is_number() && offset.ty.kind().is_number(),
    };
    if !offsets.iter().all(fits) {
        return Err(Code::InvalidExpression.because(format!(
            "RANGE cannot add this offset to a key of type {}. It adds a number to a number, and an interval to a date, \
             a timestamp or an interval. Cast the key, or write ROWS or GROUPS.",
            names::word(kind)
        )));
    }
    let cast = |to: ast::DataType| expression::call(Operator::Cast { to, is_lenient: false }, [&key.expr], written);
    let value = match kind {
        // A bound may lie beyond what a `bigint` holds.
        Kind::Integer => cast(ast::DataType::Numeric(ast::ExactNumberInfo::None))?,
        Kind::Float => cast(ast::DataType::DoublePrecision)?,
        _ => key.expr.clone(),
    };
    let operators = frame.bounds().into_iter().filter_map(|bound| match bound {
        FrameBound::Range { is_following } if is_following == key.is_descending => Some(BinaryOperator::Minus),
        FrameBound::Range { .. } => Some(BinaryOperator::Plus),
        _ => None,
    });
    let mut exprs = vec![value.clone()];
    for (operator, offset) in operators.zip(offsets) {
        exprs.push(expression::call(Operator::Binary(operator), [&value, offset], written)?);
    }
    expression::unified(&mut exprs, written)?;
    Ok(exprs)
}
