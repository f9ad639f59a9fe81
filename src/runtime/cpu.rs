//! Chooses a loop's instructions by the processor that runs it, so that one binary serves old and new ones.

use multiversion::multiversion;

/// Runs `kernel` on `out`, compiled for the vector and bit instructions of x86-64-v3 where the processor has them.
///
/// Only what is inlined here gains them. So `kernel` is `#[inline(always)]` and has plain `for` loops, since `fold` and
/// `collect` may stay functions of their own. As an argument, `out` is known to overlap nothing that `kernel` reads.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
pub fn dispatch<T: ?Sized, F: FnOnce(&mut T)>(out: &mut T, kernel: F) {
    kernel(out);
}
