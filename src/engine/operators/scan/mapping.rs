//! Where a segment has its table's columns, and which of its own a scan reads.

use std::collections::HashMap;

use arrow::datatypes::DataType;

use super::late_reader::Bounds;
use crate::engine::exec::layout::Slot;
use crate::model::dataset::{Segment, Table};
use crate::model::expr::ExprKind;
use crate::model::reading::Notation;
use crate::model::{Column, Type};

/// Where a segment has one of the table's columns.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Stored(usize),
    /// It has it as text that was in doubt, and other segments have shown the notation.
    Settled(usize, Notation),
    /// It does not, and all its rows have this text, or null.
    Constant(Option<&'a str>),
}

pub struct SegmentMapping<'a> {
    pub segment: &'a Segment,
    /// For each of the table's columns.
    pub places: Vec<Place<'a>>,
    /// A column that is read is converted to a type that some of its values may not fit.
    pub may_fail: bool,
    /// Its columns that are read, in their order.
    pub used: Vec<usize>,
}

/// The columns of the table that a slot is read from.
fn columns_of(slot: &Slot) -> &[usize] {
    match slot {
        Slot::Cells { columns, .. } => columns,
        Slot::Value(expr) | Slot::Text(expr) => match &expr.kind {
            ExprKind::Column { column, .. } => std::slice::from_ref(column),
            _ => &[],
        },
        _ => &[],
    }
}

fn stored_columns(places: &[Place], slots: &[&Slot]) -> Vec<usize> {
    let read = slots.iter().copied().flat_map(columns_of);
    let mut stored = Vec::from_iter(read.filter_map(|column| match places[*column] {
        Place::Stored(stored) | Place::Settled(stored, _) => Some(stored),
        Place::Constant(_) => None,
    }));
    stored.sort_unstable();
    stored.dedup();
    stored
}

/// Whether each value that a segment has stored as the type `own` surely fits the type `wider`.
fn always_fits(own: &Type, wider: &Type) -> bool {
    own.data == wider.data || own.empty || wider.data.is_numeric() || wider.data == DataType::Utf8
}

/// Whether the integers that one type is stored as mean the same in another.
fn has_same_units(own: &DataType, wider: &DataType) -> bool {
    match (own, wider) {
        (DataType::Decimal128(_, scale), DataType::Decimal128(_, wider_scale)) => scale == wider_scale,
        _ => own == wider || own.is_integer() && wider.is_integer(),
    }
}

impl<'a> SegmentMapping<'a> {
    /// `source` takes the place of the table's last column. `slots` are all that may be read.
    pub fn new(table: &Table, segment: &'a Segment, source: Option<Place<'a>>, slots: &[&Slot]) -> Self {
        let by_name: HashMap<_, usize> = segment
            .columns
            .iter()
            .map(|column| column.name.as_str())
            .zip(0..)
            .collect();
        let place = |column: &Column| match (by_name.get(column.name.as_str()), column.ty.settled) {
            (None, _) => Place::Constant(None),
            (Some(&position), Some(notation)) if segment.columns[position].ty.rivalry().is_some() => {
                Place::Settled(position, notation)
            }
            (Some(&position), _) => Place::Stored(position),
        };
        let mut places = Vec::from_iter(table.columns.iter().map(place));
        if let Some((last, source)) = places.last_mut().zip(source) {
            *last = source;
        }
        let may_fail = |column: &usize| match places[*column] {
            Place::Stored(stored) => !always_fits(&segment.columns[stored].ty, &table.columns[*column].ty),
            Place::Settled(..) => true,
            Place::Constant(_) => false,
        };
        let may_fail = slots.iter().copied().flat_map(columns_of).any(may_fail);
        Self {
            segment,
            may_fail,
            used: stored_columns(&places, slots),
            places,
        }
    }

    /// The segment's columns that these slots are read from, in their order.
    pub fn stored_columns(&self, slots: &[&Slot]) -> Vec<usize> {
        stored_columns(&self.places, slots)
    }

    /// The segment's column, for a slot that has the values of just that one.
    pub fn stored_column(&self, slot: &Slot) -> Option<usize> {
        match *columns_of(slot) {
            [column] => match self.places[column] {
                Place::Stored(stored) => Some(stored),
                Place::Settled(..) | Place::Constant(_) => None,
            },
            _ => None,
        }
    }

    /// A slot's bounds, from those that `of_stored` knows of the segment's columns.
    pub fn bounds(&self, slot: &Slot, of_stored: impl Fn(usize) -> Option<Bounds>) -> Bounds {
        let known = || {
            let stored = self.stored_column(slot)?;
            let bounds = of_stored(stored)?;
            let own = &self.segment.columns[stored].ty.data;
            // A large unsigned integer is stored as a negative one.
            let is_in_order = !own.is_unsigned_integer() || *bounds.range.start() >= 0;
            (is_in_order && has_same_units(own, &slot.data_type()?)).then_some(bounds)
        };
        known().unwrap_or(Bounds {
            range: i64::MIN..=i64::MAX,
            may_be_null: true,
        })
    }
}
