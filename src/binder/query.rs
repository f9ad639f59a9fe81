//! Binds the inputs of a job, or of a query within one, and joins them.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::datatypes::DataType;

use super::derived::{self, InputNumbers, Query};
use super::expression::Names;
use super::input::BoundInput;
use super::scope::{Lacking, References, Scope};
use super::sql::Statement;
use super::unmatched::WrittenJoin;
use super::{clauses, input, invalid, join};
use crate::model::dataset::Snapshot;
use crate::model::error::counted;
use crate::model::expr::{Expr, Named};
use crate::model::inputs::{Origin, too_many_inputs};
use crate::model::output::OutputSpec;
use crate::model::params::Params;
use crate::model::plan::{Derived, Input, JoinedRelations, Relation, RowOrder};
use crate::model::side::Sides;
use crate::model::spec::{EngineChoice, InputSpec, JobSpec, JoinSpec};
use crate::model::{Code, Error, Result, Type, Warning, limits, names};

pub struct Binder<'a> {
    /// For each stored input that is not bound yet, its datasets.
    datasets: VecDeque<&'a [Snapshot]>,
    numbers: InputNumbers,
    only_reports: bool,
    /// Set where the tables' columns are not known, so that any name is one of them.
    references: Option<References>,
    pub inputs: Vec<Input>,
    pub warnings: Vec<Warning>,
    /// For each input with `rows`: its pointer, and the fields that were read as null since they all lack them.
    pub lacking_fields: Vec<(String, References)>,
}

/// An input after its own `where`.
struct FilteredInput {
    rows: Arc<Relation>,
    scope: Scope,
    pointer: String,
}

impl<'a> Binder<'a> {
    pub fn new(datasets: &'a [Snapshot], only_reports: bool) -> Self {
        Self {
            datasets: datasets.chunk_by(|_, next| next.is_stacked).collect(),
            numbers: InputNumbers::default(),
            only_reports,
            references: None,
            inputs: Vec::new(),
            warnings: Vec::new(),
            lacking_fields: Vec::new(),
        }
    }

    /// Binds to tables that have any column that is asked for, and notes each name in `references`.
    pub fn open(tables: &'a [Snapshot], references: References) -> Self {
        Self {
            references: Some(references),
            ..Self::new(tables, true)
        }
    }

    pub fn job(&mut self, spec: &JobSpec) -> Result<Query> {
        self.query(spec, "", &Params::null(&spec.null_params))
    }

    fn query(&mut self, spec: &JobSpec, pointer: &str, outer_params: &Params) -> Result<Query> {
        let at = |field: &str| format!("{pointer}/{field}");
        let params = outer_params.with(&spec.params, pointer)?;
        if spec.sql.is_some() {
            if self.references.is_some() {
                return Err(Error::internal("SQL is bound only to tables whose columns are known"));
            }
            let mut query = self.sql(spec, pointer, params)?.0;
            let names = query.select.iter().map(|named| named.name.as_str());
            let position = |name: &str| names::require(name, names.clone(), "the output");
            query.partition_by = clauses::bind_partitions(spec, query.select.len(), position)?;
            return Ok(query);
        }
        let inputs = self.filtered_inputs(spec, pointer, &params)?;
        let (mut rows, scope) = self.joined(&spec.joins, inputs)?;
        rows = rows.filtered(scope.predicate(spec.filter.as_deref(), &at("where"))?);
        clauses::bind(spec, pointer, rows, &scope, &self.numbers, self.references.is_some())
    }

    fn sql(&mut self, spec: &JobSpec, pointer: &str, params: Params) -> Result<(Query, Vec<WrittenJoin>)> {
        let mut tables = Vec::new();
        for (input, pointer) in spec.inputs(pointer) {
            let name = input.alias.clone().unwrap_or_default();
            let mut table = self.input(&input, &name, &pointer, &params)?;
            let scope = Scope::of_input(
                table.number,
                &name,
                table.columns.clone(),
                table.lacking.clone(),
                params.clone(),
            );
            table.rows = (table.rows).filtered(scope.predicate(input.filter.as_deref(), &format!("{pointer}/where"))?);
            tables.push((name, table));
        }
        let statement = Statement::new(pointer, params, tables, &self.numbers, std::mem::take(&mut self.inputs));
        let bound = statement.bind(spec)?;
        self.inputs = bound.inputs;
        self.warnings.extend(bound.warnings);
        Ok((bound.query, bound.joins))
    }

