//! Makes batches of pairs of rows: to test a condition on them, and to hand them on.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array};
use arrow::datatypes::Int64Type;

use super::delta::Delta;
use super::mapping::{ColumnMapping, Origin};
use super::matcher::Search;
use super::observed::Observed;
use super::table::{BuildTable, NARROW_ROW_BYTES, RowSizes};
use crate::engine::exec::context::Control;
use crate::engine::exec::pipeline::{Flow, Push};
use crate::formats::batch::{self, Batch, Vector};
use crate::formats::spans::NO_ROW;
use crate::model::Result;
use crate::model::join::JoinType;
use crate::model::side::Side;

/// Pairs are tested and handed on so many at a time.
pub const BATCH_PAIRS: usize = 8192;
/// The same for pairs of wide rows, by their size.
const WIDE_BATCH_BYTES: usize = 1 << 20;
/// The ordinals of right rows without a match start here, past those of all left rows.
const AFTER_LEFT_ROWS: i64 = 1 << 62;

/// Rows of the probe side and of the build side. One of a pair may be [`NO_ROW`].
#[derive(Default)]
pub struct Pairs {
    probe: Vec<u32>,
    build: Vec<u32>,
}

impl Pairs {
    pub fn new(probe: Vec<u32>, build: Vec<u32>) -> Self {
        debug_assert_eq!(probe.len(), build.len());
        Self { probe, build }
    }

    #[inline]
    pub fn push(&mut self, probe: u32, build: u32) {
        self.probe.push(probe);
        self.build.push(build);
    }

    #[inline]
    pub fn extend(&mut self, probe: usize, build: &[u32]) {
        self.probe.extend(std::iter::repeat_n(probe as u32, build.len()));
        self.build.extend_from_slice(build);
    }

    pub fn is_full(&self) -> bool {
        self.probe.len() >= BATCH_PAIRS
    }

    fn iter(&self, range: Range<usize>) -> impl Iterator<Item = (u32, u32)> {
        self.probe[range.clone()]
            .iter()
            .copied()
            .zip(self.build[range].iter().copied())
    }

    fn clear(&mut self) {
        self.probe.clear();
        self.build.clear();
    }
}

/// By what the output is numbered, so that it can be put in order afterwards.
#[derive(Clone, Copy, PartialEq)]
pub enum Numbering {
    None,
    /// The left side is built, so its rows' positions are their order.
    ByBuildRow,
    /// Both sides were partitioned, and have ordinals.
    ByOrdinals,
}

/// What is the same for all batches that probe one table.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub mapping: &'a ColumnMapping,
    pub table: &'a BuildTable,
    /// Set where `table` is of an earlier version of its rows. No build row is then output alone.
    pub delta: Option<&'a Delta>,
    pub numbering: Numbering,
    pub observed: &'a Observed,
    pub control: &'a Control,
}

impl<'a> Setting<'a> {
    /// What its search is loaded with for a probing batch. Where it has none, each row's one match.
    pub fn groups(&self, batch: &Batch) -> Vec<u32> {
        let mut groups = self.table.groups(self.mapping, batch);
        if let Some(delta) = self.delta {
            groups.extend(delta.added().groups(self.mapping, batch));
        }
        groups
    }

    pub fn search(&self) -> Option<Box<dyn Search + 'a>> {
        match self.delta {
            Some(delta) => Some(delta.search(self.table, self.mapping)),
            None => self.table.search(),
        }
    }

    fn take(&self, position: usize, build_rows: &[u32]) -> Result<Vector> {
        match self.delta {
            Some(delta) => delta.take(self.table, position, build_rows),
            None => self.table.rows().vectors()[position].take(build_rows),
        }
    }

    fn has_narrow_rows(&self) -> bool {
        self.table.row_sizes().are_narrow() && self.delta.is_none_or(|delta| delta.added().row_sizes().are_narrow())
    }

    /// As [`RowSizes::get`].
    fn row_size(&self, build_row: u32) -> usize {
        let of_added = |delta: &Delta| delta.added().row_sizes().get(Delta::added_row(self.table, build_row));
        self.table.row_sizes().get(build_row) + self.delta.map_or(0, of_added)
    }
}

/// Works on the pairs of one probing batch.
pub struct Assembler<'a> {
    setting: Setting<'a>,
    batch: &'a Batch,
    row_sizes: RowSizes,
}

impl<'a> Assembler<'a> {
    pub fn new(setting: Setting<'a>, batch: &'a Batch) -> Self {
        Self {
            setting,
            batch,
            row_sizes: RowSizes::of(batch),
        }
    }

