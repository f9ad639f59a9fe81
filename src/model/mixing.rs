//! The type of a column that has the cells of two, where one of them is text: in a union, an append, or a choice
//! between two values. A doubt that the other part settles goes, and one that their mixture makes is added.

use std::sync::Arc;

use arrow::datatypes::DataType;

use super::conventions::Convention;
use super::doubt::{Cause, Doubt, Rival};
use super::reading::{Notation, Reading};
use super::{Kind, Type};

/// The doubts of both, one of each cause.
pub fn all_doubts(own: &Type, other: &Type) -> Vec<Doubt> {
    let is_new = |doubt: &&Doubt| !own.doubts.iter().any(|known| known.has_cause_of(doubt));
    let added = other.doubts.iter().filter(is_new);
    own.doubts.iter().chain(added).cloned().collect()
}

impl Type {
    /// The type that its cells have where they are read as another part of the column was written.
    pub fn settled_by(&self, convention: Option<&Convention>) -> Option<Self> {
        let doubt = self.rivalry()?;
        if matches!(
            doubt.cause,
            Cause::Date {
                has_short_year: true,
                ..
            }
        ) {
            return None;
        }
        let notation = convention?.notation()?;
        let mut rivals = doubt.rivals().iter();
        let Rival { reading, .. } = rivals.find(|rival| rival.reading.notation == notation)?;
        let other_doubts = self.doubts.iter().filter(|other| !other.has_cause_of(doubt));
        let settled = Self {
            settled: Some(notation),
            doubts: other_doubts.cloned().collect(),
            ..reading.ty.clone()
        };
        reading.unit.is_none().then_some(settled)
    }

    /// The reading that all of its cells have.
    fn whole_reading(&self) -> Option<Reading> {
        let is_ordered = !matches!(self.kind(), Kind::Text | Kind::Boolean | Kind::Binary) && !self.kind().is_nested();
        let plain = || Reading::new(Notation::Plain, self.of_values());
        is_ordered.then(plain).or_else(|| self.reads_as.as_deref().cloned())
    }

    /// Text that has its own cells, and those of `other`.
    pub fn mixed_with(&self, other: &Self) -> Self {
        let mut mixed = Self {
            doubts: all_doubts(self, other),
            convention: Convention::of_both(self.convention.as_ref(), other.convention.as_ref()),
            // What settled one doubt says nothing of a new one.
            settled: (self.settled.or(other.settled)).filter(|_| self.rivalry().or(other.rivalry()).is_none()),
            ..Self::spelled(DataType::Utf8)
        };
        let is_plain_text = |ty: &Self| {
            let has_codes = ty.doubts.iter().any(|doubt| doubt.cause == Cause::Zeros);
            ty.kind() == Kind::Text && (ty.declared && ty.reads_as.is_none() || has_codes)
        };
        if is_plain_text(self) || is_plain_text(other) {
            mixed
                .doubts
                .retain(|doubt| doubt.rivals().is_empty() && !doubt.has_odd_cells());
            return mixed;
        }
        if let Some(rivalry) = shared_rivalry(self, other).or_else(|| shared_rivalry(other, self)) {
            mixed.doubts.retain(|doubt| doubt.rivals().is_empty());
            mixed.doubts.insert(0, rivalry);
            return mixed;
        }
        let whole = [self, other].map(Self::whole_reading);
        let usual = [self, other].map(|ty| ty.whole_reading().or_else(|| ty.usual_reading().cloned()));
        let usual = match &usual {
            [Some(own), Some(others)] => own.widen(others),
            [own, others] => own.clone().or(others.clone()),
        };
        let example = |reading: &Reading| reading.unit.as_ref().map_or("1".into(), |unit| format!("1 {unit}"));
        match (&whole, mixed.doubts.iter_mut().find(|doubt| doubt.has_odd_cells())) {
            ([Some(_), Some(_)], _) if usual.is_some() => mixed.reads_as = usual.map(Arc::new),
            ([Some(own), Some(others)], _) if own.unit != others.unit => {
                let cause = Cause::Units {
                    other: Some(example(others)),
                    are_amounts: true,
                };
                mixed.doubts.push(Doubt::new(cause, example(own)));
            }
            (_, Some(Doubt { cause, .. })) => {
                if let Cause::OddCells { usual: known, .. } = cause {
                    *known = known.as_ref().and(usual);
                }
            }
            ([None, None], None) if self.rivalry().is_none() && other.rivalry().is_none() => {}
            (_, None) => {
                let has_rivals = self.rivalry().or(other.rivalry()).is_some();
                let cause = Cause::OddCells {
                    usual: usual.filter(|_| !has_rivals),
                    others: Vec::new(),
                };
                mixed.doubts.push(Doubt::new(cause, ""));
            }
        }
        mixed
    }
}

/// The doubt of `own`, with those of its readings that the cells of `other` fit too.
fn shared_rivalry(own: &Type, other: &Type) -> Option<Doubt> {
    let mut doubt = own.rivalry()?.clone();
    let others = match other.rivalry() {
        Some(theirs) => Vec::from_iter(theirs.rivals().iter().map(|rival| rival.reading.clone())),
        None => vec![other.whole_reading()?],
    };
    let other_has_short_year = other.rivalry().is_some_and(|theirs| {
        matches!(
            theirs.cause,
            Cause::Date {
                has_short_year: true,
                ..
            }
        )
    });
    if let Cause::Date { has_short_year, .. } = &mut doubt.cause {
        *has_short_year |= other_has_short_year;
    }
    let (Cause::Date { rivals, .. } | Cause::Mark { rivals, .. }) = &mut doubt.cause else {
        return None;
    };
    rivals.retain_mut(|rival| {
        let wider = others.iter().find_map(|other| rival.reading.widen(other));
        wider.map(|wider| rival.reading = wider).is_some()
    });
    (!rivals.is_empty()).then_some(doubt)
}
