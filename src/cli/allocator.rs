//! How much freed memory the allocator may keep, to use it again without a page fault.
//!
//! By default it keeps it for seconds, in huge pages. That can be a few hundred MiB, which a small limit has no room
//! for. To keep none, though, doubles the time of work that spills.

use std::time::Duration;

use mimalloc::option_set;
use mimalloc::sys::{mi_option_arena_purge_immediate_size, mi_option_purge_delay};

use crate::runtime::parallel;

const ROOM_FOR_THE_DEFAULT: u64 = 1 << 30;
const ROOM_FOR_BATCHES: u64 = 256 << 20;

pub fn fit_to(limit: u64) {
    if limit >= ROOM_FOR_THE_DEFAULT {
        keep_large_buffers(limit);
    } else if give_up_huge_pages() && limit >= ROOM_FOR_BATCHES {
        keep_batches();
    } else {
        option_set(mi_option_purge_delay, 0);
    }
}

/// Starts a thread that ends idle ones and returns freed memory. The allocator does that only while it is in use.
pub fn release_when_idle() -> std::io::Result<()> {
    const INTERVAL: Duration = Duration::from_secs(1);
    let release = || {
        loop {
            std::thread::sleep(INTERVAL);
            parallel::THREADS.end_idle(INTERVAL);
            mimalloc::collect(false);
        }
    };
    std::thread::Builder::new().spawn(release).map(drop)
}

/// By default a buffer of 32 MiB goes back at once, and the next hash table or build side faults its pages in again.
fn keep_large_buffers(limit: u64) {
    /// The gaps that such buffers leave between others stay well within the half by which the limit may be passed.
    const SHARE_OF_LIMIT: u64 = 32;
    let returned_kib = (limit / SHARE_OF_LIMIT) >> 10;
    option_set(mi_option_arena_purge_immediate_size, returned_kib as std::ffi::c_long);
}

/// Keeps what batches are made of for a moment, which is some tens of MiB. Larger buffers go back at once.
fn keep_batches() {
    const DELAY_MILLISECONDS: std::ffi::c_long = 3;
    /// Just past the 4 MiB from which the allocator cuts buffers of a batch's size.
    const RETURNED_KIB: std::ffi::c_long = 4097;
    option_set(mi_option_purge_delay, DELAY_MILLISECONDS);
    option_set(mi_option_arena_purge_immediate_size, RETURNED_KIB);
}

/// Each thread would keep a whole one for each size of buffer. The allocator's own option does this only at its start.
#[cfg(target_os = "linux")]
fn give_up_huge_pages() -> bool {
    option_set(mimalloc::sys::mi_option_allow_thp, 0);
    rustix::thread::disable_transparent_huge_pages(true).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn give_up_huge_pages() -> bool {
    false
}
