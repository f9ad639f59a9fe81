//! A column whose cells fit two readings. It is carried as typed, and a job that depends on the choice is refused.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::error::{Answer, Question, quoted};
use super::message::{api_or_command, message, option};
use super::reading::{DateOrder, Notation, Reading};
use super::{Code, Error, Kind, Message, Warning, WarningCode, names};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Doubt {
    pub cause: Cause,
    /// One that shows it. It is empty where the doubt is between the parts of a column.
    pub cell: String,
    /// Within a job: the stored column that it came from.
    #[serde(skip)]
    pub origin: Option<Arc<Origin>>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Origin {
    /// Nothing for a table that cannot be changed in place.
    pub dataset: Option<String>,
    pub column: String,
    /// The job makes no rows, and only reports.
    pub is_waived: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// `03/04/2024`, or a year of two digits.
    Date { rivals: Vec<Rival>, has_short_year: bool },
    /// `1,234` or `3.120`, with this mark in it.
    Mark { rivals: Vec<Rival>, mark: char },
    /// `1.10`, beside this other spelling of its value.
    Sections(String),
    /// `01234`. It is plainly a code until it meets a number.
    Zeros,
    /// `4.00638E+12`
    Rounded,
    /// `NULL` among text.
    NullWord,
    /// Some cells, spelled as `others`, are unlike the rest. `usual` is the reading of the rest, if they have one.
    OddCells {
        usual: Option<Reading>,
        others: Vec<String>,
    },
    /// The unit of `other` is another, or some cells have none. Numbers that `are_amounts` may do without them.
    Units { other: Option<String>, are_amounts: bool },
    /// This part of a union lacks the column. The doubt's `cell` is the name of one that only that part has.
    Lacking(String),
    /// Formulas whose values were never computed.
    Uncomputed,
}

/// One of the readings that all cells fit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rival {
    pub reading: Reading,
    /// What it makes of the doubt's cell.
    pub value: String,
    /// The value of `date_format` or `decimal` that chooses it.
    pub setting: String,
}

/// What a job does with a column, beyond passing it through.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    /// It stands in an expression or in `changes`.
    Mention,
    /// It is matched with another column.
    Key,
    /// It is tested for being equal to a constant.
    Filter,
    /// Groups and `distinct`.
    Group,
    Order,
    Arithmetic,
    Cast,
    /// It is compared with numbers, dates or times.
    MeetValues,
    /// It is matched with numbers.
    MeetNumbers,
    NullTest,
    Aggregate,
}

fn answer(means: impl Into<String>, name: String, value: impl Into<Value>) -> Answer {
    Answer {
        means: means.into(),
        read: BTreeMap::from([(name, value.into())]),
    }
}

impl Doubt {
    pub fn new(cause: Cause, cell: impl AsRef<[u8]>) -> Self {
        Self {
            cause,
            cell: String::from_utf8_lossy(cell.as_ref()).into_owned(),
            origin: None,
        }
    }

    /// Whether a job's rows could differ between the readings.
    pub fn bears_on(&self, used: Use) -> bool {
        use Use::*;
        let bears = match &self.cause {
            Cause::Date { .. } | Cause::Mark { .. } | Cause::Units { .. } | Cause::OddCells { usual: None, .. } => {
                matches!(used, Order | Arithmetic | MeetValues) || used == Cast && !self.has_odd_cells()
            }
            Cause::OddCells { .. } => matches!(used, Order | Arithmetic),
            Cause::Sections(_) | Cause::Rounded => matches!(used, Key | Filter | Group),
            Cause::Zeros => used == MeetNumbers,
            Cause::NullWord => matches!(used, Key | NullTest),
            Cause::Lacking(_) => matches!(used, Key | Group | Aggregate),
            Cause::Uncomputed => true,
        };
        bears && !self.origin.as_ref().is_some_and(|origin| origin.is_waived)
    }

