//! Spells the options in a message as the command's flags.

use crate::model::Message;
use crate::model::message::Part;

/// `text` as one word of a shell. It needs no quotes if it has only letters, digits and `plain_marks`.
pub fn shell_word(text: String, plain_marks: &str) -> String {
    if text.chars().all(|c| c.is_alphanumeric() || plain_marks.contains(c)) {
        text
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// `alias` is that of the file which the message is about.
pub fn for_command(message: &Message, alias: Option<&str>) -> String {
    let alias = alias.unwrap_or("ALIAS");
    let spell = |part: &Part| match part {
        Part::Text(text) => text.clone(),
        Part::ReadOption { name, value } => {
            let value = value.as_ref().map(|value| format!("={value}")).unwrap_or_default();
            format!("--read {}", shell_word(format!("{alias}.{name}{value}"), "_-.=,/%:+"))
        }
        Part::JobField(name) => format!("--{name}"),
        Part::Advice { command, .. } => String::from(*command),
    };
    message.parts().iter().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::message::{message, option, option_name};

    #[test]
    fn options_become_flags_and_the_users_text_stays() {
        let options = [option("escape", '\\'), option("quote", "none"), option_name("sheet")];
        let message = message!("{} is odd. Pass {}.", "header=1", Message::join(options, " or "));
        assert_eq!(
            for_command(&message, Some("a")),
            r"header=1 is odd. Pass --read 'a.escape=\' or --read a.quote=none or --read a.sheet."
        );
    }
}
