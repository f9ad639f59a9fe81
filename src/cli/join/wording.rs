//! The service's messages name its query parameters. The command's name its flags.

use regex::{Captures, Regex};

use crate::model::read_options::ReadOptions;

/// What the service says, and what the command says in its place.
const PHRASES: [(&str, &str); 11] = [
    (" Send the file as the body, as curl -T FILE does.", ""),
    (" The dataset's /rejects lists them, with the reasons.", ""),
    (", with each % written as %25 in a URL", ""),
    (", which is %5C in a URL", ""),
    (", which is %23 in a URL", ""),
    (
        ": \"report\": true shows the unmatched keys, and what normalize would gain",
        ": --type anti shows the unmatched rows, and --normalize may help",
    ),
    (
        "\"report\": true names them, and \"multiple\" or \"expect\" guards",
        "In --spec, \"multiple\" or \"expect\" guards",
    ),
    (" with \"report\": true", ""),
    ("unless normalize has", "unless --normalize has"),
    ("upload it with", "read it with"),
    ("an upload can get", "reading can get"),
];

/// `alias` is that of the file which the message is about.
pub fn for_command(message: &str, alias: Option<&str>) -> String {
    let message = PHRASES
        .iter()
        .fold(message.to_owned(), |text, (said, instead)| text.replace(said, instead));
    if alias.is_none() && !message.contains('=') {
        return message;
    }
    let names = ReadOptions::KNOWN
        .map(|(name, _)| name.trim_end_matches(".COLUMN"))
        .join("|");
    // Users' text stands in quotes, and stays.
    let pattern = format!(r#""(?:[^"\\]|\\.)*"|\b(?<option>(?:{names})(?:\.[^=,\s]+)?)\b"#);
    let Ok(pattern) = Regex::new(&pattern) else {
        return message;
    };
    let mut last_option_end = None;
    let reword = |found: &Captures| {
        let Some(option) = found.name("option") else {
            return found[0].to_owned();
        };
        let (before, after) = (&message[..option.start()], &message[option.end()..]);
        // Without a value, the word is an option only where it is advised, alone or in a list.
        let is_advised = ["pass ", "Pass ", "with "].iter().any(|verb| before.ends_with(verb));
        let is_listed = last_option_end.is_some_and(|end| matches!(&before[end..], ", " | " or "));
        let ends_phrase = [",", ".", " or "].iter().any(|mark| after.starts_with(mark));
        if !after.starts_with('=') && !(ends_phrase && (is_advised || is_listed)) {
            return found[0].to_owned();
        }
        last_option_end = Some(option.end());
        format!("--read {}.{}", alias.unwrap_or("ALIAS"), option.as_str())
    };
    pattern.replace_all(&message, reword).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_become_flags_and_the_users_text_stays() {
        let message = r#""pass header=1" is odd. Close it, or pass quote=none or on_bad_row=skip."#;
        let expected = r#""pass header=1" is odd. Close it, or pass --read a.quote=none or --read a.on_bad_row=skip."#;
        assert_eq!(for_command(message, Some("a")), expected);
        assert_eq!(
            for_command("Choose with sheet.", Some("a")),
            "Choose with --read a.sheet."
        );
    }
}
