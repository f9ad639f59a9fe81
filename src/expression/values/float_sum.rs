//! The exact sum of floats, which does not depend on their order. It is kept as *parts*: floats that share no bit,
//! from the least to the greatest (Shewchuk, "Adaptive Precision Floating-Point Arithmetic", 1997).
//! Whole multiples of [`HUGE`] are counted apart, so that nothing overflows on the way.

use super::failure;
use crate::model::Result;

const fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// Every float is less than 16 times this.
const HUGE: f64 = power_of_two(1020);
/// So many times [`HUGE`] can be added to the parts without overflow.
const FEW_HUGE: u64 = 8;
/// A sum that may not fit in a float is rounded in units of this.
const LARGE_UNIT: f64 = power_of_two(64);
/// The count of [`HUGE`] is written after the parts, in fewer bytes than one of them.
const COUNT_BYTES: usize = 7;

#[derive(Default)]
pub struct FloatSum {
    /// Each is less than [`HUGE`] in size.
    parts: Vec<f64>,
    /// How many times [`HUGE`] the sum has beside its parts.
    huge: i64,
    /// The sum of the terms that are infinite or NaN, or 0 where there are none.
    not_finite: f64,
}

/// The rounded sum, and what the rounding lost.
fn two_sum(one: f64, other: f64) -> (f64, f64) {
    let (large, small) = if one.abs() < other.abs() {
        (other, one)
    } else {
        (one, other)
    };
    let sum = large + small;
    (sum, small - (sum - large))
}

/// Takes the bits of `term` into `parts`, and returns the greatest part, which is not yet among them.
fn carry(parts: &mut Vec<f64>, term: f64) -> f64 {
    let mut carried = term;
    parts.retain_mut(|part| {
        (carried, *part) = two_sum(carried, *part);
        *part != 0.0
    });
    carried
}

/// The float nearest to the sum of `parts`, and of two such the even one.
fn nearest(parts: &[f64]) -> f64 {
    let mut smaller = parts.iter().rev().copied();
    let mut total = smaller.next().unwrap_or_default();
    let mut lost = 0.0;
    while lost == 0.0
        && let Some(part) = smaller.next()
    {
        (total, lost) = two_sum(total, part);
    }
    // What was lost may be exactly half a step. Then a further part in its direction breaks the tie.
    let is_halfway = (total + 2.0 * lost) - total == 2.0 * lost;
    match smaller.next() {
        Some(part) if is_halfway && part.signum() == lost.signum() => total + 2.0 * lost,
        _ => total,
    }
}

fn nearest_with(mut parts: Vec<f64>, term: f64) -> f64 {
    let greatest = carry(&mut parts, term);
    parts.push(greatest);
    nearest(&parts)
}

impl FloatSum {
    pub fn clear(&mut self) {
        self.parts.clear();
        self.huge = 0;
        self.not_finite = 0.0;
    }

    /// Adds the sum that `bytes` holds, as [`Self::write_parts`] writes it. One float is such a sum.
    pub fn add_parts(&mut self, bytes: &[u8]) {
        let (parts, count) = bytes.as_chunks::<8>();
        parts.iter().for_each(|part| self.add(f64::from_ne_bytes(*part)));
        if count.len() == COUNT_BYTES {
            let mut shifted = [0; 8];
            shifted[..COUNT_BYTES].copy_from_slice(count);
            self.huge += i64::from_be_bytes(shifted) >> 8;
        }
    }

    fn add(&mut self, term: f64) {
        if !term.is_finite() {
            self.not_finite += term;
            return;
        }
        let term = self.without_huge(term);
        let greatest = carry(&mut self.parts, term);
        let greatest = self.without_huge(greatest);
        self.parts.push(greatest);
    }

    /// Counts the multiples of [`HUGE`] in `value`, and returns the rest. Both are exact.
    fn without_huge(&mut self, value: f64) -> f64 {
        if value.abs() < HUGE {
            return value;
        }
        self.huge += (value / HUGE) as i64;
        // Large terms that cancel give 0, and never -0.
        value % HUGE + 0.0
    }

    pub fn write_parts(&self, out: &mut Vec<u8>) {
        let not_finite = Some(&self.not_finite).filter(|sum| **sum != 0.0);
        out.extend(self.parts.iter().chain(not_finite).flat_map(|part| part.to_ne_bytes()));
        if self.huge != 0 {
            out.extend_from_slice(&(self.huge << 8).to_be_bytes()[..COUNT_BYTES]);
        }
    }

    /// The nearest float, divided by `count`. Only the quotient has to fit.
    pub fn divided_by(&self, count: i64) -> Result<f64> {
        if self.not_finite != 0.0 {
            return Ok(self.not_finite);
        }
        let quotient = match self.huge.unsigned_abs() {
            0 => nearest(&self.parts) / count as f64,
            1..=FEW_HUGE => nearest_with(self.parts.clone(), self.huge as f64 * HUGE) / count as f64,
            _ => self.in_large_units() / count as f64 * LARGE_UNIT,
        };
        if quotient.is_finite() {
            Ok(quotient)
        } else {
            Err(failure(
                "a sum is too large for double precision; divide its terms first",
            ))
        }
    }

    fn in_large_units(&self) -> f64 {
        // Small parts could underflow. They can only break a tie, for which the sign of the greatest is enough.
        let small = self.parts.iter().rfind(|part| **part != 0.0 && part.abs() < 1.0);
        let large = self.parts.iter().filter(|part| part.abs() >= 1.0);
        let mut parts = Vec::from_iter(small.map(|part| f64::MIN_POSITIVE.copysign(*part)));
        parts.extend(large.map(|part| part / LARGE_UNIT));
        nearest_with(parts, self.huge as f64 * (HUGE / LARGE_UNIT))
    }
}

