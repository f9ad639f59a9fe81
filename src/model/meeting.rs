//! What is ordered and compared of a column, and whether its doubts allow that. Keys, groups, orders and
//! expressions all ask here, so they agree.

use super::doubt::{Cause, Doubt, Use};
use super::error::quoted;
use super::message::{message, option};
use super::reading::{Notation, Reading};
use super::side::{Side, Sides};
use super::{Code, Error, Kind, Message, Result, Type};

/// Nothing where the cells are taken as they are.
pub type Conversion = Option<Reading>;

impl Type {
    /// Refuses a use whose result depends on one of its doubts, or on how the items of a list are read.
    pub fn admit(&self, used: Use) -> Result<()> {
        if let Some(doubt) = self.doubts.iter().find(|doubt| doubt.bears_on(used)) {
            return Err(doubt.refusal());
        }
        let of_items = match (&self.items, used) {
            (Some(items), Use::Order) => items.value_for(used)?,
            (Some(items), Use::Key | Use::Filter | Use::Group) => items.identity_for(used)?,
            _ => None,
        };
        match of_items {
            Some(_) => Err(whole_lists()),
            None => Ok(()),
        }
    }

    /// The doubt between readings that all of its cells fit.
    pub fn rivalry(&self) -> Option<&Doubt> {
        let has_odd_cells = self.doubts.iter().any(Doubt::has_odd_cells);
        let found = self.doubts.iter().find(|doubt| !doubt.rivals().is_empty());
        found.filter(|_| !has_odd_cells)
    }

    /// The reading of most cells, where some others have none.
    pub fn usual_reading(&self) -> Option<&Reading> {
        self.doubts.iter().find_map(|doubt| match &doubt.cause {
            Cause::OddCells { usual, .. } => usual.as_ref(),
            _ => None,
        })
    }

    /// What gives the values by which it is ordered, summed or cast.
    pub fn value_for(&self, used: Use) -> Result<Conversion> {
        self.admit(used)?;
        Ok(self.reads_as.as_deref().cloned())
    }

    /// What gives values that are equal exactly where its own cells are.
    pub fn identity_for(&self, used: Use) -> Result<Conversion> {
        self.admit(used)?;
        Ok(among_texts(Sides::from_fn(|_| self), used)?.left)
    }

    /// Whether it is text only because some cells fit no type of numbers. Its numbers are still equal by value.
    fn has_loose_numbers(&self) -> bool {
        let overflowing = self.reads_as.as_deref().filter(|reading| reading.may_overflow);
        self.usual_reading()
            .or(overflowing)
            .is_some_and(|usual| usual.ty.kind().is_number() && usual.unit.is_none())
    }
}

/// What to make of each of two columns before they are compared. `used` is [`Use::Order`], or a test of equality.
pub fn meet(types: Sides<&Type>, used: Use) -> Result<Sides<Conversion>> {
    if types.left.empty || types.right.empty {
        return Ok(Sides::default());
    }
    types.left.admit(used)?;
    types.right.admit(used)?;
    if (types.left.items.is_some() || types.right.items.is_some())
        && used != Use::Mention
        && let Some((left, right)) = types.left.item_type().zip(types.right.item_type())
    {
        let items = Sides { left, right };
        let of_items = meet(Sides::from_fn(|side| &items[side]), used)?;
        if of_items.left.is_some() || of_items.right.is_some() {
            return Err(whole_lists());
        }
    }
    let is_text = Sides::from_fn(|side| types[side].kind() == Kind::Text);
    match (is_text.left, is_text.right) {
        (true, true) => among_texts(types, used),
        (true, false) => with_values(types.left, types.right, used).map(|(left, right)| Sides { left, right }),
        (false, true) => with_values(types.right, types.left, used).map(|(right, left)| Sides { left, right }),
        (false, false) => Ok(Sides::default()),
    }
}

