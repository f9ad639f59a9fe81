//! The text of an error or a warning, with the options that it names as parts of their own.
//!
//! Each front end spells those in its own way, and leaves all other text alone. A message is shown and stored as the
//! API spells it, so one that is read back is plain text.

use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize, Serializer};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "String")]
pub struct Message(Vec<Part>);

#[derive(Clone, Debug)]
pub enum Part {
    Text(String),
    /// `header=true`, or the name alone.
    ReadOption {
        name: String,
        value: Option<String>,
    },
    /// A field of a job, for which the command has a flag of the same name.
    JobField(&'static str),
    /// Advice that holds for one front end only, such as that on a URL or a route.
    Advice {
        api: &'static str,
        command: &'static str,
    },
}

/// As `format!`, with a plain `{}` for each part. A part is text or another message.
macro_rules! message {
    ($template:literal, $($part:expr),+ $(,)?) => {
        $crate::model::Message::fill($template, [$($crate::model::Message::from($part)),+])
    };
}
pub(crate) use message;

/// A read option with its value.
pub fn option(name: impl Into<String>, value: impl fmt::Display) -> Message {
    Message(vec![Part::ReadOption {
        name: name.into(),
        value: Some(value.to_string()),
    }])
}

/// A read option whose value is the user's to choose.
pub fn option_name(name: &str) -> Message {
    Message(vec![Part::ReadOption {
        name: name.into(),
        value: None,
    }])
}

pub fn job_field(name: &'static str) -> Message {
    Message(vec![Part::JobField(name)])
}

pub fn api_or_command(api: &'static str, command: &'static str) -> Message {
    Message(vec![Part::Advice { api, command }])
}

pub fn api_only(advice: &'static str) -> Message {
    api_or_command(advice, "")
}

impl Message {
    /// What `message!` calls. The template is a constant, so no text of a user's is searched for places.
    pub fn fill<const PARTS: usize>(template: &'static str, parts: [Self; PARTS]) -> Self {
        debug_assert_eq!(template.matches("{}").count(), PARTS, "{template}");
        let mut parts = parts.into_iter();
        let mut message = Self::default();
        for text in template.split("{}") {
            message += text;
            message += parts.next().unwrap_or_default();
        }
        message
    }

    pub fn join(messages: impl IntoIterator<Item = Self>, separator: &str) -> Self {
        let joined = messages.into_iter().reduce(|mut joined, next| {
            joined += separator;
            joined += next;
            joined
        });
        joined.unwrap_or_default()
    }

    pub fn parts(&self) -> &[Part] {
        &self.0
    }
}

impl<T: Into<String>> From<T> for Message {
    fn from(text: T) -> Self {
        Self(vec![Part::Text(text.into())])
    }
}

impl<T: Into<Message>> AddAssign<T> for Message {
    fn add_assign(&mut self, more: T) {
        let more: Self = more.into();
        self.0.extend(more.0);
    }
}

/// As the API spells it.
impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| match part {
            Part::ReadOption {
                name,
                value: Some(value),
            } => write!(f, "{name}={value}"),
            Part::Text(text) | Part::ReadOption { name: text, .. } => f.write_str(text),
            Part::JobField(text) | Part::Advice { api: text, .. } => f.write_str(text),
        })
    }
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_stored_as_the_text_that_the_api_shows() {
        let message = message!(
            "{} is odd. Pass {}{}.",
            "{}",
            option("quote", "none"),
            api_only(" in the URL")
        );
        let stored = serde_json::to_string(&message).unwrap();
        assert_eq!(stored, r#""{} is odd. Pass quote=none in the URL.""#);
        let read: Message = serde_json::from_str(&stored).unwrap();
        assert_eq!(read.to_string(), message.to_string());
    }
}
