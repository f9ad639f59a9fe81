//! What joind tells a user about work that succeeded.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::error::quoted;
use super::message::{Message, message, option};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WarningCode {
    HeaderGuessed,
    RowsSkipped,
    RowsRejected,
    ShortRows,
    NoRows,
    OtherSheets,
    NullMarkers,
    Converted,
    // The aliases are codes that formats 1 to 3 stored.
    #[serde(alias = "suspect_reading", alias = "fractional_keys")]
    AmbiguousValues,
    MixedType,
    MissingValues,
    TypeWidened,
    KeyTypesDiffer,
    RowsMultiplied,
    NoMatches,
    SlowJoin,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Warning {
    pub code: WarningCode,
    #[schema(value_type = String)]
    pub message: Message,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
}

impl WarningCode {
    pub fn because(self, message: impl Into<Message>) -> Warning {
        Warning {
            code: self,
            message: message.into(),
            column: None,
            line: None,
        }
    }
}

impl Warning {
    /// SQL Server's `9999-12-31 23:59:59.9999999` is such a time.
    pub fn cut_to_microseconds(column: &str) -> Self {
        let message = message!(
            "{} has times with digits past the microsecond, and times outside the years 1678 to 2261. CSV and JSON \
             keep every digit, but comparisons and typed files go by the microsecond. To compare all digits, pass {}.",
            quoted(column),
            option(format!("type.{column}"), "text")
        );
        WarningCode::Converted.because(message).in_column(column)
    }

    pub fn in_column(self, name: &str) -> Self {
        Self {
            column: Some(name.into()),
            ..self
        }
    }

    pub fn on_line(self, line: u64) -> Self {
        Self {
            line: Some(line),
            ..self
        }
    }
}
