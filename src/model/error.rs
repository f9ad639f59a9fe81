//! The one table of error codes, shared by answers and failed jobs.

use std::collections::BTreeMap;
use std::{fmt, io};

use serde::{Deserialize, Serialize};
use sqlparser::tokenizer::Location;
use utoipa::ToSchema;

use super::message::{Message, message};

pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! codes {
    ($($name:ident $status:literal $title:literal,)*) => {
        /// A stable name for what went wrong.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum Code { $($name),* }

        impl Code {
            fn row(self) -> (u16, &'static str) {
                match self { $(Self::$name => ($status, $title)),* }
            }
        }
    };
}

codes! {
    InvalidRequest 400 "Invalid request",
    Unauthorized 401 "A key is needed",
    Forbidden 403 "Not allowed",
    NotFound 404 "Not found",
    MethodNotAllowed 405 "Method not allowed",
    RequestTimeout 408 "The request stalled",
    UploadConflict 409 "The upload is at another offset",
    NameTaken 409 "The name is taken",
    JobNotFinished 409 "The job has not finished",
    NoResult 409 "The job has no result",
    ResultExpired 410 "The result has expired",
    PreconditionFailed 412 "The dataset is not as expected",
    TooLarge 413 "Too large",
    UnsupportedMediaType 415 "Wrong media type",
    RangeNotSatisfiable 416 "The range is outside the file",
    EmptyFile 422 "The file is empty",
    BadEncoding 422 "The text is in another encoding",
    BadRow 422 "A row cannot be read",
    BadValue 422 "A value does not fit",
    BadFile 422 "The file cannot be read",
    SchemaMismatch 422 "The columns differ",
    UnknownDataset 422 "Unknown dataset",
    UnknownConnection 422 "Unknown connection",
    UnknownColumn 422 "Unknown column",
    AmbiguousColumn 422 "Ambiguous column",
    AmbiguousValues 422 "The job depends on a column in doubt",
    IncompatibleKeys 422 "The keys cannot be compared",
    InvalidExpression 422 "Invalid expression",
    InvalidJob 422 "Invalid job",
    IdempotencyConflict 422 "The idempotency key was used for another request",
    ExpectationFailed 422 "An expectation failed",
    TooManyRows 422 "Too many rows",
    OutOfMemory 422 "Not enough memory",
    TimedOut 422 "The job took too long",
    QueueFull 429 "The queue is full",
    Busy 429 "The server is busy",
    Internal 500 "Internal error",
    StorageDamaged 500 "Stored data is damaged",
    ConnectionFailed 502 "A connection failed",
    Unavailable 503 "Not available now",
    StorageFull 507 "The storage is full",
}

impl Code {
    /// An error with this code. `detail` names the cause and the way out.
    pub fn because(self, detail: impl Into<Message>) -> Error {
        let (status, title) = self.row();
        Error(Box::new(Problem {
            status,
            title: title.into(),
            detail: detail.into(),
            code: self,
            pointer: None,
            line: None,
            column: None,
            doubt: None,
        }))
    }
}

/// A problem document (RFC 9457).
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(example = json!({"status": 422, "title": "Unknown column", "code": "unknown_column", "pointer": "/joins/0/on/0",
    "detail": "There is no column \"custmer_id\" in orders. Did you mean \"customer_id\"?"}))]
pub struct Problem {
    pub status: u16,
    pub title: String,
    /// The cause and the way out.
    #[schema(value_type = String)]
    pub detail: Message,
    pub code: Code,
    /// A JSON pointer into the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pointer: Option<String>,
    /// The line in the file or in the SQL, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// The character in that line of SQL, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<u64>,
    /// With `ambiguous_values`, where the column is a dataset's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<Question>,
}

/// What is in doubt about a column.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Doubt)]
pub struct Question {
    /// In an error: the dataset that has the column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dataset: Option<String>,
    pub column: String,
    pub question: String,
    pub answers: Vec<Answer>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Answer {
    pub means: String,
    /// The read options that give this answer, in an upload or in a PATCH of the dataset.
    pub read: BTreeMap<String, serde_json::Value>,
}

#[derive(Clone, Debug)]
pub struct Error(pub Box<Problem>);

impl Error {
    pub fn internal(cause: impl fmt::Display) -> Self {
        Code::Internal.because(format!(
            "joind failed: {cause}. Try again, and report it if it repeats."
        ))
    }

    pub fn code(&self) -> Code {
        self.0.code
    }

    /// Names the place in the request, unless a closer one is named already.
    pub fn at(mut self, pointer: impl Into<String>) -> Self {
        self.0.pointer.get_or_insert_with(|| pointer.into());
        self
    }

    pub fn on_line(mut self, line: u64) -> Self {
        self.0.line = Some(line);
        self.within(format_args!("Line {line}"))
    }

    /// Names a place in the job's SQL, unless a closer one is named already. The parser has line 0 for no place.
    pub fn in_sql(mut self, Location { line, column }: Location) -> Self {
        if self.0.line.is_some() || line == 0 {
            return self;
        }
        (self.0.line, self.0.column) = (Some(line), Some(column));
        self.within(format_args!("Line {line}, column {column}"))
    }

    /// Puts the name of a place in front of the detail.
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.detail = message!("{}: {}", place.to_string(), std::mem::take(&mut self.0.detail));
        self
    }

    /// Our own error, or a full disk, wherever a library has wrapped it.
    pub fn inside(mut error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        loop {
            if let Some(own) = error.downcast_ref::<Self>() {
                return Some(own.clone());
            }
            error = match error.downcast_ref::<io::Error>() {
                Some(io) if matches!(io.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => {
                    return Some(Self::disk_full());
                }
                Some(io) => io.get_ref()?,
                None => error.source()?,
            };
        }
    }

    /// For a library's error that no input should be able to cause.
    pub fn unexpected(error: impl std::error::Error + 'static) -> Self {
        Self::inside(&error).unwrap_or_else(|| Self::internal(error))
    }

    pub fn upload_too_large(limit: u64) -> Self {
        let limit = bytesize::ByteSize(limit);
        Code::TooLarge.because(format!(
            "The upload is larger than {limit}, uncompressed. Split it, or raise --max-upload."
        ))
    }

    /// `fault` goes on from "the stored file".
    pub fn damaged_file(file: uuid::Uuid, fault: impl fmt::Display) -> Self {
        Code::StorageDamaged.because(format!(
            "The stored file {file} {fault}. Restore it from a backup, or delete this and make it again. \
             joind check names all that is damaged."
        ))
    }

    pub fn disk_full() -> Self {
        Code::StorageFull.because("The server's disk is full. Delete datasets or jobs, or make room, and try again.")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0.detail, f)
    }
}

impl std::error::Error for Error {}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self(Box::new(problem))
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::unexpected(error)
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::unexpected(error)
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Users' text as a message shows it: quoted, and cut where it is long.
pub fn quoted(text: impl AsRef<[u8]>) -> String {
    let text = text.as_ref();
    let shown = String::from_utf8_lossy(&text[..text.len().min(200)]);
    format!("{shown:?}{}", if text.len() > 200 { "…" } else { "" })
}

/// A count with the words that go with it: `words` are those for one, and for any other count.
pub fn counted(count: u64, [one, several]: [&str; 2]) -> String {
    format!("{count} {}", if count == 1 { one } else { several })
}
