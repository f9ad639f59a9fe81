//! What one join takes from each side, and what it makes of their rows.

use arrow::array::{BinaryArray, new_empty_array};
use arrow::datatypes::DataType;

use super::asof;
use super::range::Bounds;
use super::witness::{Flag, Witness};
use crate::engine::context::Stop;
use crate::engine::flow::{self, Drive};
use crate::engine::keys::KeyMaker;
use crate::engine::scan::Supply;
use crate::engine::terms::{Computed, Getter, Holds, Slot, Slots};
use crate::formats::batch::{Batch, Part};
use crate::formats::spans::Spans;
use crate::model::plan::{Axis, Input, Join, Source, Term};
use crate::model::spec::{JoinKind, Multiple};
use crate::model::{Error, Result};

pub const LEFT: usize = 0;
pub const RIGHT: usize = 1;

/// A side's batches have the carried slots, then the key, then any as-of position, then any row numbers.
pub struct Side {
    pub carried: Slots,
    keys: KeyMaker,
    axis: Option<(Getter, Axis)>,
}

impl Side {
    pub fn key_part(&self) -> usize {
        self.carried.len()
    }

    /// The slots that its batches are made from.
    pub fn slots(&self) -> Slots {
        let mut slots = self.carried.clone();
        self.keys.needs(&mut slots);
        self.axis.iter().for_each(|(getter, _)| getter.needs(&mut slots));
        slots
    }

    fn keyed(&self, slots: &Slots, batch: &Batch) -> Result<Batch> {
        let keyed = Batch { parts: batch.parts[..self.carried.len()].to_vec(), rows: batch.rows }
            .with(self.keys.keys(slots, batch)?);
        self.axis.iter().try_fold(keyed, |keyed, (getter, axis)| {
            Ok(keyed.with(asof::positions(&getter.get(slots, batch)?, *axis)?))
        })
    }

    pub fn feed(&self, supply: Supply, has_rows: &Flag, drive: Drive) -> Result<()> {
        let slots = self.slots();
        let keyed = |batch: &Batch| {
            has_rows.set_if(|| batch.rows > 0);
            self.keyed(&slots, batch)
        };
        flow::map(&|drive| supply(&slots, drive), &keyed, drive)
    }

    /// A batch of this side, without rows.
    pub fn blank(&self, inputs: &[Input]) -> Result<Batch> {
        let (slots, empty) = (self.slots(), |data: &DataType| Part::Array(new_empty_array(data)));
        let part = |slot: &Slot| match slot.holds {
            Holds::Span(stretch) => Part::Spans(Spans::of_binary(&BinaryArray::new_null(0), stretch.columns().count())),
            Holds::Text(_) => empty(&DataType::Utf8),
            Holds::Value(column) => empty(&inputs[slot.input].table.columns[column].ty.data),
            Holds::Row => empty(&DataType::Int64),
        };
        self.keyed(&slots, &Batch { parts: slots.iter().map(part).collect(), rows: 0 })
    }
}

pub struct Condition {
    pub test: Getter,
    pub slots: Slots,
    pub parts: Vec<(usize, usize)>,
    pub bounds: Bounds,
}

pub struct Recipe<'a> {
    pub join: &'a Join,
    pub witness: Witness,
    pub sides: [Side; 2],
    /// The side and the part that each part of the output comes from.
    pub outputs: Vec<(usize, usize)>,
    pub condition: Option<Condition>,
}

pub fn key_maker(join: &Join, side: usize, stop: &Stop) -> Result<KeyMaker> {
    KeyMaker::new(join, side, |_| true, stop)
}

impl<'a> Recipe<'a> {
    /// `right` is the position of the input that the join adds.
    pub fn new(join: &'a Join, right: usize, wanted: &Slots, stop: &Stop) -> Result<Self> {
        let test = join.condition.as_ref().map(|term| Getter::value(term, stop)).transpose()?;
        let mut tested = Slots::default();
        test.iter().for_each(|test| test.needs(&mut tested));
        let side_of = |slot: &Slot| usize::from(slot.input == right);
        let side = |side: usize| {
            let carried = wanted.iter().chain(&tested).filter(|slot| side_of(slot) == side).copied().collect();
            let axis = join
                .asof
                .as_ref()
                .map(|asof| Getter::value([&asof.left, &asof.right][side], stop).map(|getter| (getter, asof.axis)));
            Ok::<_, Error>(Side { carried, keys: key_maker(join, side, stop)?, axis: axis.transpose()? })
        };
        let sides = [side(LEFT)?, side(RIGHT)?];
        let parts = |slots: &Slots| {
            slots
                .iter()
                .filter_map(|slot| Some((side_of(slot), sides[side_of(slot)].carried.get_index_of(slot)?)))
                .collect()
        };
        let is_right =
            |term: &Term| matches!(term.source, Source::Field { input, .. } | Source::Row { input } if input == right);
        let mut bounds = [None, None];
        if let (Some(Getter::Sql(sql)), None) = (&test, &join.asof) {
            for (slot, bound) in bounds.iter_mut().zip(sql.compiled.bounds(&is_right)) {
                *slot = bound
                    .map(|bound| Ok::<_, Error>([Computed::new(bound.left, stop)?, Computed::new(bound.right, stop)?]))
                    .transpose()?;
            }
        }
        let condition = test.map(|test| Condition { test, parts: parts(&tested), slots: tested.clone(), bounds });
        Ok(Self { join, witness: Witness::default(), outputs: parts(wanted), sides, condition })
    }

    /// Whether either side can be the one that is held in memory.
    pub fn is_symmetric(join: &Join) -> bool {
        join.multiple == Multiple::All && join.asof.is_none() && join.condition.is_none()
    }

    /// Whether a side's rows are kept where they have no match.
    pub fn keeps_lone(&self, side: usize) -> bool {
        [JoinKind::keeps_lone_left, JoinKind::keeps_lone_right][side](self.join.kind)
    }
}
