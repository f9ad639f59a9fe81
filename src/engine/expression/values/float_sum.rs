//! The exact sum of floats, which does not depend on their order. It is kept as *parts*: floats that share no bit,
//! from the least to the greatest (Shewchuk, "Adaptive Precision Floating-Point Arithmetic", 1997).

use super::failure;
use crate::model::Result;

#[derive(Default)]
pub struct FloatSum {
    parts: Vec<f64>,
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

impl FloatSum {
    pub fn clear(&mut self) {
        self.parts.clear();
        self.not_finite = 0.0;
    }

    /// Adds the floats that `bytes` holds, as [`Self::write_parts`] writes them.
    pub fn add_parts(&mut self, bytes: &[u8]) -> Result<()> {
        bytes
            .as_chunks()
            .0
            .iter()
            .try_for_each(|part| self.add(f64::from_ne_bytes(*part)))
    }

    fn add(&mut self, term: f64) -> Result<()> {
        if !term.is_finite() {
            self.not_finite += term;
            return Ok(());
        }
        let mut carried = term;
        self.parts.retain_mut(|part| {
            (carried, *part) = two_sum(carried, *part);
            *part != 0.0
        });
        if !carried.is_finite() {
            return Err(failure(
                "a sum is too large for double precision; divide its terms first",
            ));
        }
        self.parts.push(carried);
        Ok(())
    }

    pub fn write_parts(&self, out: &mut Vec<u8>) {
        let not_finite = Some(&self.not_finite).filter(|sum| **sum != 0.0);
        out.extend(self.parts.iter().chain(not_finite).flat_map(|part| part.to_ne_bytes()));
    }

    /// The nearest float, and of two such the even one.
    pub fn rounded(&self) -> f64 {
        if self.not_finite != 0.0 {
            return self.not_finite;
        }
        let mut smaller = self.parts.iter().rev().copied();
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
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// Such terms add up exactly in 128 bits, and Rust converts that to the nearest float.
        #[test]
        fn the_sum_is_the_nearest_float_however_the_terms_are_grouped(
            terms in vec((-3_i128..=3, 0_u32..120), 0..12), group in 1_usize..5,
        ) {
            let terms = Vec::from_iter(terms.into_iter().map(|(digits, shift)| digits << shift));
            let mut whole = FloatSum::default();
            for terms in terms.chunks(group) {
                let mut sum = FloatSum::default();
                terms.iter().for_each(|term| sum.add(*term as f64).unwrap());
                let mut parts = Vec::new();
                sum.write_parts(&mut parts);
                whole.add_parts(&parts).unwrap();
            }
            prop_assert_eq!(whole.rounded(), terms.iter().sum::<i128>() as f64);
        }
    }
}
