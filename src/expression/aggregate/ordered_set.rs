//! Percentiles and `mode`. Windows below the group rank its rows, and the aggregate picks the one or two that it
//! needs by their ranks. So no state grows with a group.

use std::cmp::Ordering;

use super::Partials;
use crate::expression::tree::{ExpressionNode, Operation};
use crate::expression::types::{Clock, Digits, SqlType, invalid};
use crate::expression::values::interval::Interval;
use crate::expression::values::numeric::{Excess, MAX_DIGITS, Numeric};
use crate::model::doubt::Use;
use crate::model::{Error, Result};

/// It has one decimal more than they only where it needs that.
fn midpoint(one: Numeric, other: Numeric, excess: Excess) -> Result<Numeric> {
    const HALF: Numeric = Numeric { units: 5, scale: 1 };
    if one.compare(other).is_eq() {
        return Ok(one);
    }
    let sum = one.plus(other, excess)?;
    let half = sum.times(HALF, excess)?;
    Ok(half.rescaled(sum.scale.into(), Excess::Refuse).unwrap_or(half))
}

impl Partials<'_> {
    pub(super) fn mode(&mut self) -> Result<ExpressionNode> {
        self.operand.admit(Use::Group)?;
        self.with_rank(|_| 1.0)
    }

    pub(super) fn discrete_percentile(&mut self) -> Result<ExpressionNode> {
        let fraction = self.fraction()?;
        self.with_rank(move |count| {
            if fraction == 0.0 {
                1.0
            } else {
                (fraction * count).ceil()
            }
        })
    }

    pub(super) fn continuous_percentile(&mut self) -> Result<ExpressionNode> {
        let fraction = self.fraction()?;
        self.interpolated(fraction)
    }

    pub(super) fn median(&mut self) -> Result<ExpressionNode> {
        if !matches!(self.operand.ty, SqlType::Integer { .. } | SqlType::Numeric(_)) {
            return self.interpolated(0.5);
        }
        let own = self.operand.ty.digits();
        let digits = Digits {
            scale: (own.scale + u32::from(!own.is_rounded)).min(MAX_DIGITS),
            is_uniform: false,
            ..own
        };
        self.operand = self.operand.clone().cast(&SqlType::Numeric(own))?;
        let middle = self.neighbours(0.5)?;
        Ok(ExpressionNode::call(middle, SqlType::Numeric(digits), move |call| {
            call.map2(|one, other| midpoint(one, other, digits.excess()))
        }))
    }

    /// Null is given as NaN, which no rank equals.
    fn fraction(&self) -> Result<f64> {
        let fraction = self.call.arguments[0].clone().cast(&SqlType::DOUBLE);
        let constant = fraction.ok().map(ExpressionNode::folded);
        let constant = constant.filter(|node| matches!(node.operation, Operation::Constant(_)));
        match constant.map(|node| node.value::<f64>()) {
            Some(None) => Ok(f64::NAN),
            Some(Some(fraction)) if (0.0..=1.0).contains(&fraction) => Ok(fraction),
            _ => Err(invalid(
                "The fraction is one constant from 0 to 1. Write a number such as 0.9, or a parameter.",
            )),
        }
    }

    /// With the steps of PostgreSQL's `percentile_cont_final_common`, which settle the last bits.
    fn interpolated(&mut self, fraction: f64) -> Result<ExpressionNode> {
        let ty = match &self.operand.ty {
            number if number.is_number() || *number == SqlType::Null => SqlType::DOUBLE,
            SqlType::Interval { .. } | SqlType::Moment { clock: Clock::Time, .. } => SqlType::INTERVAL,
            other => {
                return Err(invalid(format_args!(
                    "Nothing is computed between two values of type {other}. \
                     Pick one, as with percentile_disc(0.5) WITHIN GROUP (ORDER BY x)."
                )));
            }
        };
        self.operand = self.operand.clone().cast(&ty)?;
        let mut states = self.neighbours(fraction)?;
        states.push(self.count()?);
        let share = move |count: i64| Some((fraction * (count - 1) as f64).fract()).filter(|share| *share > 0.0);
        if ty == SqlType::DOUBLE {
            return Ok(ExpressionNode::call(states, ty, move |call| {
                call.map3(|low: f64, high: f64, count| Ok(share(count).map_or(low, |share| low + share * (high - low))))
            }));
        }
        Ok(ExpressionNode::call(states, ty, move |call| {
            call.map3(|low: Interval, high: Interval, count| match share(count) {
                Some(share) => high.plus(low.negated()?)?.scaled(|part| part * share)?.plus(low),
                None => Ok(low),
            })
        }))
    }

    /// The values before and after the place that is this fraction of the way from the first to the last.
    fn neighbours(&mut self, fraction: f64) -> Result<Vec<ExpressionNode>> {
        let place = move |count: f64| fraction * (count - 1.0);
        Ok(vec![
            self.with_rank(move |count| place(count).floor() + 1.0)?,
            self.with_rank(move |count| place(count).ceil() + 1.0)?,
        ])
    }

    /// The value of the row whose rank `wanted` gives for the count of values.
    fn with_rank(&mut self, wanted: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Result<ExpressionNode> {
        let is_wanted = match &self.call.arguments[..] {
            [.., rank, count] => {
                ExpressionNode::call(vec![rank.clone(), count.clone()], SqlType::Boolean, move |call| {
                    call.map2(|rank: i64, count: i64| Ok(rank as f64 == wanted(count as f64)))
                })
            }
            // As it is written, it has only a type.
            _ => ExpressionNode::call(Vec::new(), SqlType::Boolean, |_| {
                Err(Error::internal("the rows of an ordered-set aggregate have no ranks"))
            }),
        };
        let value = self.operand.clone();
        let picked = ExpressionNode {
            cells: value.cells.clone(),
            stored_as: value.stored_as.clone(),
            ..ExpressionNode::new(Operation::Case, vec![is_wanted, value.clone()], value.ty.clone())
        };
        self.extreme(picked, Ordering::Less)
    }
}
