//! How much memory some nodes ask for, and how what they get is divided among them.

use std::collections::HashMap;

use super::node::Node;
use crate::engine::exec::pipeline::BATCH_BYTES;
use crate::runtime::parallel;

/// A thread has in hand a block, the index of its cells, its vectors before and after each step, and the encoded
/// rows. This allows for a block that grows to 32 times its size on the way, as one of very short cells does.
const THREAD_BYTES: usize = 32 * BATCH_BYTES;
/// A row that is larger than a batch should be is held so many times: as its block, a value, a key, the output
/// and the preview.
const LARGE_ROW_COPIES: usize = 5;
/// Past this size a block is mostly one row.
const LARGE_BATCH_BYTES: usize = 8 * BATCH_BYTES;
/// Small inputs need working memory only in proportion: so many times their size, and this much at the least.
const WORKING_COPIES: usize = 8;
const LEAST_WORKING_BYTES: usize = 1 << 20;

/// What one thread needs for rows whose largest batch has this size.
pub fn thread_bytes(largest_batch: usize) -> usize {
    THREAD_BYTES
        + if largest_batch > LARGE_BATCH_BYTES {
            LARGE_ROW_COPIES * largest_batch
        } else {
            0
        }
}

/// The memory that a tree would like.
pub struct MemoryEstimate {
    /// By the id of each node that holds rows.
    wanted: Vec<(usize, usize)>,
    /// For the batches on their way.
    working_bytes: usize,
    thread_bytes: usize,
}

impl MemoryEstimate {
    /// `sink_bytes` is what each thread needs for whatever takes the tree's rows.
    pub fn new(tree: &Node, sink_bytes: usize) -> Self {
        let nodes = tree.local_nodes().into_iter();
        let thread_bytes = thread_bytes(tree.estimate.largest_batch);
        let moved_bytes = tree.estimate.bytes().max(tree.estimate.stored_bytes as usize);
        // As many batches may wait for their turn at the sink as the threads have in hand.
        let for_all_threads = (2 * thread_bytes + sink_bytes) * parallel::cores();
        Self {
            wanted: nodes
                .map(|node| (node.id, node.wanted_memory()))
                .filter(|(_, bytes)| *bytes > 0)
                .collect(),
            working_bytes: (LEAST_WORKING_BYTES + WORKING_COPIES * moved_bytes).min(for_all_threads),
            thread_bytes,
        }
    }

    pub fn total(&self) -> usize {
        self.working_bytes + self.wanted.iter().map(|(_, bytes)| bytes).sum::<usize>()
    }

    /// Such rows cannot be made smaller by spilling.
    pub fn has_large_rows(&self) -> bool {
        self.thread_bytes > THREAD_BYTES
    }

    pub fn budget(&self, granted: usize) -> Budget {
        // Two threads with rows of a usual size fit in what the program is allowed on top of its limit.
        let least_threads = if self.has_large_rows() { 1 } else { 2 };
        let threads = if granted >= self.total() {
            usize::MAX
        } else {
            (granted / (2 * self.thread_bytes)).max(least_threads)
        };
        // Where memory is short, spilling costs more than a thread that waits, so the operators keep two thirds.
        let held_bytes = granted - self.working_bytes.min(granted / 3);
        let (ids, wanted): (Vec<_>, Vec<_>) = self.wanted.iter().copied().unzip();
        Budget {
            threads: threads.min(parallel::cores()),
            shares: ids.into_iter().zip(fair_shares(&wanted, held_bytes)).collect(),
        }
    }
}

pub struct Budget {
    threads: usize,
    shares: HashMap<usize, usize>,
}

impl Budget {
    pub fn threads(&self) -> usize {
        self.threads
    }

    pub fn share(&self, id: usize) -> usize {
        self.shares.get(&id).copied().unwrap_or(0)
    }
}

/// Divides `total` so that small wants are met in full, and large ones get equal parts of the rest. What is left
/// over is divided evenly too, since every want is only an estimate.
fn fair_shares(wanted: &[usize], total: usize) -> Vec<usize> {
    let mut smallest_first: Vec<_> = (0..wanted.len()).collect();
    smallest_first.sort_by_key(|position| wanted[*position]);
    let mut shares = vec![0; wanted.len()];
    let mut left_over = total;
    for (served, position) in smallest_first.into_iter().enumerate() {
        shares[position] = wanted[position].min(left_over / (wanted.len() - served));
        left_over -= shares[position];
    }
    shares.iter().map(|share| share + left_over / wanted.len()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_wants_are_met_and_large_ones_share_the_rest() {
        assert_eq!(fair_shares(&[500, 10, 900], 110), [50, 10, 50]);
        assert_eq!(fair_shares(&[10, 20], 130), [60, 70]);
        assert_eq!(fair_shares(&[], 100), [0; 0]);
    }

    #[test]
    fn the_shares_never_exceed_the_total() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let wanted: Vec<_> = (0..rng.usize(1..6)).map(|_| rng.usize(..1000)).collect();
            let total = rng.usize(..3000);
            let given: usize = fair_shares(&wanted, total).iter().sum();
            assert!(given <= total && total - given < wanted.len());
        }
    }
}
