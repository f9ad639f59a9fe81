//! What a group makes of each vector of its rows, and how that is done for rows that are in order and at hand.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow::datatypes::DataType;

use crate::engine::keys::KeySet;
use crate::expression::{Accumulator, GroupStates, Grouping};
use crate::formats::batch::{Batch, Vector};
use crate::model::Result;

/// Reducing rows pays where it leaves no more than this share of them.
pub const PAYING_SHARE: f64 = 0.75;
/// After a chunk for which it did not, so many go on as they are.
const UNREDUCED_CHUNKS: usize = 15;

/// For each vector before the key. One without an accumulator is taken from a group's first row.
#[derive(Clone)]
pub struct Accumulators(pub Arc<[Option<PlacedAccumulator>]>);

#[derive(Clone)]
pub struct PlacedAccumulator {
    pub accumulator: Accumulator,
    /// The type of its states.
    pub data: DataType,
    /// Where its aggregate stands in the job's body.
    pub pointer: String,
}

impl PlacedAccumulator {
    pub fn in_place(&self) -> Option<Box<dyn GroupStates>> {
        self.accumulator.in_place(&self.data)
    }

    /// Whether its states are counts of rows. Sums of values are wider.
    pub fn is_count(&self) -> bool {
        matches!(self.accumulator, Accumulator::Add) && self.data == DataType::Int64
    }
}

impl Accumulators {
    /// The position of the key.
    pub fn key(&self) -> usize {
        self.0.len()
    }

    /// Reduces chunks for as long as that pays.
    pub fn combiner(&self) -> impl Fn(Vec<Batch>) -> Result<Vec<Batch>> + Sync {
        let unreduced = AtomicUsize::new(0);
        move |chunk| {
            if unreduced
                .fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1))
                .is_ok()
            {
                return Ok(chunk);
            }
            let rows = Batch::concat(chunk)?;
            let reduced = self.reduce(&rows)?;
            if reduced.rows() as f64 > rows.rows() as f64 * PAYING_SHARE {
                unreduced.store(UNREDUCED_CHUNKS, Relaxed);
            }
            Ok(vec![reduced])
        }
    }

    pub fn reduce(&self, rows: &Batch) -> Result<Batch> {
        let (of_rows, first_rows) = KeySet::default().insert_noting_new(rows.array(self.key()));
        if first_rows.len() == rows.rows() {
            return Ok(rows.clone());
        }
        let groups = Grouping::new(&of_rows, first_rows.len());
        let reduced = |(position, vector): (usize, &Vector)| match self.0.get(position) {
            Some(Some(PlacedAccumulator {
                accumulator, pointer, ..
            })) => {
                let states = accumulator.reduce(vector.array(), groups);
                states.map(Vector::Array).map_err(|error| error.at(pointer))
            }
            _ => vector.take(&first_rows),
        };
        let vectors = rows.vectors().iter().enumerate().map(reduced).collect::<Result<_>>()?;
        Ok(Batch::new(vectors, groups.count))
    }
}
