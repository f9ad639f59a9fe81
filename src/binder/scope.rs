//! The columns that names can refer to at one point of a job.
//!
//! A reference is an output name so far, or `alias.name` for an input's own column. An exact match wins,
//! then one that differs only in letter case. SQL tells the two apart by its quotes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::expression::Names;
use super::invalid;
use crate::model::error::quoted;
use crate::model::expr::{Expr, ExprKind, Named};
use crate::model::params::Params;
use crate::model::reading::{Notation, Reading};
use crate::model::spec::{KeySide, Overlap};
use crate::model::{Code, Kind, Result, names};

/// The name by which an input's rows have their positions.
pub const ROW_NUMBER: &str = "_row";

#[derive(Clone)]
pub struct Scope {
    /// What `*` gives.
    columns: Vec<Named>,
    /// The position of the first of those with each name. A job may name thousands of them.
    positions: HashMap<String, usize>,
    /// Never empty. The right side of a semi or anti join is not among them.
    inputs: Vec<VisibleInput>,
    params: Params,
}

/// An input whose own columns can be named.
#[derive(Clone)]
pub struct VisibleInput {
    position: usize,
    alias: String,
    columns: Vec<Named>,
    /// The name that `*` gives each column.
    shown_names: Vec<String>,
    lacking: Option<Lacking>,
}

/// For a job's `rows`: a field that all of them lack is null, where that cannot hide a misspelled column of a dataset.
/// So it is for a key, after the alias of the rows, and for any name where there is no row.
#[derive(Clone)]
pub struct Lacking {
    pub null: Expr,
    pub has_rows: bool,
    /// For a table whose columns are not known yet: every reference that is resolved.
    pub references: Option<References>,
    /// The fields that it has stood for.
    pub fields: References,
}

impl Lacking {
    pub fn field(&self, name: &str) -> Expr {
        self.fields.lock().insert(name.into());
        self.null.clone()
    }
}

pub type References = Arc<Mutex<BTreeSet<String>>>;

#[derive(Clone, Copy, PartialEq)]
enum LetterCase {
    Exact,
    Any,
}

fn find(name: &str, columns: &[Named], case: LetterCase) -> Result<Option<usize>> {
    let mut known = columns.iter().map(|column| column.name.as_str());
    match case {
        LetterCase::Exact => Ok(known.position(|other| other == name)),
        LetterCase::Any => names::find(name, known),
    }
}

impl VisibleInput {
    fn row_number(&self) -> Named {
        Named {
            name: ROW_NUMBER.into(),
            expr: Expr::row_number(self.position),
        }
    }

    fn column_as_shown(&self, column: usize) -> Named {
        Named {
            name: self.shown_names[column].clone(),
            expr: self.columns[column].expr.clone(),
        }
    }

    pub fn columns_as_shown(&self) -> impl Iterator<Item = Named> {
        (0..self.columns.len()).map(|column| self.column_as_shown(column))
    }

    fn find(&self, name: &str, case: LetterCase) -> Result<Option<Named>> {
        Ok(match find(name, &self.columns, case)? {
            Some(column) => Some(self.column_as_shown(column)),
            None if name == ROW_NUMBER => Some(self.row_number()),
            None => None,
        })
    }
}

/// How a join makes one column of a left and a right one.
pub struct Merging {
    /// For each right column that is a key with one name on both sides, the position of the left one.
    pub keys: HashMap<usize, usize>,
    /// Whether a row may have no left side, so that such a key has to come from the right.
    pub may_lack_left: bool,
    pub overlap: Overlap,
}

impl Scope {
    pub fn of_input(
        position: usize,
        alias: &str,
        columns: Vec<Named>,
        lacking: Option<Lacking>,
        params: Params,
    ) -> Self {
        let shown_names = columns.iter().map(|column| column.name.clone()).collect();
        let input = VisibleInput {
            position,
            alias: alias.into(),
            columns: columns.clone(),
            shown_names,
            lacking,
        };
        let mut scope = Self {
            columns: Vec::new(),
            positions: HashMap::new(),
            inputs: vec![input],
            params,
        };
        for column in columns {
            scope.push(column);
        }
        scope
    }

    fn push(&mut self, column: Named) {
        self.positions.entry(column.name.clone()).or_insert(self.columns.len());
        self.columns.push(column);
    }

    pub fn columns(&self) -> &[Named] {
        &self.columns
    }

    pub fn inputs(&self) -> &[VisibleInput] {
        &self.inputs
    }

    pub fn input_positions(&self) -> Vec<usize> {
        self.inputs.iter().map(|input| input.position).collect()
    }

    pub fn aliases(&self, separator: &str) -> String {
        self.inputs
            .iter()
            .map(|input| input.alias.as_str())
            .collect::<Vec<_>>()
            .join(separator)
    }

