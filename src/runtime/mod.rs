//! What all work shares: memory, threads, the signal to stop, and certificates.

pub mod cpu;
pub mod files;
pub mod memory;
pub mod parallel;
pub mod stop;
pub mod thread_pool;
pub mod tls;