    /// Calls `visit` with a batch of the vectors `origins` for each run of the pairs, and with where that run is.
    fn for_each_batch(
        &self,
        pairs: &Pairs,
        origins: &[Origin],
        visit: &mut dyn FnMut(Batch, Range<usize>) -> Flow,
    ) -> Flow {
        let Setting { table, control, .. } = self.setting;
        control.stop().check()?;
        let all = 0..pairs.probe.len();
        let size = |(probe, build): (u32, u32)| self.row_sizes.get(probe) + self.setting.row_size(build);
        let sizes = || pairs.iter(all.clone()).map(size);
        control.spend(|| sizes().map(|size| size.max(NARROW_ROW_BYTES as usize)).sum())?;
        let runs = if self.row_sizes.are_narrow() && self.setting.has_narrow_rows() {
            vec![all.clone()]
        } else {
            batch::runs(sizes(), WIDE_BATCH_BYTES)
        };
        for run in runs.into_iter().filter(|run| !run.is_empty()) {
            let probe_rows = &pairs.probe[run.clone()];
            // Where every row has one partner, as is usual, the probing batch needs no copy.
            let is_whole_batch =
                probe_rows.len() == self.batch.rows() && probe_rows.iter().zip(0..).all(|(row, place)| *row == place);
            let vector = |&(side, position): &Origin| {
                if side == table.side() {
                    self.setting.take(position, &pairs.build[run.clone()])
                } else if is_whole_batch {
                    Ok(self.batch.vectors()[position].clone())
                } else {
                    self.batch.vectors()[position].take(probe_rows)
                }
            };
            visit(
                Batch::new(origins.iter().map(vector).collect::<Result<_>>()?, run.len()),
                run,
            )?;
        }
        Ok(())
    }

    /// Calls `passed` with each pair that meets the join's condition, in order, and leaves `pairs` empty.
    pub fn test(&self, pairs: &mut Pairs, mut passed: impl FnMut(u32, u32) -> Flow) -> Flow {
        match self.setting.mapping.condition() {
            None => pairs
                .iter(0..pairs.probe.len())
                .try_for_each(|(probe, build)| passed(probe, build))?,
            Some(condition) => self.for_each_batch(pairs, &condition.reads, &mut |batch, run| {
                for row in condition.predicate.passing_rows(&batch)? {
                    let pair = run.start + row as usize;
                    passed(pairs.probe[pair], pairs.build[pair])?;
                }
                Ok(())
            })?,
        }
        pairs.clear();
        Ok(())
    }

    /// Pushes the output rows of some pairs, and leaves `pairs` empty.
    pub fn output(&self, pairs: &mut Pairs, push: Push) -> Flow {
        let Setting {
            mapping,
            numbering,
            observed,
            ..
        } = self.setting;
        let is_match = |(probe, build)| mapping.join().kind == JoinType::Semi || probe != NO_ROW && build != NO_ROW;
        observed.note_match(|| pairs.iter(0..pairs.probe.len()).any(is_match));
        self.for_each_batch(pairs, mapping.output(), &mut |batch, run| match numbering {
            Numbering::None => push(batch),
            _ => push(batch.with(Arc::new(self.ordinals(pairs, run)))),
        })?;
        pairs.clear();
        Ok(())
    }

    fn ordinals(&self, pairs: &Pairs, run: Range<usize>) -> Int64Array {
        let Setting {
            mapping,
            table,
            numbering,
            ..
        } = self.setting;
        if numbering == Numbering::ByBuildRow {
            // Right rows without a match come in their order, which a stable sort keeps.
            let ordinal = |(_, left)| {
                if left == NO_ROW {
                    AFTER_LEFT_ROWS
                } else {
                    i64::from(left)
                }
            };
            return Int64Array::from_iter_values(pairs.iter(run).map(ordinal));
        }
        let of_side = |rows: &'a Batch, side| match rows.rows() {
            0 => &[][..],
            _ => rows.array(mapping.ordinal(side)).as_primitive::<Int64Type>().values(),
        };
        let left = of_side(self.batch, Side::Left);
        let right = of_side(table.rows(), Side::Right);
        let ordinal = |(probe, build): (u32, u32)| match probe {
            NO_ROW => AFTER_LEFT_ROWS + right[build as usize],
            _ => left[probe as usize],
        };
        Int64Array::from_iter_values(pairs.iter(run).map(ordinal))
    }
}
