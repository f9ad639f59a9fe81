//! The columns that names can refer to at one point of a job.
//!
//! A reference is an output name so far, or `alias.name` for an input's own column. An exact match wins,
//! then one that differs only in letter case.

use std::sync::Arc;

use arrow::datatypes::DataType;

use super::error::quoted;
use super::plan::{Checker, Expression, Input, Named, Source, Term};
use super::spec::KeySide;
use super::{Code, Kind, Result, Type, names};

#[derive(Clone, Default)]
pub struct Scope {
    /// What `*` gives.
    pub columns: Vec<Named>,
    pub inputs: Vec<Visible>,
}

/// An input whose own columns can be named.
#[derive(Clone)]
pub struct Visible {
    pub position: usize,
    pub alias: String,
    pub columns: Vec<Named>,
    /// The name that `*` gives each column.
    pub shown: Vec<String>,
}

impl Visible {
    fn row(&self) -> Named {
        let term = Term { source: Source::Row { input: self.position }, ty: Type::native(DataType::Int64) };
        Named { name: "_row".into(), term }
    }

    /// A column under the name that `*` gives it.
    pub fn named(&self, column: usize) -> Named {
        Named { name: self.shown[column].clone(), term: self.columns[column].term.clone() }
    }

    fn find(&self, name: &str, exact: bool) -> Result<Option<Named>> {
        let found = find(name, &self.columns, exact)?.map(|column| self.named(column));
        Ok(found.or_else(|| (name == "_row").then(|| self.row())))
    }
}

fn find(name: &str, columns: &[Named], exact: bool) -> Result<Option<usize>> {
    let mut known = columns.iter().map(|column| column.name.as_str());
    if exact { Ok(known.position(|other| other == name)) } else { names::find(name, known) }
}

impl Scope {
    pub fn of(position: usize, input: &Input) -> Self {
        let field = |(column, stored): (usize, &super::Column)| Named {
            name: stored.name.clone(),
            term: Term { source: Source::Field { input: position, column }, ty: stored.ty.clone() },
        };
        let columns: Vec<_> = input.table.columns.iter().enumerate().map(field).collect();
        let shown = input.table.names().map(String::from).collect();
        Self {
            inputs: vec![Visible { position, alias: input.alias.clone(), columns: columns.clone(), shown }],
            columns,
        }
    }

    pub fn input(&self, alias: &str, exact: bool) -> Option<&Visible> {
        let found = self.inputs.iter().find(|input| input.alias == alias);
        found.or_else(|| self.inputs.iter().find(|input| !exact && input.alias.eq_ignore_ascii_case(alias)))
    }

    pub fn resolve(&self, reference: &str) -> Result<Named> {
        for exact in [true, false] {
            if let Some(column) = find(reference, &self.columns, exact)? {
                return Ok(self.columns[column].clone());
            }
            if let Some((alias, name)) = reference.split_once('.').or_else(|| reference.split_once("::"))
                && let Some(input) = self.input(alias, exact)
                && let Some(found) = input.find(name, exact)?
            {
                return Ok(found);
            }
        }
        if let ("_row", [only]) = (reference, self.inputs.as_slice()) {
            return Ok(only.row());
        }
        let own =
            self.inputs.iter().flat_map(|input| input.columns.iter().map(|c| format!("{}.{}", input.alias, c.name)));
        let own: Vec<_> = own.filter(|_| reference.contains('.')).collect();
        let known = self.columns.iter().map(|column| column.name.as_str()).chain(own.iter().map(String::as_str));
        let aliases = self.inputs.iter().map(|input| input.alias.as_str()).collect::<Vec<_>>().join(", ");
        let hint = names::suggest(reference, known);
        Err(Code::UnknownColumn.because(format!("There is no column {} in {aliases}. {hint}", quoted(reference))))
    }

    pub fn expression(&self, sql: &str, pointer: String, checker: &dyn Checker) -> Result<Term> {
        let mut arguments = Vec::new();
        let ty = checker.check(sql, &mut |parts| {
            let term = self.resolve(&parts.join("."))?.term;
            arguments.push(term.clone());
            Ok(term.ty)
        });
        let ty = ty.map_err(|e| e.at(&pointer))?;
        // A bare column keeps its spelling.
        if let [only] = arguments.as_slice()
            && self.resolve(&sql.trim().replace('"', "")).is_ok_and(|named| named.term == *only)
        {
            return Ok(only.clone());
        }
        Ok(Term { source: Source::Expression(Arc::new(Expression { sql: sql.into(), arguments, pointer })), ty })
    }

    pub fn predicate(&self, sql: Option<&String>, pointer: String, checker: &dyn Checker) -> Result<Option<Term>> {
        let Some(sql) = sql else { return Ok(None) };
        let term = self.expression(sql, pointer.clone(), checker)?;
        if term.ty.kind() == Kind::Boolean || term.ty.empty {
            return Ok(Some(term));
        }
        let kind = names::word(term.ty.kind());
        let detail = format!("{} gives {kind}, not true or false. Compare it with something.", quoted(sql));
        Err(Code::InvalidExpression.because(detail).at(pointer))
    }

    pub fn side(&self, side: &KeySide, pointer: String, checker: &dyn Checker) -> Result<Named> {
        match side {
            KeySide::Name(name) => self.resolve(name).map_err(|e| e.at(pointer)),
            KeySide::Full(computed) => {
                let term = self.expression(&computed.expr, pointer + "/expr", checker)?;
                Ok(Named { name: computed.expr.clone(), term })
            }
        }
    }
}