    /// The job's own join at `position`.
    pub fn written_join(&mut self, spec: &JobSpec, position: usize) -> Result<WrittenJoin> {
        let params = Params::default().with(&spec.params, "")?;
        let lacking = |count: usize| {
            let joins = counted(count as u64, ["join", "joins"]);
            Code::NotFound.because(format!("The job has {joins}, and join counts them from 0."))
        };
        if spec.sql.is_some() {
            let joins = self.sql(spec, "", params)?.1;
            let count = joins.len();
            return joins.into_iter().nth(position).ok_or_else(|| lacking(count));
        }
        let join = spec.joins.get(position).ok_or_else(|| lacking(spec.joins.len()))?;
        let mut inputs = self.filtered_inputs(spec, "", &params)?;
        inputs.truncate(position + 2);
        let right = inputs.pop().ok_or_else(|| Error::internal("a job has no input"))?;
        let (left_rows, left_scope) = self.joined(&spec.joins, inputs)?;
        let scopes = Sides {
            left: &left_scope,
            right: &right.scope,
        };
        let (join, _) = join::bind(join, &right.pointer, scopes, &mut self.warnings)?;
        Ok(WrittenJoin {
            columns: Sides::from_fn(|side| scopes[side].columns().to_vec()),
            joined: JoinedRelations {
                sides: Sides {
                    left: left_rows,
                    right: right.rows,
                },
                join: Arc::new(join),
            },
        })
    }

    fn filtered_inputs(&mut self, spec: &JobSpec, pointer: &str, params: &Params) -> Result<Vec<FilteredInput>> {
        let mut aliases = Vec::new();
        let mut bound = Vec::new();
        for (input, pointer) in spec.inputs(pointer) {
            let alias = self.alias(&input, &pointer, &aliases)?;
            let BoundInput {
                number,
                rows,
                columns,
                lacking,
            } = self.input(&input, &alias, &pointer, params)?;
            let scope = Scope::of_input(number, &alias, columns, lacking, params.clone());
            let rows = rows.filtered(scope.predicate(input.filter.as_deref(), &format!("{pointer}/where"))?);
            aliases.push(alias);
            bound.push(FilteredInput { rows, scope, pointer });
        }
        Ok(bound)
    }

    /// Applies as many of `joins` as there are inputs for.
    fn joined(&mut self, joins: &[JoinSpec], inputs: Vec<FilteredInput>) -> Result<(Arc<Relation>, Scope)> {
        let mut inputs = inputs.into_iter();
        let FilteredInput {
            mut rows, mut scope, ..
        } = inputs.next().ok_or_else(|| Error::internal("a job has no input"))?;
        for (join, right) in joins.iter().zip(inputs) {
            let scopes = Sides {
                left: &scope,
                right: &right.scope,
            };
            let (join, joined_scope) = join::bind(join, &right.pointer, scopes, &mut self.warnings)
                .map_err(|error| error.at(&right.pointer))?;
            let sides = Sides {
                left: rows,
                right: right.rows,
            };
            rows = Arc::new(Relation::Join(JoinedRelations {
                sides,
                join: Arc::new(join),
            }));
            scope = joined_scope;
        }
        Ok((rows, scope))
    }

    /// The alias of the input that is bound next.
    fn alias(&self, spec: &InputSpec, pointer: &str, earlier: &[String]) -> Result<String> {
        let own_name = match spec.origin(pointer)? {
            Origin::Dataset(_) => self.datasets.front().and_then(|datasets| datasets[0].name.clone()),
            _ if spec.alias.is_none() && !earlier.is_empty() => {
                return Err(
                    invalid("An input that is joined needs a name, unless it is a dataset. Add \"as\".").at(pointer),
                );
            }
            _ => None,
        };
        let alias = (spec.alias.clone().or(own_name)).unwrap_or_else(|| format!("t{}", earlier.len() + 1));
        names::check(&alias, Code::InvalidJob).map_err(|error| error.at(format!("{pointer}/as")))?;
        if earlier.contains(&alias) {
            let detail = format!("Two inputs are called {alias}. Give one of them an alias with \"as\".");
            return Err(invalid(detail).at(pointer));
        }
        Ok(alias)
    }

