//! Shares a memory limit out. Work asks before it starts, and waits while too little is free.

/// What one thread needs for the batches in its hands.
pub const THREAD_BYTES: usize = 8 << 20;

/// Divides `total` so that small needs are met in full, and large ones share the rest evenly.
pub fn shares(needs: &[usize], mut total: usize) -> Vec<usize> {
    let mut order: Vec<_> = (0..needs.len()).collect();
    order.sort_by_key(|n| needs[*n]);
    let mut shares = vec![0; needs.len()];
    for (done, n) in order.into_iter().enumerate() {
        shares[n] = needs[n].min(total / (needs.len() - done));
        total -= shares[n];
    }
    shares.iter().map(|share| share + total / needs.len()).collect()
}
