//! The ways to find a row's candidates among the build rows that have its key.
//!
//! A [`Matcher`] is part of a plan. It builds an [`Index`], which never changes and which all threads share. Each
//! probe has a [`Search`] of its own in that. A candidate matches if it also meets the join's condition.
//!
//! A new way to match is a file beside this one, and an arm in [`for_join`].

mod asof;
mod keys;
mod prefixes;
mod range;

use arrow::array::ArrayRef;

use crate::engine::exec::layout::Slot;
use crate::engine::keys::Groups;
use crate::expression::Compiled;
use crate::model::Result;
use crate::model::expr::ExprKind;
use crate::model::join::{Join, Matching};
use crate::model::side::Side;
use crate::model::spec::Multiple;
use crate::runtime::stop::Stop;

pub trait Matcher: Send + Sync {
    /// What it reads of one side's rows. An index and a search get an array for each.
    fn slots(&self, side: Side) -> Vec<Slot>;

    /// What its index takes for each build row.
    fn bytes_per_row(&self) -> usize;

    /// Whether it prefers candidates by [`Search::rank`], and not by the order of their rows.
    fn ranks(&self) -> bool {
        false
    }

    /// Whether it narrows the candidates beyond the key.
    fn searches(&self) -> bool {
        !self.slots(Side::Right).is_empty()
    }

    /// The members of `groups` are listed.
    fn index(&self, groups: Groups, columns: &[ArrayRef], threads: usize) -> Result<Box<dyn Index>>;
}

pub trait Index: Send + Sync {
    fn search(&self) -> Box<dyn Search + '_>;
}

/// Less is better. Of equal ranks, that of the later row is.
pub type Rank = (u128, bool);

pub trait Search: Send {
    /// Turns to a batch of the probe side, given the group of each of its rows.
    fn load(&mut self, groups: Vec<u32>, columns: &[ArrayRef]);

    /// The first `limit` candidates of a row, the preferred first.
    fn candidates(&mut self, row: usize, limit: usize) -> &[u32];

    /// Takes a build row out of all later candidates. Only `pair` does so, which no matcher that ranks allows.
    fn remove(&mut self, _build_row: u32) {}

    /// It lets the best rows of two indexes be compared.
    fn rank(&self, _row: usize, _build_row: u32) -> Rank {
        Rank::default()
    }
}

/// In which order of their rows candidates are preferred.
#[derive(Clone, Copy, PartialEq)]
enum Preference {
    Earlier,
    Later,
}

pub fn for_join(join: &Join, stop: &Stop) -> Result<Box<dyn Matcher>> {
    if let Matching::Asof { asof: closest, .. } = &join.matching {
        return Ok(Box::new(asof::AsofMatcher::new(closest)));
    }
    let preference = match join.multiple() {
        Multiple::Last => Preference::Later,
        Multiple::All | Multiple::First | Multiple::Pair => Preference::Earlier,
    };
    if let Some(ExprKind::Expression(condition)) = join.condition().map(|expr| &expr.kind) {
        let alternatives = Compiled::new(condition, stop)?.bounds(&|input| join.side_of(input));
        if !alternatives.is_empty() {
            return Ok(Box::new(range::RangeMatcher::new(alternatives, preference)));
        }
    }
    Ok(Box::new(keys::KeyMatcher::new(preference)))
}