    fn input(&mut self, spec: &InputSpec, alias: &str, pointer: &str, params: &Params) -> Result<BoundInput> {
        let whole = match spec.origin(pointer)? {
            Origin::Query(query) => self.inner_query(query, &format!("{pointer}/query"), params)?,
            Origin::Dataset(_) | Origin::Union(_) | Origin::Rows(_) | Origin::Connection(_) => {
                let datasets = self
                    .datasets
                    .pop_front()
                    .ok_or_else(|| Error::internal("an input has no dataset"))?;
                let stored = input::stored(spec, alias, pointer, datasets, self.only_reports, &mut self.warnings)?;
                let number = self.inputs.len();
                let (columns, lacking) = input::columns(number, &stored);
                let lacking = lacking.or(self.references.clone().map(|references| Lacking {
                    null: Expr::column(0, 1, &Type::native(DataType::Null)),
                    has_rows: false,
                    references: Some(references),
                    fields: Arc::default(),
                }));
                if let Some(lacking) = &lacking {
                    self.lacking_fields.push((pointer.into(), lacking.fields.clone()));
                }
                if number == limits::INPUTS {
                    return Err(too_many_inputs().at(pointer));
                }
                self.inputs.push(stored);
                BoundInput {
                    number,
                    rows: Arc::new(Relation::Scan(number)),
                    columns,
                    lacking,
                }
            }
        };
        let Some(unnest) = &spec.unnest else { return Ok(whole) };
        let BoundInput {
            number,
            rows,
            mut columns,
            ..
        } = whole;
        let bound = input::unnest(
            unnest,
            &format!("{pointer}/unnest"),
            rows,
            &columns,
            self.numbers.next(),
        )?;
        columns.push(Named {
            name: unnest.name.clone(),
            expr: bound.element.clone(),
        });
        Ok(self.derived(
            Arc::new(Relation::Unnest(bound)),
            &columns,
            Some(Expr::row_number(number)),
            RowOrder::AsRequired,
        ))
    }

    fn inner_query(&mut self, spec: &JobSpec, pointer: &str, params: &Params) -> Result<BoundInput> {
        let has_output = serde_json::json!(spec.output) != serde_json::json!(OutputSpec::default());
        let of_whole_jobs = [
            ("output", has_output),
            ("save_as", spec.save_as.is_some()),
            ("send_to", spec.send_to.is_some()),
            ("report", spec.report),
            ("keep_inputs", spec.keep_inputs.is_some()),
            ("engine", spec.engine != EngineChoice::Auto),
            ("webhook", spec.webhook.is_some()),
        ];
        if let Some((field, _)) = of_whole_jobs.iter().find(|(_, is_given)| *is_given) {
            let detail = format!("A query has no {field}. Put it on the outermost job.");
            return Err(invalid(detail).at(format!("{pointer}/{field}")));
        }
        let Query { mut rows, select, .. } = self.query(spec, pointer, params)?;
        let is_limited = spec.sql.is_some() && derived::is_limited(&rows);
        if let Some(count) = spec.max_rows {
            let pointer = format!("{pointer}/max_rows");
            rows = Arc::new(Relation::AtMost { rows, count, pointer });
        }
        let is_cut = spec.limit.is_some() || spec.offset.is_some() || is_limited;
        let order = match is_cut && (spec.keep_order != Some(false) || !spec.order_by.is_empty() || is_limited) {
            true => RowOrder::Needed,
            false => RowOrder::AsRequired,
        };
        Ok(self.derived(rows, &select, None, order))
    }

    fn derived(
        &mut self,
        rows: Arc<Relation>,
        columns: &[Named],
        row_number: Option<Expr>,
        order: RowOrder,
    ) -> BoundInput {
        let number = self.numbers.next();
        let derived = Derived {
            input: number,
            rows,
            columns: columns.iter().map(|column| column.expr.clone()).collect(),
            row_number,
            order,
        };
        BoundInput {
            number,
            rows: Arc::new(Relation::Derived(derived)),
            columns: Named::all_of(number, &Vec::from_iter(columns.iter().map(Named::to_column))),
            lacking: None,
        }
    }
}
