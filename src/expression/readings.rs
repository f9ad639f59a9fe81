//! Operands whose cells are more than their type says: text that spells values, and columns in doubt.

use std::sync::Arc;

use arrow::datatypes::DataType;

use super::call::kernel;
use super::tree::ExpressionNode;
use super::types::SqlType;
use super::{columns, literal};
use crate::formats::value::plain::{Moment, Number};
use crate::formats::value::{amount, local, notation, nulls};
use crate::model::doubt::{Cause, Use};
use crate::model::meeting::{self, Conversion};
use crate::model::reading::{Notation, Reading};
use crate::model::side::Sides;
use crate::model::{Result, Type};

impl ExpressionNode {
    /// It gives the cells of a column of this type.
    pub fn with_cells(self, ty: &Type) -> Self {
        Self {
            cells: ty.has_readings().then(|| Arc::new(ty.clone())),
            ..self
        }
    }

    fn column_type(&self) -> Type {
        match &self.cells {
            Some(cells) => Type::clone(cells),
            None => Type::native(columns::stored_type(&self.ty)),
        }
    }

    pub fn reads_as(&self) -> Option<&Reading> {
        self.cells.as_ref()?.reads_as.as_deref()
    }

    pub fn admit(&self, used: Use) -> Result<()> {
        self.cells.as_ref().map_or(Ok(()), |cells| cells.admit(used))
    }

    /// The values that its cells spell.
    pub fn valued(self, used: Use) -> Result<Self> {
        let Some(cells) = self.cells.clone() else {
            return Ok(self);
        };
        if let Some(item) = self.item().filter(|item| item.cells.is_some()) {
            return self.with_each(item.valued(used)?);
        }
        match (cells.value_for(used)?, cells.usual_reading()) {
            (None, Some(&Reading { notation, .. })) if used == Use::Cast => self.in_plain_form(notation),
            (conversion, _) => self.read(conversion),
        }
    }

    /// Its cells as plain text, which a cast reads.
    pub fn in_plain_form(self, notation: Notation) -> Result<Self> {
        let plain = kernel(move |call| notation::plain_texts(&call.arguments[0], notation, false));
        self.converted(plain, SqlType::Text)
    }

    /// What it is told apart by.
    pub fn identity(self) -> Result<Self> {
        let conversion = self.cells.as_ref().map(|cells| cells.identity_for(Use::Group));
        self.read(conversion.transpose()?.flatten())
    }

    fn read(self, conversion: Conversion) -> Result<Self> {
        let Some(reading) = conversion else { return Ok(self) };
        let cells = match reading.notation {
            Notation::Utf8 => self,
            _ => self.cast(&SqlType::Text)?,
        };
        let ty = SqlType::of_column(&reading.ty);
        let values = kernel(move |call| columns::import(&notation::values(&call.arguments[0], &reading)?, call.grant));
        cells.converted(values, ty)
    }

    /// Whether text in quotes that it is compared with is more than that text.
    pub fn reads_literals(&self, is_order: bool) -> bool {
        let goes_by_value = |reading: &Reading| is_order || reading.notation != Notation::Plain || reading.may_overflow;
        self.cells.as_deref().is_some_and(|cells| {
            cells.reads_as.as_deref().is_some_and(goes_by_value)
                || cells.rivalry().is_some()
                || cells.usual_reading().is_some()
                || cells.is_caseless()
        })
    }

    fn literal_text(&self) -> Option<&str> {
        (self.ty == SqlType::Literal).then(|| self.value())?
    }
}

/// Two operands as they are compared. `is_order` is set for all comparisons but those of equality.
pub fn meet(left: ExpressionNode, right: ExpressionNode, is_order: bool) -> Result<(ExpressionNode, ExpressionNode)> {
    let has_binary = [&left, &right].iter().any(|node| node.ty == SqlType::Binary);
    let has_literal = left.ty == SqlType::Literal || right.ty == SqlType::Literal;
    if left.cells.is_none() && right.cells.is_none() && (!has_binary || has_literal) {
        return Ok((left, right));
    }
    let has_literals_for = |list: &ExpressionNode, other: &ExpressionNode| {
        list.item().is_some_and(|item| item.reads_literals(false))
            && other.constant_texts().is_some_and(|texts| !texts.is_empty())
    };
    if has_literals_for(&left, &right) || has_literals_for(&right, &left) {
        return Err(meeting::whole_lists());
    }
    let used = match left.columns().is_empty() || right.columns().is_empty() {
        _ if is_order => Use::Order,
        true => Use::Filter,
        false => Use::Key,
    };
    if let Some(text) = right.literal_text().filter(|_| left.ty == SqlType::Text) {
        return with_literal(left, text, used);
    }
    if let Some(text) = left.literal_text().filter(|_| right.ty == SqlType::Text) {
        return with_literal(right, text, used).map(|(right, left)| (left, right));
    }
    let types = [&left, &right].map(ExpressionNode::column_type);
    let conversions = meeting::meet(
        Sides {
            left: &types[0],
            right: &types[1],
        },
        used,
    )?;
    Ok((left.read(conversions.left)?, right.read(conversions.right)?))
}