    /// Leaves only what bears on how its column is read.
    pub fn forget_examples(&mut self) {
        self.cell.clear();
        self.origin = None;
        match &mut self.cause {
            Cause::Date { rivals, .. } | Cause::Mark { rivals, .. } => {
                rivals.iter_mut().for_each(|rival| rival.value.clear())
            }
            Cause::OddCells { others, .. } => others.clear(),
            _ => {}
        }
    }

    pub fn has_odd_cells(&self) -> bool {
        matches!(self.cause, Cause::OddCells { .. })
    }

    /// Whether its dataset shows it. Codes with zeros are too common for that.
    pub fn is_shown(&self) -> bool {
        self.cause != Cause::Zeros
    }

    pub fn rivals(&self) -> &[Rival] {
        match &self.cause {
            Cause::Date { rivals, .. } | Cause::Mark { rivals, .. } => rivals,
            _ => &[],
        }
    }

    pub fn has_cause_of(&self, other: &Self) -> bool {
        std::mem::discriminant(&self.cause) == std::mem::discriminant(&other.cause)
    }

    pub fn question(&self, column: &str) -> Question {
        let cell = quoted(&self.cell);
        let typed = |means: &str, kind: &str| answer(means, format!("type.{column}"), kind);
        let (question, answers) = match &self.cause {
            Cause::Date { rivals, has_short_year } => {
                let choice = |rival: &Rival| {
                    let first = match rival.reading.notation {
                        Notation::Date(DateOrder::MonthFirst) => "month",
                        _ => "day",
                    };
                    let means = format!("{first} first: {}", rival.value);
                    answer(means, format!("date_format.{column}"), &*rival.setting)
                };
                let mut answers = Vec::from_iter(rivals.iter().map(choice));
                answers.extend((answers.len() < 2).then(|| typed("no date, but text", "text")));
                let question = match has_short_year {
                    true => format!("Which date is {cell}, whose year has two digits?"),
                    false => format!("Does {cell} have the day or the month first?"),
                };
                (question, answers)
            }
            Cause::Mark { rivals, .. } => {
                let choice = |rival: &Rival| answer(&rival.value, format!("decimal.{column}"), &*rival.setting);
                let mut answers = Vec::from_iter(rivals.iter().map(choice));
                answers.extend((answers.len() < 2).then(|| typed("no number, but text", "text")));
                (format!("Which number is {cell}?"), answers)
            }
            Cause::Sections(other) => (
                format!("Are {} and {cell} the same?", quoted(other)),
                vec![typed("two codes", "text"), typed("one number", "decimal")],
            ),
            Cause::Zeros => (
                format!("Is {cell} a code, or the number {}?", self.cell.trim_start_matches('0')),
                vec![typed("a code", "text"), typed("a number", "integer")],
            ),
            Cause::Rounded => (
                format!("Is {cell} whole? If a spreadsheet rounded an id, export it again as text."),
                vec![typed("a whole number", "float"), typed("a whole code", "text")],
            ),
            Cause::NullWord => (
                format!("Does {cell} stand for null?"),
                vec![answer("null", "null".into(), &*self.cell), typed("text", "text")],
            ),
            Cause::OddCells { others, .. } if !others.is_empty() => (
                format!("Does {cell}, which is unlike the other cells, stand for null?"),
                vec![
                    answer("null", "null".into(), json!(others)),
                    typed("text, as all of the column is", "text"),
                ],
            ),
            Cause::OddCells { .. } if !self.cell.is_empty() => (
                format!("Is the column text? Its cells, such as {cell}, are not written in one way."),
                vec![typed("text", "text")],
            ),
            Cause::OddCells { usual, .. } => {
                let kind = usual
                    .as_ref()
                    .map(|usual| usual.ty.kind())
                    .filter(|kind| *kind != Kind::Interval);
                let kind = kind.map(|kind| names::word(if kind == Kind::Integer { Kind::Decimal } else { kind }));
                let mut answers = Vec::from_iter(kind.map(|kind| typed("values, if each cell is one or null", &kind)));
                answers.push(typed("text", "text"));
                ("Is it text? Its parts were not read in one way.".into(), answers)
            }
            Cause::Units { other, are_amounts } => {
                let as_number = || typed("one unit, where 9% is 0.09 and DR is a minus", "decimal");
                let mut answers = Vec::from_iter(are_amounts.then(as_number));
                answers.push(typed("text", "text"));
                let question = match other {
                    Some(other) => format!("Are {cell} and {} of one unit?", quoted(other)),
                    None => format!("Is {cell} of one unit with the other cells, and its number the amount?"),
                };
                (question, answers)
            }
            Cause::Lacking(part) => (
                format!("Is it {cell} in {part}, which lacks it?"),
                vec![
                    typed("no, and it is text", "text"),
                    typed("no, and it is a number", "decimal"),
                ],
            ),
            Cause::Uncomputed => (
                "Are its formulas null? They were never computed. To get their values, save the workbook in a \
                 spreadsheet program."
                    .into(),
                vec![
                    typed("null, among numbers", "decimal"),
                    typed("null, among text", "text"),
                ],
            ),
        };
        Question {
            dataset: None,
            column: column.into(),
            question,
            answers,
        }
    }

