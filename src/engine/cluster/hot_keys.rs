//! Finds the keys of a join's left side that have more rows than one task should get, in a sample of its blocks.

use std::collections::HashMap;

use crate::engine::exec::context::{Context, Control};
use crate::engine::exec::pipeline::{self, Consumer, Flow};
use crate::engine::operators::partition;
use crate::engine::plan::{Execution, MemoryEstimate, Node, Observations, Placement};
use crate::model::{Error, Result};

/// It is none of the seeds with which a task splits its own rows again.
pub const SHUFFLE_SEED: u64 = u64::MAX;
const SAMPLED_BLOCKS: usize = 32;
const ROWS_PER_BLOCK: usize = 1024;
/// Every task gets the right rows of so many keys, at the most.
const MOST_HOT_KEYS: usize = 64;

/// Has a scan read one of its shares.
struct Share(usize);

impl Placement for Share {
    fn task(&self) -> usize {
        self.0
    }

    fn receive(&self, _: &Node, _: Context, _: &Observations, _: Consumer) -> Flow {
        Err(Error::internal("a sample is only scanned").into())
    }
}

/// Their hashes, sorted. `sample` gives keys.
pub fn find(cx: Context, sample: &Node, receivers: usize) -> Result<Vec<u64>> {
    // A sample is no progress.
    let control = Control::with_stop(cx.control.stop());
    let cx = Context {
        control: &control,
        threads: 1,
        ..cx
    };
    let budget = MemoryEstimate::new(sample, 0).budget(cx.memory);
    let observations = Observations::default();
    let mut counts = HashMap::<u64, usize>::new();
    let mut sampled_rows = 0;
    for share in (0..sample.tasks()).step_by(sample.tasks().div_ceil(SAMPLED_BLOCKS)) {
        let placement = Share(share);
        let keys = Execution::new(cx, &budget, &observations)
            .at(Some(&placement))
            .producer(sample);
        // What makes a key fail here is for the job to meet, whose filters may drop that row.
        _ = pipeline::run_while(
            cx,
            &keys,
            |batch, push| push(partition::map_hashes(batch.array(0), SHUFFLE_SEED, |_, hash| hash)),
            |hashes| {
                for hash in hashes.iter().step_by(hashes.len().div_ceil(ROWS_PER_BLOCK)) {
                    sampled_rows += 1;
                    if let Some(hash) = hash {
                        *counts.entry(*hash).or_default() += 1;
                    }
                }
                Ok(std::ops::ControlFlow::Break(()))
            },
        );
        cx.check_stop()?;
    }
    let mut hot = Vec::from_iter(counts.into_iter().filter(|(_, rows)| rows * receivers > sampled_rows));
    hot.sort_by_key(|(hash, rows)| (std::cmp::Reverse(*rows), *hash));
    let mut hashes = Vec::from_iter(hot.into_iter().take(MOST_HOT_KEYS).map(|(hash, _)| hash));
    hashes.sort_unstable();
    Ok(hashes)
}
