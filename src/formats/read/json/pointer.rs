//! Follows a JSON pointer through a stream, without holding what it passes.

use std::io::BufRead;

use crate::formats::read::errors::damaged_because;
use crate::model::error::quoted;
use crate::model::{Code, Error, Result, names};

/// How much of a member's name is kept. A longer one matches no pointer.
const NAME_BYTES: usize = 4096;
/// How many names are kept to suggest one.
const SUGGESTED_NAMES: usize = 100;

pub struct Walker<'a, R> {
    pub source: &'a mut R,
    pub line: &'a mut u64,
}

impl<R: BufRead> Walker<'_, R> {
    fn next_byte(&mut self) -> Result<u8> {
        let Some(&byte) = self.source.fill_buf()?.first() else {
            return Err(damaged_because("the JSON around the rows does not end").on_line(*self.line));
        };
        self.source.consume(1);
        *self.line += u64::from(byte == b'\n');
        Ok(byte)
    }

    fn next_visible_byte(&mut self) -> Result<u8> {
        loop {
            let byte = self.next_byte()?;
            if !byte.is_ascii_whitespace() {
                return Ok(byte);
            }
        }
    }

    /// Reads a name or a value. Returns its start, and the mark that ends it: a colon, a comma or a closing bracket.
    fn pass(&mut self) -> Result<(Vec<u8>, u8)> {
        let mut start = Vec::new();
        let mut depth = 0_usize;
        let mut in_string = false;
        let mut after_backslash = false;
        loop {
            let byte = self.next_byte()?;
            match byte {
                _ if in_string => {
                    in_string = after_backslash || byte != b'"';
                    after_backslash = !after_backslash && byte == b'\\';
                }
                b'"' => in_string = true,
                b':' | b',' | b'}' | b']' if depth == 0 => return Ok((start, byte)),
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
            if start.len() < NAME_BYTES {
                start.push(byte);
            }
        }
    }

    fn no_list(&self, cause: String) -> Error {
        Code::BadFile
            .because(format!("records leads to no list of rows. {cause}"))
            .on_line(*self.line)
    }

    /// Reads on to the value of an object's member.
    fn enter_member(&mut self, wanted: &str) -> Result<()> {
        let mut seen = Vec::new();
        while let (name, b':') = self.pass()? {
            let name: String = serde_json::from_slice(&name).unwrap_or_default();
            if name == wanted {
                return Ok(());
            }
            if seen.len() < SUGGESTED_NAMES {
                seen.push(name);
            }
            if self.pass()?.1 != b',' {
                break;
            }
        }
        let hint = names::suggest(wanted, seen.iter().map(String::as_str));
        Err(self.no_list(format!("The object has no {}. {hint}", quoted(wanted))))
    }

    fn enter_item(&mut self, position: &str) -> Result<()> {
        let missing = format!(
            "A list has no item {}. Leave records out, or count from 0.",
            quoted(position)
        );
        let Ok(position) = position.parse::<u64>() else {
            return Err(self.no_list(missing));
        };
        for _ in 0..position {
            if self.pass()?.1 != b',' {
                return Err(self.no_list(missing));
            }
        }
        Ok(())
    }

    /// Reads up to the first row of the list that `steps` lead to.
    pub fn enter(&mut self, steps: &[String]) -> Result<()> {
        for step in steps {
            match self.next_visible_byte()? {
                b'{' => self.enter_member(step)?,
                b'[' => self.enter_item(step)?,
                _ => {
                    return Err(self.no_list(format!(
                        "What should hold {} is a plain value. Shorten it.",
                        quoted(step)
                    )));
                }
            }
        }
        match self.next_visible_byte()? {
            b'[' => Ok(()),
            _ => Err(self.no_list("Point it at a list of objects, such as /data/items.".into())),
        }
    }

    /// Reads to the end of so many objects or lists.
    pub fn leave(&mut self, levels: usize) -> Result<()> {
        for _ in 0..levels {
            while !matches!(self.pass()?.1, b'}' | b']') {}
        }
        Ok(())
    }
}