    pub fn position_of(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// Adds the column that the job's field at `pointer` names.
    pub fn add(&mut self, name: &str, expr: Expr, pointer: &str) -> Result<()> {
        check_new_name(name, self.position_of(name).is_some(), pointer)?;
        self.push(Named {
            name: name.into(),
            expr,
        });
        Ok(())
    }

    pub fn input(&self, alias: &str) -> Option<&VisibleInput> {
        self.find_input(alias, LetterCase::Any)
    }

    fn find_input(&self, alias: &str, case: LetterCase) -> Option<&VisibleInput> {
        match (self.inputs.iter().find(|input| input.alias == alias), case) {
            (None, LetterCase::Any) => self.inputs.iter().find(|input| input.alias.eq_ignore_ascii_case(alias)),
            (exact, _) => exact,
        }
    }

    /// `alias::name`, for an expression that is an input's column. A merged column has the name of its first.
    pub fn qualified_name(&self, expr: &Expr) -> Option<String> {
        let visible = |position: usize| self.inputs.iter().find(|input| input.position == position);
        match expr.kind {
            ExprKind::Column { input, column } => {
                let input = visible(input)?;
                Some(format!("{}::{}", input.alias, input.columns.get(column)?.name))
            }
            ExprKind::RowNumber { input } => visible(input).map(|input| format!("{}::{ROW_NUMBER}", input.alias)),
            ExprKind::Either(ref exprs) => self.qualified_name(&exprs[0]),
            _ => None,
        }
    }

    /// An expression has its own text for a name.
    pub fn key_side(&self, side: &KeySide, pointer: &str) -> Result<Named> {
        match side {
            KeySide::Name(name) => self.resolve_or_null(name, true).map_err(|error| error.at(pointer)),
            KeySide::Full(computed) => {
                let expr = self.expression(&computed.expr, &format!("{pointer}/expr"))?;
                Ok(Named {
                    name: computed.expr.clone(),
                    expr,
                })
            }
        }
    }

    /// `key` is given for both sides, and is `own` here. With the alias of the `right` side, it would be null in rows
    /// that have the field under its plain name.
    pub fn check_shared_key(&self, key: &str, own: &Expr, right: &Scope) -> Result<()> {
        let mut lacking = self.inputs.iter().flat_map(|input| &input.lacking);
        if let Some((alias, name)) = key.split_once('.')
            && lacking.any(|lacking| lacking.null == *own)
            && right.input(alias).is_some()
            && right.position_of(key).is_none()
            && self.position_of(name).is_some()
        {
            return Err(Code::UnknownColumn.because(format!(
                "There is no column {} in {}. A key of both sides has no alias: write {}.",
                quoted(key),
                self.aliases(", "),
                quoted(name)
            )));
        }
        Ok(())
    }

    /// Its own columns, and then those of one more input that are not merged into them.
    pub fn joined_with(&self, right: &Scope, merging: &Merging) -> Self {
        let mut joined = self.clone();
        let mut added = right.inputs[0].clone();
        let left_positions: HashMap<&str, usize> = self
            .columns
            .iter()
            .map(|column| column.name.as_str())
            .zip(0..)
            .collect();
        let mut taken: HashSet<_> = self
            .columns
            .iter()
            .chain(&right.columns)
            .map(|column| column.name.clone())
            .collect();
        for (position, Named { name, expr }) in right.columns.iter().enumerate() {
            let merged_into = match (
                merging.keys.get(&position),
                left_positions.get(name.as_str()),
                merging.overlap,
            ) {
                (Some(&key), ..) => {
                    let merged = if merging.may_lack_left { either } else { beside };
                    joined.columns[key].expr = merged(&joined.columns[key].expr, expr);
                    Some(key)
                }
                (None, Some(&namesake), Overlap::PreferLeft) => {
                    joined.columns[namesake].expr = either(&joined.columns[namesake].expr, expr);
                    Some(namesake)
                }
                (None, Some(&namesake), Overlap::PreferRight) => {
                    joined.columns[namesake].expr = either(expr, &joined.columns[namesake].expr);
                    Some(namesake)
                }
                (None, Some(_), Overlap::KeepBoth) => {
                    let suffixed = format!("{name}_{}", added.alias);
                    let is_free = taken.insert(suffixed.clone());
                    added.shown_names[position] = if is_free {
                        suffixed
                    } else {
                        names::numbered(&suffixed, 2, &mut taken)
                    };
                    None
                }
                (None, None, _) => None,
            };
            match merged_into {
                Some(left) => added.shown_names[position].clone_from(&joined.columns[left].name),
                None => joined.push(added.column_as_shown(position)),
            }
        }
        joined.inputs.push(added);
        joined
    }
}

impl Names for Scope {
    fn params(&self) -> &Params {
        &self.params
    }

