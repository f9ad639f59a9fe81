//! Copies short values. To copy a fixed number of bytes, and overwrite the surplus later, is quicker than `memcpy`.

/// Copies the first `length` bytes of `from`. It may overwrite the first `STRIDE` bytes of `to`, which must have them.
#[inline(always)]
pub fn copy_first<const STRIDE: usize>(to: &mut [u8], from: &[u8], length: usize) {
    match from.first_chunk::<STRIDE>() {
        Some(stride) if length <= STRIDE => to[..STRIDE].copy_from_slice(stride),
        _ => copy_exactly(to, from, length),
    }
}

/// Inlined, it is merged with the copy of a stride into one call of `memcpy`.
#[inline(never)]
fn copy_exactly(to: &mut [u8], from: &[u8], length: usize) {
    to[..length].copy_from_slice(&from[..length]);
}
