//! Binds the calls with `OVER`: their functions, their windows and their frames.

use std::ops::ControlFlow;

use arrow::array::Array;
use arrow::compute::SortOptions;
use sqlparser::ast::{
    self, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, NullTreatment, WindowFrame,
    WindowFrameBound, WindowFrameUnits, WindowSpec, WindowType,
};

use super::{Binder, Typed};
use crate::expression::aggregate::{self, ParsedCall};
use crate::expression::kernel::{Argument, MemoryGrant};
use crate::expression::rows::Rows;
use crate::expression::tree::ExpressionNode;
use crate::expression::types::{SqlType, invalid};
use crate::expression::values::interval::Interval;
use crate::model::error::quoted;
use crate::model::operator::{ORDERED_SETS, Operator};
use crate::model::window::{Frame, FrameBound, Ranking, WindowCall, WindowFunction};
use crate::model::{Error, Result, limits};
use crate::runtime::stop::Stop;

/// The functions that need a window, each with its arguments as an error shows them.
const FUNCTIONS: [(&str, &str); 11] = [
    ("row_number", ""),
    ("rank", ""),
    ("dense_rank", ""),
    ("percent_rank", ""),
    ("cume_dist", ""),
    ("ntile", "n"),
    ("lag", "x[, n[, default]]"),
    ("lead", "x[, n[, default]]"),
    ("first_value", "x"),
    ("last_value", "x"),
    ("nth_value", "x, n"),
];

/// The error for a call of such a function that is not written as it must be. Nothing for any other name.
pub(super) fn usage(name: &str) -> Option<Error> {
    let (_, arguments) = FUNCTIONS.iter().find(|(own, _)| *own == name)?;
    Some(invalid(format_args!(
        "{name} is a window function. Write {name}({arguments}) OVER (PARTITION BY … ORDER BY …), with no DISTINCT or \
         FILTER."
    )))
}

/// Nothing where it is null, fails, or depends on a row.
fn constant<A: for<'a> Argument<'a>>(node: &ExpressionNode) -> Option<A> {
    if !node.columns().is_empty() {
        return None;
    }
    let stop = Stop::default();
    let grant = MemoryGrant::new(limits::RECORD_BYTES, &stop);
    let values = node.evaluate(&Rows::all(&[], 1, &grant)).ok()?;
    if values.logical_null_count() > 0 {
        return None;
    }
    Some(A::reader(values.as_ref())(0))
}

fn check_range_offset(offset: &ExpressionNode) -> Result<()> {
    let is_distance = match offset.ty {
        SqlType::Interval { .. } => constant::<Interval>(offset).is_some_and(|length| length.total_nanos() >= 0),
        _ if offset.ty.is_number() => {
            let number = constant::<f64>(&offset.clone().cast(&SqlType::DOUBLE)?);
            number.is_some_and(|number| number.is_finite() && number >= 0.0)
        }
        _ => false,
    };
    if is_distance {
        return Ok(());
    }
    Err(invalid(
        "An offset of RANGE is a constant that is not negative. Write a number, INTERVAL '7 days', or $name::interval.",
    ))
}

/// The kinds of bounds, in the order in which a frame may have them.
fn place_of(bound: &WindowFrameBound) -> u8 {
    match bound {
        WindowFrameBound::Preceding(None) => 0,
        WindowFrameBound::Preceding(Some(_)) => 1,
        WindowFrameBound::CurrentRow => 2,
        WindowFrameBound::Following(Some(_)) => 3,
        WindowFrameBound::Following(None) => 4,
    }
}

/// Nothing where the call has a clause that only aggregates take, or a named argument.
fn plain_arguments(call: &Function) -> Option<Vec<&ast::Expr>> {
    let FunctionArguments::List(list) = &call.args else {
        return None;
    };
    let has_clause = call.filter.is_some()
        || call.parameters != FunctionArguments::None
        || !call.within_group.is_empty()
        || !list.clauses.is_empty()
        || list.duplicate_treatment.is_some();
    let plain = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    if has_clause { None } else { plain.collect() }
}

/// The arguments, and last any filter.
fn aggregate_arguments<'e>(name: &str, call: &'e Function) -> Result<Vec<&'e ast::Expr>> {
    let refusal = |what: &str| {
        invalid(format_args!(
            "{what} takes no OVER. Compute it for groups in a query, and join that."
        ))
    };
    if ORDERED_SETS.contains(&name) || name == "collect_set" {
        return Err(refusal(name));
    }
    let parsed = ParsedCall::of(name, call)?;
    if parsed.is_distinct {
        return Err(refusal("An aggregate with DISTINCT"));
    }
    if !parsed.order.is_empty() {
        return Err(invalid(format_args!(
            "With OVER, {name} follows the order of its window. Move its ORDER BY there."
        )));
    }
    Ok(parsed.arguments.into_iter().chain(call.filter.as_deref()).collect())
}