/// An exact sum that is quick to add to. Two floats hold all bits of most sums, and a [`FloatSum`] any others.
pub struct RunningSum {
    high: f64,
    low: f64,
    rest: Option<Box<FloatSum>>,
}

impl Default for RunningSum {
    /// Adding to -0 changes no term, and adding to 0 would change -0.
    fn default() -> Self {
        Self {
            high: -0.0,
            low: 0.0,
            rest: None,
        }
    }
}

/// As [`two_sum`], with more steps and no branch (Knuth).
#[inline]
fn branchless_two_sum(one: f64, other: f64) -> (f64, f64) {
    let sum = one + other;
    let of_other = sum - one;
    (sum, (one - (sum - of_other)) + (other - of_other))
}

impl RunningSum {
    /// As [`FloatSum::add_parts`].
    #[inline]
    pub fn add_parts(&mut self, bytes: &[u8]) {
        let (parts, count) = bytes.as_chunks::<8>();
        for part in parts {
            self.add(f64::from_ne_bytes(*part));
        }
        if !count.is_empty() {
            self.rest.get_or_insert_default().add_parts(count);
        }
    }

    #[inline]
    fn add(&mut self, term: f64) {
        /// No count of smaller terms overflows.
        const LARGE: f64 = power_of_two(900);
        let mut lost = term;
        if term.abs() < LARGE {
            (self.high, lost) = branchless_two_sum(self.high, lost);
            (self.low, lost) = branchless_two_sum(self.low, lost);
        }
        if lost != 0.0 {
            self.rest.get_or_insert_default().add(lost);
        }
    }

    /// What it holds beside itself, where its rest spans all exponents in 40 parts.
    #[inline]
    pub fn heap_bytes(&self) -> usize {
        usize::from(self.rest.is_some()) * (size_of::<FloatSum>() + 40 * size_of::<f64>())
    }

    /// Writes what [`FloatSum::add_parts`] takes.
    pub fn write_parts(&self, out: &mut Vec<u8>) {
        if self.low != 0.0 {
            out.extend_from_slice(&self.low.to_ne_bytes());
        }
        out.extend_from_slice(&self.high.to_ne_bytes());
        if let Some(rest) = &self.rest {
            rest.write_parts(out);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn sum_of(terms: &[f64], group: usize) -> FloatSum {
        let mut whole = FloatSum::default();
        for terms in terms.chunks(group) {
            let mut sum = FloatSum::default();
            terms.iter().for_each(|term| sum.add(*term));
            let mut parts = Vec::new();
            sum.write_parts(&mut parts);
            whole.add_parts(&parts);
        }
        whole
    }

    proptest! {
        /// Such terms add up exactly in 128 bits, and Rust converts that to the nearest float.
        #[test]
        fn the_sum_is_the_nearest_float_however_the_terms_are_grouped(
            terms in vec((-3_i128..=3, prop_oneof![0_u32..120, 116_u32..120]), 0..12),
            group in 1_usize..5,
            exponent in prop_oneof![Just(0_i64), Just(903_i64)],
        ) {
            let unit = power_of_two(exponent);
            let terms = Vec::from_iter(terms.into_iter().map(|(digits, shift)| digits << shift));
            let floats = Vec::from_iter(terms.iter().map(|term| *term as f64 * unit));
            let expected = Some(terms.iter().sum::<i128>() as f64 * unit).filter(|sum| sum.is_finite());
            prop_assert_eq!(sum_of(&floats, group).divided_by(1).ok(), expected);
        }
    }

    proptest! {
        #[test]
        fn running_sums_give_the_same_bits(
            terms in vec(prop_oneof![any::<f64>(), -1e3..1e3_f64, Just(-0.0), Just(f64::MAX), Just(f64::MIN)], 1..12),
            group in 1_usize..5,
        ) {
            let mut whole = RunningSum::default();
            let mut parts = Vec::new();
            for terms in terms.chunks(group) {
                let mut sum = RunningSum::default();
                terms.iter().for_each(|term| sum.add(*term));
                sum.write_parts(&mut parts);
                whole.add_parts(&std::mem::take(&mut parts));
            }
            whole.write_parts(&mut parts);
            let mut total = FloatSum::default();
            total.add_parts(&parts);
            let bits = |sum: FloatSum| sum.divided_by(1).ok().map(f64::to_bits);
            prop_assert_eq!(bits(total), bits(sum_of(&terms, terms.len())));
        }
    }

    #[test]
    fn the_least_float_outlasts_the_greatest() {
        let (least, half_step) = (f64::from_bits(1), power_of_two(970));
        let total = |terms: &[f64], count| sum_of(terms, 2).divided_by(count).ok();
        assert_eq!(total(&[f64::MAX, f64::MAX, least, f64::MIN, f64::MIN], 1), Some(least));
        assert_eq!(total(&[f64::MAX, half_step, -least], 1), Some(f64::MAX));
        assert_eq!(total(&[f64::MAX, half_step], 1), None);
        let cancelled = [f64::MAX, f64::MAX, 0.0, f64::MIN, f64::MIN];
        assert_eq!(sum_of(&cancelled, 5).divided_by(1).ok().map(f64::to_bits), Some(0));
        assert_eq!(total(&[f64::MAX; 4], 4), Some(f64::MAX));
    }
}
