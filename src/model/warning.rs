//! What joind tells a user about work that succeeded.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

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
    AmbiguousValues,
    MixedType,
    TypeWidened,
    KeyTypesDiffer,
    FractionalKeys,
    RowsMultiplied,
    NoMatches,
    SlowJoin,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Warning {
    pub code: WarningCode,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
}

impl WarningCode {
    pub fn because(self, message: impl Into<String>) -> Warning {
        Warning {
            code: self,
            message: message.into(),
            column: None,
            line: None,
        }
    }
}

impl Warning {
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
