//! Reduces any range of some states, from as many nodes as the logarithm of its length. Nothing is ever subtracted,
//! and the nodes come in the order of their rows, so it serves every accumulator.

use std::ops::Range;

use arrow::array::{Array, ArrayRef};

use super::gather::{self, Gather};
use crate::engine::exec::pipeline::BATCH_BYTES;
use crate::expression::{Accumulator, Grouping};
use crate::formats::arrays;
use crate::formats::spans::NO_ROW;
use crate::model::Result;

pub struct SegmentTree {
    accumulator: Accumulator,
    /// The leaves, and then each level in turn. A node has two of the level below it.
    nodes: ArrayRef,
    node_bytes: Vec<u32>,
    /// The first node of each level.
    levels: Vec<usize>,
    /// The leaves that are not null, where the accumulator collects. A node is then as large as its leaves together,
    /// so there are only those.
    collected: Option<Vec<u32>>,
}

impl SegmentTree {
    /// It is built for ranges of up to `longest` leaves.
    pub fn new(accumulator: &Accumulator, leaves: ArrayRef, longest: usize) -> Result<Self> {
        let collected = accumulator.collects().then(|| match leaves.logical_nulls() {
            Some(nulls) => Vec::from_iter(nulls.inner().set_indices_u32()),
            None => Vec::from_iter(0..leaves.len() as u32),
        });
        let (mut nodes, mut levels) = (vec![leaves], vec![0]);
        while collected.is_none() && (longest >> levels.len()) > 1 {
            let below = &nodes[levels.len() - 1];
            let count = below.len() / 2;
            let of_rows = Vec::from_iter((0..2 * count as u32).map(|node| node / 2));
            let pairs = Grouping::new(&of_rows, count);
            let level = accumulator.reduce(&below.slice(0, 2 * count), pairs)?;
            levels.push(levels[levels.len() - 1] + below.len());
            nodes.push(level);
        }
        let nodes = gather::concat(&nodes)?;
        let mut node_bytes = vec![0; nodes.len()];
        arrays::add_row_bytes(&nodes, &mut node_bytes);
        Ok(Self {
            accumulator: accumulator.clone(),
            nodes,
            node_bytes,
            levels,
            collected,
        })
    }

    /// Adds the nodes that together have these leaves.
    fn cover(&self, leaves: &Range<usize>, nodes: &mut Vec<u32>) {
        if let Some(collected) = &self.collected {
            let before = |leaf: usize| collected.partition_point(|earlier| (*earlier as usize) < leaf);
            nodes.extend_from_slice(&collected[before(leaves.start)..before(leaves.end)]);
            return;
        }
        let mut start = leaves.start;
        while start < leaves.end {
            let fitting = start.trailing_zeros().min((leaves.end - start).ilog2());
            let level = (fitting as usize).min(self.levels.len() - 1);
            nodes.push((self.levels[level] + (start >> level)) as u32);
            start += 1 << level;
        }
    }

    /// Adds the state of each range of leaves to `states`. That of an empty one is null.
    pub fn reduce(&self, ranges: &[Range<usize>], states: &mut Gather) -> Result<()> {
        let mut rest = ranges;
        while !rest.is_empty() {
            let (mut nodes, mut of_nodes, mut of_ranges) = (Vec::<u32>::new(), Vec::<u32>::new(), Vec::<u32>::new());
            let (mut count, mut bytes) = (0_u32, 0);
            for same in rest.chunk_by(|range, next| range == next) {
                let first = nodes.len();
                self.cover(&same[0], &mut nodes);
                let sizes = nodes[first..]
                    .iter()
                    .map(|node| self.node_bytes[*node as usize] as usize);
                bytes += sizes.sum::<usize>();
                // An accumulator needs a row in each group.
                if nodes.len() == first {
                    nodes.push(NO_ROW);
                }
                of_nodes.resize(nodes.len(), count);
                of_ranges.resize(of_ranges.len() + same.len(), count);
                count += 1;
                if bytes > BATCH_BYTES {
                    break;
                }
            }
            let groups = Grouping::new(&of_nodes, count as usize);
            let reduced = self.accumulator.reduce(&gather::take(&self.nodes, &nodes)?, groups)?;
            states.add(&reduced, &of_ranges)?;
            rest = &rest[of_ranges.len()..];
        }
        Ok(())
    }
}
