//! What a window function computes, apart from the expressions that it reads.

use arrow::compute::SortOptions;

/// A function of a row's place in its partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ranking {
    RowNumber,
    Rank,
    DenseRank,
    PercentRank,
    CumeDist,
    /// With the count of buckets.
    Ntile(usize),
}

impl Ranking {
    pub fn is_fraction(self) -> bool {
        matches!(self, Self::PercentRank | Self::CumeDist)
    }

    /// Whether a row's value stays the same without the rows after it.
    pub fn ignores_later_rows(self) -> bool {
        matches!(self, Self::RowNumber | Self::Rank | Self::DenseRank)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum WindowFunction {
    Ranking(Ranking),
    /// The first argument in one row of the frame. Where there is no such row, any second argument in the current row.
    /// `lag` and `lead` are this too, with a frame of all rows before or after the current one.
    Value {
        /// From 1 for the first row, and from -1 for the last.
        nth: isize,
        ignores_nulls: bool,
    },
    Aggregate {
        name: String,
        has_filter: bool,
    },
}

/// The first or the last row of a frame. An offset before the current row is negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FrameBound {
    Unbounded,
    Rows(isize),
    /// In groups of *peers*, which are rows that tie in the window's order. `RANGE`'s `CURRENT ROW` is 0 of these.
    Groups(isize),
    /// By the value of the one key of the order. Its offset is an expression.
    Range {
        is_following: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub start: FrameBound,
    pub end: FrameBound,
}

impl Frame {
    /// That of a window which names none.
    pub const RUNNING: Self = Self {
        start: FrameBound::Unbounded,
        end: FrameBound::Groups(0),
    };

    pub fn bounds(self) -> [FrameBound; 2] {
        [self.start, self.end]
    }
}

/// A call with `OVER`. Its operands are the arguments with any filter, the keys of the partition, those of the order,
/// and the offset of each [`FrameBound::Range`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WindowCall {
    pub function: WindowFunction,
    pub frame: Frame,
    pub arguments: usize,
    pub partition_keys: usize,
    pub order: Vec<SortOptions>,
}

impl WindowCall {
    /// The four kinds of its operands.
    pub fn split<'a, T>(&self, operands: &'a [T]) -> [&'a [T]; 4] {
        let (arguments, rest) = operands.split_at(self.arguments);
        let (partition, rest) = rest.split_at(self.partition_keys);
        let (order, offsets) = rest.split_at(self.order.len());
        [arguments, partition, order, offsets]
    }
}

/// Only the rows of each partition whose ranking is at most `count` are wanted.
#[derive(Clone, Copy, Debug)]
pub struct RankLimit {
    /// It [ignores later rows](Ranking::ignores_later_rows).
    pub ranking: Ranking,
    pub count: usize,
}