fn nested() -> Error {
    invalid("A window function stands inside an aggregate or another window. Compute the inner one in a query.")
}

/// A function with its arguments, and its frame where that is not the window's.
type BoundFunction<'e> = (WindowFunction, Vec<&'e ast::Expr>, Option<Frame>);

impl Binder<'_> {
    pub(super) fn window(&mut self, name: &str, call: &Function, over: &WindowType) -> Result<Typed> {
        let (function, arguments, own_frame) = self.window_function(name, call)?;
        let spec = self.window_spec(over)?;
        let (frame, offsets) = self.frame(&spec)?;
        let options = spec.order_by.iter().map(|key| {
            let is_descending = key.options.asc == Some(false);
            SortOptions::new(is_descending, key.options.nulls_first.unwrap_or(is_descending))
        });
        let window = WindowCall {
            function,
            frame: own_frame.unwrap_or(frame),
            arguments: arguments.len(),
            partition_keys: spec.partition_by.len(),
            order: options.collect(),
        };
        let mut operands = self.all(arguments)?;
        operands.extend(self.all(&spec.partition_by)?);
        operands.extend(self.all(spec.order_by.iter().map(|key| &key.expr))?);
        if own_frame.is_none() {
            operands.extend(offsets);
        }
        if self.is_in_aggregate || operands.iter().any(|operand| operand.expr.calls(Operator::is_window)) {
            return Err(nested());
        }
        self.exprs += 1;
        self.call(Operator::Window(Box::new(window)), operands)
    }

    fn window_function<'e>(&mut self, name: &str, call: &'e Function) -> Result<BoundFunction<'e>> {
        if aggregate::NAMES.contains(&name) || ORDERED_SETS.contains(&name) {
            let function = WindowFunction::Aggregate {
                name: name.into(),
                has_filter: call.filter.is_some(),
            };
            return Ok((function, aggregate_arguments(name, call)?, None));
        }
        let misused = || {
            usage(name).unwrap_or_else(|| {
                invalid(format_args!(
                    "{} takes no OVER. Use an aggregate, or a window function of docs/expressions.md.",
                    quoted(name)
                ))
            })
        };
        let ignores_nulls = call.null_treatment == Some(NullTreatment::IgnoreNulls);
        let value = |nth: isize| WindowFunction::Value { nth, ignores_nulls };
        let arguments = plain_arguments(call).ok_or_else(misused)?;
        let ranking = match (name, &arguments[..]) {
            ("first_value", &[x]) => return Ok((value(1), vec![x], None)),
            ("last_value", &[x]) => return Ok((value(-1), vec![x], None)),
            ("nth_value", &[x, n]) => return Ok((value(self.count(n, 1, "The n of nth_value")?), vec![x], None)),
            ("lag" | "lead", &[x, ref rest @ ..]) if rest.len() <= 2 => {
                let distance = match rest.first() {
                    Some(n) => self.count(n, -isize::MAX, "The n of lag and lead")?,
                    None => 1,
                };
                let offset = if name == "lag" { -distance } else { distance };
                let (function, start, end) = match offset {
                    ..0 => (value(offset), FrameBound::Unbounded, FrameBound::Rows(-1)),
                    0 => (value(1), FrameBound::Rows(0), FrameBound::Rows(0)),
                    _ => (value(offset), FrameBound::Rows(1), FrameBound::Unbounded),
                };
                let arguments = [x].into_iter().chain(rest.get(1).copied()).collect();
                return Ok((function, arguments, Some(Frame { start, end })));
            }
            _ if call.null_treatment.is_some() => return Err(misused()),
            ("row_number", []) => Ranking::RowNumber,
            ("rank", []) => Ranking::Rank,
            ("dense_rank", []) => Ranking::DenseRank,
            ("percent_rank", []) => Ranking::PercentRank,
            ("cume_dist", []) => Ranking::CumeDist,
            ("ntile", &[n]) => Ranking::Ntile(self.count(n, 1, "The n of ntile")?.unsigned_abs()),
            _ => return Err(misused()),
        };
        Ok((WindowFunction::Ranking(ranking), Vec::new(), Some(Frame::RUNNING)))
    }

    /// A whole number that is known before any row is read.
    fn count(&mut self, parsed: &ast::Expr, least: isize, what: &str) -> Result<isize> {
        let node = self.expr(parsed)?.node.whole_number();
        let count = node.ok().and_then(|node| constant::<i64>(&node));
        match count.and_then(|count| isize::try_from(count).ok()) {
            Some(count) if count >= least => Ok(count),
            Some(count) => Err(invalid(format_args!("{what} is {count}. Give {least} or more."))),
            None => Err(invalid(format_args!(
                "{what} is the same in all rows. Write a whole number, or a parameter."
            ))),
        }
    }

    fn named_window(&self, name: &Ident) -> Result<WindowSpec> {
        let spec = self.names.named_window(name).ok_or_else(|| {
            invalid(format_args!(
                "No window is called {}. Write it out, as in OVER (PARTITION BY … ORDER BY …).",
                quoted(&name.value)
            ))
        })?;
        // Binding a window whose keys call it would never end.
        let found = ast::visit_expressions(&spec, |part: &ast::Expr| match part {
            ast::Expr::Function(call) if call.over.is_some() => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        });
        if found.is_break() { Err(nested()) } else { Ok(spec) }
    }

    /// With all that it takes from named windows.
    fn window_spec(&self, over: &WindowType) -> Result<WindowSpec> {
        let mut spec = match over {
            WindowType::WindowSpec(spec) => spec.clone(),
            WindowType::NamedWindow(name) => self.named_window(name)?,
        };
        for _ in 0..limits::NESTING {
            let Some(name) = &spec.window_name else {
                return Ok(spec);
            };
            let mut base = self.named_window(name)?;
            let (adds_order, adds_frame) = (!spec.order_by.is_empty(), spec.window_frame.is_some());
            if !spec.partition_by.is_empty()
                || adds_order && !base.order_by.is_empty()
                || (adds_order || adds_frame) && base.window_frame.is_some()
            {
                return Err(invalid(format_args!(
                    "Only an ORDER BY and a frame that it lacks can be added to the window {}, and nothing after a \
                     frame. Write this window out.",
                    quoted(&name.value)
                )));
            }
            base.order_by.extend(spec.order_by);
            base.window_frame = base.window_frame.or(spec.window_frame);
            spec = base;
        }
        Err(invalid(
            "A window is defined by itself, or through 64 others. Write it out.",
        ))
    }

    /// The frame, and the offsets of its bounds that go by values.
    fn frame(&mut self, spec: &WindowSpec) -> Result<(Frame, Vec<Typed>)> {
        let Some(WindowFrame {
            units,
            start_bound: start,
            end_bound: end,
        }) = &spec.window_frame
        else {
            return Ok((Frame::RUNNING, Vec::new()));
        };
        let end = end.as_ref().unwrap_or(&WindowFrameBound::CurrentRow);
        let is_reversed = matches!(start, WindowFrameBound::Following(None))
            || matches!(end, WindowFrameBound::Preceding(None))
            || place_of(start) > place_of(end);
        if is_reversed {
            return Err(invalid(format_args!(
                "A frame cannot go from {start} to {end}. Write BETWEEN its first row AND its last."
            )));
        }
        if *units == WindowFrameUnits::Groups && spec.order_by.is_empty() {
            return Err(invalid("GROUPS counts the rows that tie in an order. Add ORDER BY."));
        }
        let mut offsets = Vec::new();
        let frame = Frame {
            start: self.frame_bound(start, *units, &mut offsets)?,
            end: self.frame_bound(end, *units, &mut offsets)?,
        };
        if !offsets.is_empty() && spec.order_by.len() != 1 {
            return Err(invalid(
                "An offset of RANGE needs an ORDER BY with one key. Give it one, or write ROWS or GROUPS.",
            ));
        }
        Ok((frame, offsets))
    }

    fn frame_bound(
        &mut self,
        bound: &WindowFrameBound,
        units: WindowFrameUnits,
        offsets: &mut Vec<Typed>,
    ) -> Result<FrameBound> {
        let is_following = matches!(bound, WindowFrameBound::Following(_));
        let offset = match bound {
            WindowFrameBound::Preceding(None) | WindowFrameBound::Following(None) => return Ok(FrameBound::Unbounded),
            WindowFrameBound::CurrentRow => 0,
            WindowFrameBound::Preceding(Some(offset)) | WindowFrameBound::Following(Some(offset)) => {
                if units == WindowFrameUnits::Range {
                    let offset = self.expr(offset)?;
                    check_range_offset(&offset.node)?;
                    offsets.push(offset);
                    return Ok(FrameBound::Range { is_following });
                }
                let count = self.count(offset, 0, "The offset of a frame")?;
                if is_following { count } else { -count }
            }
        };
        Ok(match units {
            WindowFrameUnits::Rows => FrameBound::Rows(offset),
            WindowFrameUnits::Range | WindowFrameUnits::Groups => FrameBound::Groups(offset),
        })
    }
}