    fn resolve(&self, reference: &str) -> Result<Named> {
        self.resolve_or_null(reference, false)
    }

    fn input_column(&self, alias: &str, name: &str) -> Result<Option<Named>> {
        self.note(name);
        self.input(alias)
            .map_or(Ok(None), |input| input.find(name, LetterCase::Any))
    }
}

impl Scope {
    /// For a job's `rows`, a field that is none of their columns: one within an object, or else null.
    fn other_field(&self, reference: &str, is_key: bool) -> Option<Named> {
        let qualified = reference
            .split_once('.')
            .and_then(|(alias, name)| Some((self.input(alias)?, name)));
        let may_be_meant = |input: &&VisibleInput| {
            let lacking = input.lacking.as_ref();
            lacking.is_some_and(|lacking| is_key || !lacking.has_rows || self.inputs.len() == 1)
        };
        let (input, name) = qualified.or_else(|| Some((self.inputs.iter().find(may_be_meant)?, reference)))?;
        let lacking = input.lacking.as_ref()?;
        let nested = self
            .nested_field(input, name)
            .or_else(|| self.nested_field(input, reference));
        Some(Named {
            name: name.into(),
            expr: nested.unwrap_or_else(|| lacking.field(name)),
        })
    }

    /// For a `path` such as `user.id`, where the input's column `user` holds objects with an `id`.
    fn nested_field(&self, input: &VisibleInput, path: &str) -> Option<Expr> {
        let (name, fields) = path.split_once('.')?;
        let column = input.find(name, LetterCase::Any).ok()??;
        if !matches!(column.expr.ty.kind(), Kind::Struct | Kind::Map) {
            return None;
        }
        let mut sql = format!("\"{}\".\"{}\"", input.alias, name.replace('"', "\"\""));
        for field in fields.split('.') {
            sql.extend(["['", field.replace('\'', "''").as_str(), "']"]);
        }
        self.expression(&sql, "").ok()
    }

    fn note(&self, reference: &str) {
        let mut lacking = self.inputs.iter().filter_map(|input| input.lacking.as_ref());
        if let Some(references) = lacking.find_map(|lacking| lacking.references.as_ref()) {
            references.lock().insert(reference.into());
        }
    }

    fn resolve_or_null(&self, reference: &str, is_key: bool) -> Result<Named> {
        self.note(reference);
        if let Some(column) = self.position_of(reference) {
            return Ok(self.columns[column].clone());
        }
        for case in [LetterCase::Exact, LetterCase::Any] {
            if let Some(column) = find(reference, &self.columns, case)? {
                return Ok(self.columns[column].clone());
            }
            for separator in [".", "::"] {
                if let Some((alias, name)) = reference.split_once(separator)
                    && let Some(input) = self.find_input(alias, case)
                    && let Some(found) = input.find(name, case)?
                {
                    return Ok(found);
                }
            }
        }
        if let (ROW_NUMBER, [only]) = (reference, self.inputs.as_slice()) {
            return Ok(only.row_number());
        }
        if let Some(field) = self.other_field(reference, is_key) {
            return Ok(field);
        }
        let mut known: Vec<_> = self.columns.iter().map(|column| column.name.clone()).collect();
        if reference.contains('.') {
            for input in &self.inputs {
                known.extend(
                    input
                        .columns
                        .iter()
                        .map(|column| format!("{}.{}", input.alias, column.name)),
                );
            }
        }
        let hint = names::suggest(reference, known.iter().map(String::as_str));
        let aliases = self.aliases(", ");
        Err(Code::UnknownColumn.because(format!("There is no column {} in {aliases}. {hint}", quoted(reference))))
    }
}

pub fn check_new_name(name: &str, is_taken: bool, pointer: &str) -> Result<()> {
    if !is_taken && !name.trim().is_empty() {
        return Ok(());
    }
    let detail = format!(
        "The new column cannot be called {}. Give it a name that no column has.",
        quoted(name)
    );
    Err(invalid(detail).at(pointer))
}

/// Binary that meets text is text that its file did not mark as such.
fn beside(expr: &Expr, other: &Expr) -> Expr {
    let is_text = expr.ty.kind() == Kind::Binary && other.ty.kind() == Kind::Text && !other.ty.empty;
    expr.converted(is_text.then(|| Reading::loose(Notation::Utf8)))
}

pub fn either(first: &Expr, second: &Expr) -> Expr {
    let (first, second) = (&beside(first, second), &beside(second, first));
    let mut ty = (first.ty.widen(&second.ty)).unwrap_or_else(|| first.ty.mixed_with(&second.ty));
    // Each value keeps its own spelling, unless both sides are values of one type.
    ty.spelled = first.ty.spelled || second.ty.spelled || first.ty.data != second.ty.data;
    Expr {
        kind: ExprKind::Either(Arc::new([first.clone(), second.clone()])),
        ty,
    }
}
