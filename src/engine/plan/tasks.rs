//! How a cluster divides work among tasks.

use crate::model::join::Join;
use crate::model::side::Side;
use crate::model::spec::Strategy;

pub const MAX_TASKS: usize = 2048;
/// The scheduler keeps a record for each pair of a sender and a receiver, and each pair is one request.
const MAX_PAIRS: usize = 1 << 18;

/// The bytes that a task scans. One that takes shuffled rows gets twice as many.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub struct TaskSize(pub u64);

fn task_count(bytes: u64, bytes_per_task: u64) -> usize {
    bytes.div_ceil(bytes_per_task.max(1)).clamp(2, MAX_TASKS as u64) as usize
}

/// The most tasks to which so many may send.
pub fn most_receivers(senders: usize) -> usize {
    MAX_PAIRS / senders
}

impl TaskSize {
    pub(super) fn scan_tasks(self, bytes: u64) -> usize {
        task_count(bytes, self.0)
    }

    pub(super) fn receivers(self, bytes: u64, senders: usize) -> usize {
        task_count(bytes, self.0.saturating_mul(2)).min(most_receivers(senders))
    }

    pub(super) fn is_shuffled(self, join: &Join, right_bytes: u64) -> bool {
        needs_whole_keys(join)
            || match join.strategy {
                // Up to half a task's size, reading a table in every task costs less than shuffling the other side.
                Strategy::Auto => !join.key().parts.is_empty() && right_bytes > self.0 / 2,
                Strategy::Broadcast => false,
                Strategy::Partitioned | Strategy::SortMerge => true,
            }
    }
}

/// Whether one task must know what all left rows of a key have matched.
pub fn needs_whole_keys(join: &Join) -> bool {
    join.outputs_alone(Side::Right, false) || join.is_pairing()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tasks_and_their_pairs_are_bounded_at_any_size() {
        let size = TaskSize(64 << 20);
        for bytes in (0..64).map(|power| 1 << power) {
            let senders = size.scan_tasks(bytes);
            let receivers = size.receivers(bytes, senders);
            assert!(senders.max(receivers) <= MAX_TASKS && receivers >= 2);
            assert!(senders * receivers <= MAX_PAIRS);
        }
    }
}
