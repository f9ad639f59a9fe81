//! Where DataFusion's meaning is not PostgreSQL's, or its memory has no bound, wraps a step of a typed expression.

use std::cell::Cell;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, Field, Float64Type, Int64Type};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRewriter};
use datafusion::common::{DFSchema, DataFusionError, Result, ScalarValue, exec_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    BinaryExpr, Cast, ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, TryCast, Volatility, cast,
    create_udf,
};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use crate::formats::arrays;
use crate::model::{Code, Type};

thread_local! {
    /// The bytes that the evaluation under way on this thread may still make, and its count of rows.
    static ALLOWANCE: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// Starts an evaluation. A batch that passes its allowance is tried again in halves.
pub fn allow(rows: usize) {
    ALLOWANCE.set((if rows > 1 { 16 << 20 } else { 96 << 20 }, rows));
}

fn afford(bytes: usize) -> Result<usize> {
    ALLOWANCE.get().0.checked_sub(bytes).ok_or_else(|| {
        DataFusionError::External(Box::new(
            Code::TooLarge.because("An expression makes a value larger than 16 MiB. Make it smaller."),
        ))
    })
}

fn spend(value: ColumnarValue) -> Result<ColumnarValue> {
    let rows = ALLOWANCE.get().1;
    let bytes = match &value {
        ColumnarValue::Array(array) if array.data_type().is_primitive() => 0,
        ColumnarValue::Array(array) => arrays::bytes(array, 0..array.len()),
        ColumnarValue::Scalar(scalar) => arrays::bytes(&scalar.to_array()?, 0..1) * rows,
    };
    ALLOWANCE.set((afford(bytes)?, rows));
    Ok(value)
}

/// The most that a function can make of these arguments.
fn growth(name: &str, arguments: &[ColumnarValue]) -> Result<usize> {
    if !matches!(name, "repeat" | "lpad" | "rpad" | "replace" | "regexp_replace" | "array_to_string" | "levenshtein") {
        return Ok(0);
    }
    let arrays = arguments.iter().map(|value| value.to_array(1)).collect::<Result<Vec<_>>>()?;
    let rows = arrays.iter().map(|array| array.len()).min().filter(|rows| *rows == 0).unwrap_or(ALLOWANCE.get().1);
    let amount = |n: usize, row: usize| {
        let Some((array, row)) = arrays.get(n).map(|array| (array, row.min(array.len() - 1))) else { return 0 };
        match array.as_primitive_opt::<Int64Type>() {
            _ if array.is_null(row) => 0,
            Some(counts) => counts.value(row).max(0) as usize,
            None => arrays::bytes(array, row..row + 1).saturating_sub(4),
        }
    };
    let bound = |row| match name {
        "repeat" => amount(0, row).saturating_mul(amount(1, row)),
        "lpad" | "rpad" => amount(1, row).saturating_mul(4),
        "replace" => (amount(0, row) / amount(1, row).max(1) + 1).saturating_mul(amount(2, row)),
        "regexp_replace" => (amount(0, row) + 1).saturating_mul(amount(2, row)),
        _ => amount(0, row).saturating_mul(amount(1, row) + amount(2, row)) / 4,
    };
    Ok((0..rows).map(bound).fold(0, usize::saturating_add))
}

fn coalesce(arguments: &[ColumnarValue]) -> Result<ColumnarValue> {
    let mut arrays = ColumnarValue::values_to_arrays(arguments)?.into_iter();
    let Some(first) = arrays.next() else { return exec_err!("coalesce needs an argument") };
    let filled =
        arrays.try_fold(first, |so_far: ArrayRef, next| zip(&arrow::compute::is_null(&so_far)?, &next, &so_far))?;
    if arguments.iter().any(|value| matches!(value, ColumnarValue::Array(_))) {
        return Ok(ColumnarValue::Array(filled));
    }
    ScalarValue::try_from_array(&filled, 0).map(ColumnarValue::Scalar)
}

fn nonzero(arguments: &[ColumnarValue]) -> Result<ColumnarValue> {
    let divisors = arrow::compute::cast(&arguments[0].to_array(1)?, &DataType::Float64)?;
    if divisors.as_primitive::<Float64Type>().iter().any(|value| value == Some(0.0)) {
        return exec_err!("division by zero");
    }
    Ok(arguments[0].clone())
}

type Body = Arc<dyn Fn(&[ColumnarValue]) -> Result<ColumnarValue> + Send + Sync>;

fn call(name: &str, arguments: Vec<Expr>, gives: DataType, schema: &DFSchema, body: Body) -> Result<Expr> {
    let types = arguments.iter().map(|argument| argument.get_type(schema)).collect::<Result<_>>()?;
    Ok(create_udf(name, types, gives, Volatility::Immutable, body).call(arguments))
}

/// Types each step and then guards it, since a guard may change the type that the next step sees.
pub fn guard(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let mut typing = TypeCoercionRewriter::new(schema);
    let step = |mut expr| {
        let places = decimal_places(&expr);
        if let (Some(_), Expr::ScalarFunction(ScalarFunction { args, .. })) = (places, &mut expr)
            && let DataType::Decimal128(_, scale) = args[0].get_type(schema)?
        {
            // Rounding 9.5 up needs one more digit.
            args[0] = cast(std::mem::take(&mut args[0]), DataType::Decimal128(38, scale));
        }
        let guarded = guard_step(typing.f_up(expr)?.data, schema)?;
        Ok(Transformed::yes(match places {
            Some(places) if guarded.get_type(schema)?.is_decimal() => cast(guarded, DataType::Decimal128(38, places)),
            _ => guarded,
        }))
    };
    Ok(expr.transform_up(step)?.data)
}

/// The decimals that PostgreSQL shows of a rounded number. DataFusion keeps those that it had, as zeros.
fn decimal_places(expr: &Expr) -> Option<i8> {
    let Expr::ScalarFunction(function) = expr else { return None };
    match (function.name(), &function.args[..]) {
        ("round" | "trunc" | "ceil" | "floor", [_]) => Some(0),
        ("round" | "trunc", [_, Expr::Literal(ScalarValue::Int64(Some(places @ ..=30)), _)]) => {
            Some((*places).max(0) as i8)
        }
        _ => None,
    }
}

fn guard_step(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let measured = |expr: Expr| {
        let gives = expr.get_type(schema)?;
        call("measured", vec![expr], gives, schema, Arc::new(|arguments| spend(arguments[0].clone())))
    };
    // PostgreSQL rounds where Arrow cuts the fraction off.
    let rounded = |value: Box<Expr>, to: &DataType| -> Result<Box<Expr>> {
        let from = value.get_type(schema)?;
        let rounds = to.is_integer() && from.is_numeric() && !from.is_integer();
        Ok(if rounds { Box::new(datafusion::functions::math::round().call(vec![*value])) } else { value })
    };
    match expr {
        Expr::Literal(ref value, _) if value.size() > 512 => measured(expr),
        Expr::BinaryExpr(BinaryExpr { op: Operator::StringConcat, .. }) => measured(expr),
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Divide | Operator::Modulo), right }) => {
            let (dividend, divisor) = (left.get_type(schema)?, right.get_type(schema)?);
            let (left, right) = match Type::native(dividend.clone()).exact_digits() {
                _ if divisor.is_floating() => {
                    (*left, call("nonzero", vec![*right], divisor, schema, Arc::new(nonzero))?)
                }
                // Arrow gives a quotient four more decimals than the dividend has, and PostgreSQL sixteen at least.
                Some((_, ..12)) if op == Operator::Divide && !dividend.is_integer() => {
                    (cast(*left, DataType::Decimal128(38, 12)), *right)
                }
                _ => (*left, *right),
            };
            Ok(Expr::BinaryExpr(BinaryExpr::new(Box::new(left), op, Box::new(right))))
        }
        Expr::Cast(Cast { expr, field }) => Ok(Expr::Cast(Cast { expr: rounded(expr, field.data_type())?, field })),
        Expr::TryCast(TryCast { expr, field }) => {
            Ok(Expr::TryCast(TryCast { expr: rounded(expr, field.data_type())?, field }))
        }
        Expr::ScalarFunction(ScalarFunction { ref func, ref args }) => {
            let (function, gives) = (func.clone(), expr.get_type(schema)?);
            let return_field = Arc::new(Field::new("", gives.clone(), true));
            let config_options = Arc::<datafusion::config::ConfigOptions>::default();
            let body = move |arguments: &[ColumnarValue]| {
                afford(growth(function.name(), arguments)?)?;
                let length = |value: &ColumnarValue| {
                    if let ColumnarValue::Array(array) = value { Some(array.len()) } else { None }
                };
                let arguments = ScalarFunctionArgs {
                    arg_fields: arguments
                        .iter()
                        .map(|value| Arc::new(Field::new("", value.data_type(), true)))
                        .collect(),
                    number_rows: arguments.iter().find_map(length).unwrap_or(1),
                    args: arguments.to_vec(),
                    return_field: return_field.clone(),
                    config_options: config_options.clone(),
                };
                spend(if function.name() == "coalesce" {
                    coalesce(&arguments.args)?
                } else {
                    function.invoke_with_args(arguments)?
                })
            };
            if args.is_empty() { Ok(expr) } else { call(func.name(), args.clone(), gives, schema, Arc::new(body)) }
        }
        other => Ok(other),
    }
}
