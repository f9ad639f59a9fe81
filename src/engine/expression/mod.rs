//! SQL scalar expressions, planned and evaluated by DataFusion. They reach no table and no file.

mod guards;
mod syntax;

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DataFusionError};
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::BinaryExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use datafusion::prelude::SessionConfig;
use datafusion::sql::sqlparser::ast::{Expr, ExprWithAlias};

use crate::formats::value::conform::{conform, stored_type};
use crate::model::error::quoted;
use crate::model::plan::{Checker, Expression, Term};
use crate::model::{Code, Error, Result, Type};

static SESSION: LazyLock<SessionState> = LazyLock::new(|| {
    let mut config = SessionConfig::new();
    config.options_mut().sql_parser.parse_float_as_decimal = true;
    config.options_mut().sql_parser.map_string_types_to_utf8view = false;
    SessionStateBuilder::new().with_config(config).with_default_features().build()
});

/// What DataFusion says, without its advice to report a bug or its list of signatures.
fn cause(error: &DataFusionError) -> String {
    let message = error.find_root().message();
    let first = message.lines().next().unwrap_or_default();
    first.split(". You might need").next().unwrap_or(first).trim_end_matches('.').to_owned()
}

#[derive(Clone)]
pub struct Compiled {
    expr: Arc<dyn PhysicalExpr>,
    schema: SchemaRef,
    /// What each field of the schema is, where the expression needs it.
    pub arguments: Vec<Option<Term>>,
    gives: Field,
    source: Arc<Expression>,
}

struct Planned {
    expr: Arc<dyn PhysicalExpr>,
    /// What it reads, and the first reference to each field of that.
    schema: SchemaRef,
    firsts: Vec<usize>,
    gives: Field,
}

fn plan(expr: Expr, references: &[Vec<String>], types: &[Type]) -> Result<Planned> {
    let (mut fields, mut firsts) = (Vec::<Field>::new(), Vec::new());
    for (n, (name, ty)) in references.iter().map(|parts| parts.join(".")).zip(types).enumerate() {
        if fields.iter().all(|field| *field.name() != name) {
            // A column without values can be anything.
            fields.push(Field::new(
                name,
                if ty.empty && !ty.declared && ty.data == DataType::Utf8 { DataType::Null } else { ty.data.clone() },
                true,
            ));
            firsts.push(n);
        }
    }
    let schema = SchemaRef::new(Schema::new(fields));
    let planned = || {
        let named = DFSchema::try_from(schema.clone())?;
        let logical = SESSION.create_logical_expr_from_sql_expr(ExprWithAlias { expr, alias: None }, &named)?;
        let checked = SESSION.create_physical_expr(guards::guard(logical, &named)?, &named)?.transform_up(|step| {
            let checked = step.downcast_ref::<BinaryExpr>().map(|binary| binary.clone().with_fail_on_overflow(true));
            Ok(checked.map_or(Transformed::no(step), |checked| Transformed::yes(Arc::new(checked) as _)))
        })?;
        Ok((checked.data.data_type(&schema)?, checked.data))
    };
    let (data, expr) = planned().map_err(|e: DataFusionError| {
        syntax::invalid(format_args!(
            "The expression cannot be used: {}. Check its types, and CAST where they differ.",
            cause(&e)
        ))
    })?;
    let gives = Field::new("", stored_type(&Field::new("", data, true), 0)?, true);
    Ok(Planned { expr, schema, firsts, gives })
}

pub struct Sql;

impl Checker for Sql {
    fn check(&self, sql: &str, resolve: &mut dyn FnMut(&[String]) -> Result<Type>) -> Result<DataType> {
        let (expr, references) = syntax::parse(sql)?;
        let types = references.iter().map(|parts| resolve(parts)).collect::<Result<Vec<_>>>()?;
        Ok(plan(expr, &references, &types)?.gives.data_type().clone())
    }
}

/// Two sides of a comparison within a join's condition.
pub struct Bound {
    pub left: Compiled,
    pub right: Compiled,
}

