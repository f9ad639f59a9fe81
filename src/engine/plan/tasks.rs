//! How a cluster divides work among tasks.

use crate::model::join::Join;
use crate::model::side::Side;
use crate::model::spec::Strategy;

/// Up to this size, reading a table in every task costs less than shuffling the other side.
const BROADCAST_BYTES: u64 = 32 << 20;
/// So much keeps a task busy for about a second, beside which Ballista's cost for each is small.
const SCAN_TASK_BYTES: u64 = 64 << 20;
const JOIN_TASK_BYTES: u64 = 128 << 20;
/// The scheduler's state grows with the square of a stage's tasks.
const MAX_TASKS: u64 = 2048;

fn task_count(bytes: u64, bytes_per_task: u64) -> usize {
    bytes.div_ceil(bytes_per_task).clamp(2, MAX_TASKS) as usize
}

pub fn scan_tasks(bytes: u64) -> usize {
    task_count(bytes, SCAN_TASK_BYTES)
}

pub fn is_shuffled(join: &Join, right_bytes: u64) -> bool {
    // These must know what all left rows of a key have matched.
    let needs_whole_keys = join.outputs_alone(Side::Right, false) || join.is_pairing();
    needs_whole_keys
        || match join.strategy {
            Strategy::Auto => !join.key.parts.is_empty() && right_bytes > BROADCAST_BYTES,
            Strategy::Broadcast => false,
            Strategy::Partitioned | Strategy::SortMerge => true,
        }
}

pub fn join_tasks(bytes: u64) -> usize {
    task_count(bytes, JOIN_TASK_BYTES)
}