fn among_texts(types: Sides<&Type>, used: Use) -> Result<Sides<Conversion>> {
    if used == Use::Order {
        let Some((left, right)) = types.left.reads_as.as_deref().zip(types.right.reads_as.as_deref()) else {
            return Ok(Sides::default());
        };
        check_units(Some(left), Some(right))?;
        return Ok(Sides {
            left: Some(left.clone()),
            right: Some(right.clone()),
        });
    }
    // `changes` lists a change of case too.
    if used != Use::Mention && (types.left.is_caseless() || types.right.is_caseless()) {
        return Ok(Sides::from_fn(|_| Some(Reading::loose(Notation::Caseless))));
    }
    if let Some(alike) = types.left.rivalry().zip(types.right.rivalry()).and_then(read_alike) {
        return Ok(alike);
    }
    for side in Side::BOTH {
        let other = types[side.other()];
        if types[side].rivalry().is_some() && (other.reads_as.is_some() || other.rivalry().is_some()) {
            types[side].admit(Use::MeetValues)?;
        }
    }
    let loose = |ty: &Type| Some(Reading::loose(ty.usual_reading().or(ty.reads_as.as_deref())?.notation));
    let has_numbers = |ty: &Type| {
        let is_bare_number = |reading: &Reading| reading.ty.kind().is_number() && reading.unit.is_none();
        ty.has_loose_numbers() || ty.reads_as.as_deref().is_some_and(is_bare_number)
    };
    let are_loose = Side::BOTH
        .into_iter()
        .any(|side| types[side].has_loose_numbers() && has_numbers(types[side.other()]));
    Ok(Sides::from_fn(|side| loose(types[side]).filter(|_| are_loose)))
}

/// Whichever reading holds, it holds for two columns in the same doubt.
fn read_alike((left, right): (&Doubt, &Doubt)) -> Option<Sides<Conversion>> {
    match (&left.cause, &right.cause) {
        (Cause::Mark { mark, .. }, Cause::Mark { mark: other, .. }) => (mark == other).then(Sides::default),
        (Cause::Date { has_short_year: a, .. }, Cause::Date { has_short_year: b, .. }) if a == b => {
            left.rivals().iter().find_map(|own| {
                let mut others = right.rivals().iter();
                let other = others.find(|other| other.reading.notation == own.reading.notation)?;
                Some(Sides {
                    left: Some(own.reading.clone()),
                    right: Some(other.reading.clone()),
                })
            })
        }
        _ => None,
    }
}

fn with_values(text: &Type, values: &Type, used: Use) -> Result<(Conversion, Conversion)> {
    let kind = values.kind();
    if kind == Kind::Binary {
        return Ok((None, Some(Reading::loose(Notation::Utf8))));
    }
    text.admit(Use::MeetValues)?;
    if kind.is_number() && !matches!(used, Use::Filter | Use::Order) {
        text.admit(Use::MeetNumbers)?;
    }
    let is_alike = |reading: &&Reading| reading.ty.kind().is_number() == kind.is_number();
    // Equality needs no type that holds the numbers, so a key may have any count of digits.
    let too_long = (text.reads_as.as_deref())
        .filter(|reading| used != Use::Order && reading.may_overflow && reading.ty.kind() == Kind::Decimal);
    if let Some(reading) = text.reads_as.as_deref().filter(is_alike)
        && too_long.is_none()
    {
        check_units(Some(reading), None)?;
        let is_time_of_day = reading.notation == Notation::Hours && kind == Kind::Time;
        return Ok((Some(reading.clone()), is_time_of_day.then(|| reading.clone())));
    }
    Ok(match too_long.or(text.usual_reading()).filter(is_alike) {
        Some(usual) => {
            check_units(Some(usual), None)?;
            (
                Some(Reading::loose(usual.notation)),
                Some(Reading::loose(Notation::Plain)),
            )
        }
        None => (None, None),
    })
}

/// Refuses to add or compare numbers of two units. An amount of money meets a plain number, but 9% may be 9 or 0.09.
pub fn check_units(left: Option<&Reading>, right: Option<&Reading>) -> Result<()> {
    fn unit(reading: Option<&Reading>) -> Option<&str> {
        reading?.unit.as_deref()
    }
    match (unit(left), unit(right)) {
        (Some("%"), None) | (None, Some("%")) => Err(refusal(message!(
            "A percentage meets a plain number, so 9% could be 9 or 0.09. Write the number as a percentage, such as \
             '9%', or read the column as 0.09: with CAST(x AS numeric), or with the read option {}.",
            option("type.COLUMN", "decimal")
        ))),
        (Some(left), Some(right)) if left != right => Err(refusal(message!(
            "Amounts in {} meet amounts in {}. If their numbers are meant, write CAST(x AS numeric) for each, or \
             pass the read option {}.",
            quoted(left),
            quoted(right),
            option("type.COLUMN", "decimal")
        ))),
        _ => Ok(()),
    }
}

/// For lists that would have to be compared by the values that their items spell.
pub fn whole_lists() -> Error {
    Code::AmbiguousValues.because(
        "The items of this list are text that stands for values, and a whole list is not ordered or compared by those. \
         Take its items, with unnest or ANY. Or cast it: to text[] for the text, or to a list such as numeric[].",
    )
}

fn refusal(detail: Message) -> Error {
    Code::AmbiguousValues.because(detail)
}
