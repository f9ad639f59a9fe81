//! What is expected of a node's rows, from the sizes in the catalog. It steers memory and strategies, never results.

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub rows: f64,
    /// The usual size of a row in memory.
    pub row_bytes: f64,
    /// The most that one batch may take, where one row is larger than batches aim to be.
    pub largest_batch: usize,
    /// The size of the stored tables that are read for it.
    pub stored_bytes: u64,
    pub certainty: Certainty,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Certainty {
    /// These are a table's rows.
    Exact,
    /// Some of them are dropped, and perhaps nearly all.
    AtMost,
    /// They come of a join, which may give any number.
    Guess,
}

impl Estimate {
    pub fn bytes(&self) -> usize {
        self.bytes_with(0)
    }

    /// With `row_overhead` more for each row. A product of large tables stops at a size that can still be added to.
    pub fn bytes_with(&self, row_overhead: usize) -> usize {
        const PETABYTE: f64 = 1e15;
        (self.rows * (self.row_bytes + row_overhead as f64)).min(PETABYTE) as usize
    }

    /// Of its rows and then the other's.
    pub fn followed_by(self, other: &Self) -> Self {
        Self {
            rows: self.rows + other.rows,
            row_bytes: self.row_bytes.max(other.row_bytes),
            largest_batch: self.largest_batch.max(other.largest_batch),
            stored_bytes: self.stored_bytes + other.stored_bytes,
            certainty: if other.certainty > self.certainty {
                other.certainty
            } else {
                self.certainty
            },
        }
    }

    pub fn thinned(self) -> Self {
        Self {
            certainty: if self.certainty == Certainty::Exact {
                Certainty::AtMost
            } else {
                self.certainty
            },
            ..self
        }
    }
}