/// A value and a list, as it is compared with each of the items.
pub fn meet_items(
    subject: ExpressionNode,
    list: ExpressionNode,
    is_order: bool,
) -> Result<(ExpressionNode, ExpressionNode)> {
    match list.item() {
        Some(item) if item.cells.is_some() => {
            let (subject, item) = meet(subject, item, is_order)?;
            Ok((subject, list.with_each(item)?))
        }
        Some(item) if item.ty.is_number() => meeting::check_units(subject.reads_as(), None).map(|()| (subject, list)),
        _ => Ok((subject, list)),
    }
}

/// Text in quotes is read as the column's cells are.
fn with_literal(column: ExpressionNode, text: &str, used: Use) -> Result<(ExpressionNode, ExpressionNode)> {
    let ty = column.column_type();
    ty.admit(used)?;
    let is_plain = Number::read(text.as_bytes()).is_some() || Moment::read(text.as_bytes()).is_some();
    let mut plain = Vec::new();
    if let Some(reading) = ty.reads_as.as_deref() {
        let has_value = match reading.notation {
            Notation::Plain => is_plain && used == Use::Order,
            Notation::Hours => local::hours(text).is_some() || used == Use::Order,
            notation => notation::plain_form(notation, text, &mut plain).is_some() || used == Use::Order,
        };
        if has_value {
            let unit = match reading.notation {
                Notation::Number(mark) => amount::number(text, mark, false, &mut plain).and_then(|marks| marks.unit),
                _ => None,
            };
            let own = Reading {
                unit: unit.map(String::from),
                ..reading.clone()
            };
            meeting::check_units(Some(reading), Some(&own))?;
            // A plain number has a point, whatever the column has.
            notation::plain_form(
                if is_plain { Notation::Plain } else { reading.notation },
                text,
                &mut plain,
            );
            return Ok((column.valued(used)?, literal::text(&String::from_utf8_lossy(&plain))));
        }
    } else if let Some(doubt) = ty.rivalry() {
        let is_written_alike = matches!(doubt.cause, Cause::Mark { mark, .. } if text.contains(mark));
        if is_plain && !is_written_alike {
            ty.admit(Use::MeetValues)?;
            return Ok((column, literal::text(text)));
        }
    }
    let alike = ty.identity_for(used)?.map(|reading| Reading::loose(reading.notation));
    let alike = alike.or_else(|| {
        ty.usual_reading()
            .map(|usual| Reading::loose(usual.notation))
            .filter(|_| is_plain)
    });
    Ok((column.read(alike.clone())?, literal::text(text).read(alike)?))
}

/// The operands of arithmetic. Amounts of two units may be multiplied, but not added.
pub fn addends(
    left: ExpressionNode,
    right: ExpressionNode,
    are_factors: bool,
) -> Result<(ExpressionNode, ExpressionNode)> {
    let has_unit = |node: &ExpressionNode| node.reads_as().is_some_and(|reading| reading.unit.is_some());
    if !(are_factors && has_unit(&left) && has_unit(&right)) {
        meeting::check_units(left.reads_as(), right.reads_as())?;
    }
    Ok((left.valued(Use::Arithmetic)?, right.valued(Use::Arithmetic)?))
}

/// Nodes of which each row takes one. Text that spells values becomes those, where another node has values.
pub fn choices(nodes: Vec<ExpressionNode>) -> Result<Vec<ExpressionNode>> {
    let has_numbers = nodes.iter().any(|node| node.ty.is_number());
    let choice = |node: ExpressionNode| match node.reads_as() {
        Some(reading) if has_numbers && reading.ty.kind().is_number() => node.valued(Use::Cast),
        _ => Ok(node),
    };
    nodes.into_iter().map(choice).collect()
}

/// The type of a column that has the cells of each of these nodes, which have one type.
pub fn chosen_cells(nodes: &[ExpressionNode]) -> Type {
    let Some(first) = nodes.iter().find_map(|node| node.cells.as_deref()) else {
        return Type::native(DataType::Null);
    };
    let cells = first.items.as_deref().unwrap_or(first);
    let reading = cells
        .reads_as
        .as_deref()
        .or(cells.rivalry().map(|doubt| &doubt.rivals()[0].reading));
    let is_like_the_cells = |text: &str| {
        let has_value = |reading: &Reading| match reading.notation {
            Notation::Plain => Number::read(text.as_bytes()).is_some() || Moment::read(text.as_bytes()).is_some(),
            notation => notation::plain_form(notation, text, &mut Vec::new()).is_some(),
        };
        nulls::is_marker(text.as_bytes()) || reading.is_none_or(has_value)
    };
    let adds_cells = |node: &&ExpressionNode| {
        let items = node.constant_texts().unwrap_or_default();
        !node.columns().is_empty()
            || node.ty == SqlType::Text && !node.value().is_none_or(is_like_the_cells)
            || items.iter().flatten().any(|item| !is_like_the_cells(item))
    };
    let types = nodes.iter().filter(adds_cells).map(ExpressionNode::column_type);
    types
        .reduce(|so_far, next| so_far.widen(&next).unwrap_or(so_far))
        .unwrap_or_else(|| first.clone())
}