    /// The question, and each answer with the option that gives it.
    fn in_words(&self, column: &str) -> Message {
        let Question { question, answers, .. } = self.question(column);
        let choice = |answer: Answer| {
            let options = answer.read.iter().flat_map(|(name, value)| {
                let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                let settings = values.iter().filter_map(Value::as_str);
                settings.map(move |setting| option(name, setting))
            });
            let options = Message::join(options, " and ");
            message!("{} ({})", options, answer.means)
        };
        let choices = Message::join(answers.into_iter().map(choice), " or ");
        message!(
            "{} is in doubt. {} Settle it with {}",
            quoted(column),
            question,
            choices
        )
    }

    pub fn warning(&self, column: &str) -> Warning {
        WarningCode::AmbiguousValues
            .because(message!("{}.", self.in_words(column)))
            .in_column(column)
    }

    pub fn refusal(&self) -> Error {
        let origin = self.origin.as_deref();
        let column = origin.map_or("", |origin| &origin.column);
        let dataset = origin.and_then(|origin| origin.dataset.clone());
        let place = match &dataset {
            Some(dataset) => format!("in the upload, or as read in PATCH /v1/datasets/{dataset}"),
            None => "where its rows are read".into(),
        };
        let in_the_job = match self.cause {
            Cause::Zeros => api_or_command(
                " Or CAST it in the job, or give a join \"normalize\": [\"zeros\"].",
                " Or match with --normalize zeros.",
            ),
            Cause::Date { .. } => " Or read it in the job, with to_date and a pattern.".into(),
            Cause::OddCells { .. } => " Or read it in the job, with TRY_CAST.".into(),
            Cause::Sections(_) | Cause::Rounded => " Or say in the job that it is a number, with CAST.".into(),
            Cause::Uncomputed => "".into(),
            _ => " Or say in the job that it is text, with CAST.".into(),
        };
        let detail = match &self.cause {
            Cause::Lacking(part) if dataset.is_none() => message!(
                "{} is in doubt. {} Give it one name in all parts, or add \"new_columns\": \"allow\" to {}, \
                 so that it is null in {}.",
                quoted(column),
                self.question(column).question,
                api_or_command("the union", "a union of these files in --spec"),
                part
            ),
            _ if origin.is_none() => "This mixes values with text that spells none. Cast all of it to one type.".into(),
            _ => message!("{}, {}.{}", self.in_words(column), place, in_the_job),
        };
        let mut error = Code::AmbiguousValues.because(detail);
        error.0.doubt = dataset.is_some().then(|| Question {
            dataset,
            ..self.question(column)
        });
        error
    }
}
