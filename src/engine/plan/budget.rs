//! How much memory some nodes ask for, and how what they get is divided among those that hold rows at the same moment.

use std::collections::HashMap;

use super::node::{Node, Operator};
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

/// The nodes that hold rows at one moment: the id of each, and the memory that it wants.
type Phase = Vec<(usize, usize)>;

/// The phases of a tree's run. A node runs its inputs one after another, so no phase has nodes of two of them.
#[derive(Default)]
struct Phases {
    /// Those that end before its first row is handed on.
    before_output: Vec<Phase>,
    with_output: Vec<Phase>,
}

impl Phases {
    /// `shared` has the phases in which each shared relation is computed, by its id.
    fn of(node: &Node, shared: &mut HashMap<usize, Vec<Phase>>) -> Self {
        let inputs = node.local_inputs();
        let mut phases = Self::of_inputs(node, shared);
        let own = Some((node.id, node.wanted_memory())).filter(|(_, bytes)| *bytes > 0);
        phases.with_output.iter_mut().for_each(|phase| phase.extend(own));
        if inputs.len() > 1 {
            // It may hold the rows of one input while it waits for the first of another.
            phases.before_output.iter_mut().for_each(|phase| phase.extend(own));
        }
        if inputs.is_empty() || node.operator.is_blocking() {
            phases.before_output.append(&mut phases.with_output);
            phases.with_output.push(Vec::from_iter(own));
        }
        phases
    }

    fn of_inputs(node: &Node, shared: &mut HashMap<usize, Vec<Phase>>) -> Self {
        let mut inputs = node.local_inputs().iter();
        let mut phases = Self::default();
        match node.operator {
            Operator::With(id) => {
                let of_rows = inputs.next().map(|rows| Self::of(rows, shared).all());
                shared.insert(id, of_rows.unwrap_or_default());
            }
            // Any use may be the first to run, and so have the rows computed.
            Operator::SharedScan { id, .. } => phases.before_output.clone_from(&shared[&id]),
            _ => {}
        }
        let is_union = matches!(node.operator, Operator::Union(_));
        for (position, input) in inputs.enumerate() {
            let of_input = Self::of(input, shared);
            if is_union && position > 0 {
                // The nodes above it may hold the rows of the earlier parts.
                phases.with_output.extend(of_input.all());
            } else {
                phases.before_output.extend(of_input.before_output);
                phases.with_output.extend(of_input.with_output);
            }
        }
        // Parts are often alike, and so are the phases that several uses bring.
        if is_union || matches!(node.operator, Operator::With(_)) {
            for list in [&mut phases.before_output, &mut phases.with_output] {
                list.sort_unstable();
                list.dedup();
            }
        }
        phases
    }

    fn all(mut self) -> Vec<Phase> {
        self.before_output.append(&mut self.with_output);
        self.before_output
    }
}

/// The memory that a tree would like.
pub struct MemoryEstimate {
    phases: Vec<Phase>,
    /// For the batches on their way.
    working_bytes: usize,
    thread_bytes: usize,
}

impl MemoryEstimate {
    /// `sink_bytes` is what each thread needs for whatever takes the tree's rows.
    pub fn new(tree: &Node, sink_bytes: usize) -> Self {
        let thread_bytes = thread_bytes(tree.estimate.largest_batch);
        let moved_bytes = tree.estimate.bytes().max(tree.estimate.stored_bytes as usize);
        // As many batches may wait for their turn at the sink as the threads have in hand.
        let for_all_threads = (2 * thread_bytes + sink_bytes) * parallel::cores();
        Self {
            phases: Phases::of(tree, &mut HashMap::new()).all(),
            working_bytes: (LEAST_WORKING_BYTES + WORKING_COPIES * moved_bytes).min(for_all_threads),
            thread_bytes,
        }
    }

    pub fn total(&self) -> usize {
        let wanted = |phase: &Phase| phase.iter().map(|(_, bytes)| bytes).sum::<usize>();
        self.working_bytes + self.phases.iter().map(wanted).max().unwrap_or(0)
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
        // A node has one share for its whole run: the least that any of its phases gives it.
        let mut shares = HashMap::<usize, usize>::new();
        for phase in &self.phases {
            let (ids, wanted): (Vec<_>, Vec<_>) = phase.iter().copied().unzip();
            for (id, share) in ids.into_iter().zip(fair_shares(&wanted, held_bytes)) {
                let least = shares.entry(id).or_insert(share);
                *least = share.min(*least);
            }
        }
        Budget {
            threads: threads.min(parallel::cores()),
            shares,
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
