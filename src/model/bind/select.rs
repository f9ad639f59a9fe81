//! Binds `select`: the result's columns and their names.

use std::collections::HashSet;

use super::invalid;
use super::scope::Scope;
use crate::model::error::quoted;
use crate::model::spec::{JobSpec, Naming, SelectSpec};
use crate::model::term::{Named, Source};
use crate::model::{Code, Result, limits, names};

pub fn bind(spec: &JobSpec, scope: &Scope) -> Result<Vec<Named>> {
    let everything = [SelectSpec::Name("*".into())];
    let mut select = Vec::new();
    let mut taken = HashSet::new();
    for (position, item) in spec.select.as_deref().unwrap_or(&everything).iter().enumerate() {
        let pointer = format!("/select/{position}");
        for named in bind_item(item, spec.naming, scope, &pointer).map_err(|error| error.at(&pointer))? {
            if !taken.insert(named.name.clone()) {
                let detail = format!(
                    "Two output columns are called {}. Rename one with \"as\".",
                    quoted(&named.name)
                );
                return Err(invalid(detail).at(pointer));
            }
            select.push(named);
        }
        if select.len() > limits::COLUMNS {
            return Err(Code::TooLarge.because("The result would have more than 10,000 columns. Select fewer."));
        }
    }
    if select.is_empty() {
        return Err(invalid(
            "select is empty. Name a column, or leave select out to get them all.",
        ));
    }
    Ok(select)
}

fn bind_item(item: &SelectSpec, naming: Naming, scope: &Scope, pointer: &str) -> Result<Vec<Named>> {
    let item = match item {
        SelectSpec::Name(reference) => return expand(reference, naming, scope),
        SelectSpec::Full(item) => item,
    };
    if item.name.as_ref().is_some_and(|name| name.trim().is_empty()) {
        return Err(invalid("\"as\" is empty. Give the column a name."));
    }
    let (name, term) = match (&item.column, &item.expr, &item.name) {
        (Some(reference), None, None) => return expand(reference, naming, scope),
        (Some(reference), None, Some(name)) => (name, scope.resolve(reference)?.term),
        (None, Some(sql), Some(name)) => (name, scope.expression(sql, &format!("{pointer}/expr"))?),
        (None, Some(_), None) => return Err(invalid("A computed column needs a name. Add \"as\".")),
        _ => return Err(invalid("An item of select has either \"column\" or \"expr\".")),
    };
    Ok(vec![Named {
        name: name.clone(),
        term,
    }])
}

/// The columns that `*`, `alias.*` or one reference stands for, under their final names.
fn expand(reference: &str, naming: Naming, scope: &Scope) -> Result<Vec<Named>> {
    let starred_input = reference.strip_suffix(".*").and_then(|alias| scope.input(alias));
    let mut columns = match (starred_input, naming) {
        (Some(input), _) => input.columns_as_shown().collect(),
        _ if reference != "*" => vec![scope.resolve(reference)?],
        (None, Naming::Suffix) => scope.columns().to_vec(),
        // No key is merged under this naming, so every input has all of its own columns.
        (None, Naming::Qualified) => {
            let own = scope.inputs().iter().flat_map(|input| input.columns_as_shown());
            let indicators = scope
                .columns()
                .iter()
                .filter(|named| matches!(named.term.source, Source::Indicator { .. }));
            own.chain(indicators.cloned()).collect()
        }
    };
    if naming == Naming::Qualified {
        for named in &mut columns {
            if let Some(name) = scope.qualified_name(&named.term) {
                named.name = name;
            }
        }
    }
    Ok(columns)
}

/// The position of an output column, by its own name or by a reference to what it shows.
pub fn position(name: &str, select: &[Named], scope: &Scope) -> Result<usize> {
    names::require(name, select.iter().map(|named| named.name.as_str()), "the output").or_else(|unknown| {
        let meant = scope.resolve(name).ok();
        meant
            .and_then(|meant| select.iter().position(|named| named.term == meant.term))
            .ok_or(unknown)
    })
}