impl Compiled {
    pub fn new(source: &Arc<Expression>) -> Result<Self> {
        let (expr, references) = syntax::parse(&source.sql)?;
        let types: Vec<_> = source.arguments.iter().map(|term| term.ty.clone()).collect();
        let Planned { expr, schema, firsts, gives } = plan(expr, &references, &types)?;
        let arguments = firsts.into_iter().map(|n| Some(source.arguments[n].clone())).collect();
        Ok(Self { expr, schema, arguments, gives, source: source.clone() })
    }

    /// `values` has an array for each argument that is needed.
    pub fn evaluate(&self, values: Vec<Option<ArrayRef>>, rows: usize) -> Result<ArrayRef> {
        let array = |(values, field): (Option<ArrayRef>, &Arc<Field>)| {
            values
                .filter(|values| values.data_type() == field.data_type())
                .unwrap_or_else(|| new_null_array(field.data_type(), rows))
        };
        let arrays = values.into_iter().zip(self.schema.fields()).map(array).collect();
        let batch = RecordBatch::try_new_with_options(
            self.schema.clone(),
            arrays,
            &RecordBatchOptions::new().with_row_count(Some(rows)),
        )?;
        if rows == 0 {
            return Ok(new_null_array(self.gives.data_type(), 0));
        }
        guards::allow(rows);
        let values = self.expr.evaluate(&batch).and_then(|values| values.into_array(rows)).map_err(|e| {
            let detail =
                format!("{} failed: {}. Guard it with CASE, nullif or TRY_CAST.", quoted(&self.source.sql), cause(&e));
            Error::inside(&e).unwrap_or_else(|| Code::BadValue.because(detail)).at(&self.source.pointer)
        })?;
        conform(&values, &self.gives)
    }

    /// A part of the expression, and whether all of its columns are right ones or none is.
    fn part(&self, expr: &Arc<dyn PhysicalExpr>, is_right: &dyn Fn(&Term) -> bool) -> Option<(Self, bool)> {
        let mut arguments = vec![None; self.arguments.len()];
        collect_columns(expr)
            .iter()
            .for_each(|column| arguments[column.index()].clone_from(&self.arguments[column.index()]));
        let sides: Vec<_> = arguments.iter().flatten().map(is_right).collect();
        let gives =
            Field::new("", stored_type(&Field::new("", expr.data_type(&self.schema).ok()?, true), 0).ok()?, true);
        let side = sides.first().copied().filter(|first| sides.iter().all(|side| side == first))?;
        Some((Self { expr: expr.clone(), arguments, gives, ..self.clone() }, side))
    }

    /// Comparisons that every passing pair of rows meets: one where the right side is at most the left, and
    /// one where it is at least that.
    pub fn bounds(&self, is_right: &dyn Fn(&Term) -> bool) -> [Option<Bound>; 2] {
        let mut bounds = [None, None];
        let mut comparisons: Vec<_> =
            split_conjunction(&self.expr).into_iter().filter_map(|part| part.downcast_ref::<BinaryExpr>()).collect();
        comparisons.sort_by_key(|comparison| *comparison.op() != Operator::Eq);
        for comparison in comparisons {
            let (right, op, left) =
                match (self.part(comparison.left(), is_right), self.part(comparison.right(), is_right)) {
                    (Some((right, true)), Some((left, false))) => (right, Some(*comparison.op()), left),
                    (Some((left, false)), Some((right, true))) => (right, comparison.op().swap(), left),
                    _ => continue,
                };
            let holds = [
                matches!(op, Some(Operator::Lt | Operator::LtEq | Operator::Eq)),
                matches!(op, Some(Operator::Gt | Operator::GtEq | Operator::Eq)),
            ];
            for (bound, _) in bounds.iter_mut().zip(holds).filter(|(_, holds)| *holds && left.gives == right.gives) {
                bound.get_or_insert_with(|| Bound { left: left.clone(), right: right.clone() });
            }
        }
        bounds
    }
}
