//! Walks through a stream of JSON, and follows a pointer, without holding what it passes.

use std::io::BufRead;

use crate::formats::read::errors::{damaged_because, record_too_large};
use crate::model::error::quoted;
use crate::model::{Code, Error, Result, limits, names};

/// How much of a member's name is kept. A longer one matches no pointer.
const NAME_BYTES: usize = 4096;
/// How many names are kept to suggest one.
const SUGGESTED_NAMES: usize = 100;

pub fn too_deep() -> Error {
    Code::TooLarge.because("The data is nested more than 64 levels deep. Flatten it.")
}

/// The JSON pointer that has these steps.
pub fn spelled(steps: &[String]) -> String {
    let escaped = steps.iter().map(|step| step.replace('~', "~0").replace('/', "~1"));
    escaped.fold(String::new(), |pointer, step| pointer + "/" + &step)
}

pub struct Walker<'a, R> {
    pub source: &'a mut R,
    pub line: &'a mut u64,
}

impl<R: BufRead> Walker<'_, R> {
    fn damaged(&self, cause: &str) -> Error {
        damaged_because(cause).on_line(*self.line)
    }

    fn cut_short(&self) -> Error {
        self.damaged("the JSON around the rows does not end")
    }

    /// The next byte that is not white space, which it leaves unread.
    pub fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            match self.source.fill_buf()?.first().copied() {
                Some(byte) if byte.is_ascii_whitespace() => {
                    self.source.consume(1);
                    *self.line += u64::from(byte == b'\n');
                }
                next => return Ok(next),
            }
        }
    }

    pub fn next_visible_byte(&mut self) -> Result<u8> {
        let byte = self.peek()?.ok_or_else(|| self.cut_short())?;
        self.source.consume(1);
        Ok(byte)
    }

    fn skip(&mut self, byte: u8) -> Result<bool> {
        let is_next = self.peek()? == Some(byte);
        if is_next {
            self.source.consume(1);
        }
        Ok(is_next)
    }

    /// Reads a name or a value, up to the mark that ends it: a colon, a comma or a closing bracket. Adds its start
    /// to `out`, until that has `most` bytes. Returns its levels of nesting.
    fn scan(&mut self, out: &mut Vec<u8>, most: usize) -> Result<usize> {
        let mut depth = 0_usize;
        let mut deepest = 0;
        let mut in_string = false;
        let mut after_backslash = false;
        loop {
            let bytes = self.source.fill_buf()?;
            if bytes.is_empty() {
                return Err(self.cut_short());
            }
            let mut used = 0;
            for &byte in bytes {
                match byte {
                    b'\n' if in_string => break,
                    b'\n' => *self.line += 1,
                    _ if in_string => {
                        in_string = after_backslash || byte != b'"';
                        after_backslash = !after_backslash && byte == b'\\';
                    }
                    b'"' => in_string = true,
                    b':' | b',' | b'}' | b']' if depth == 0 => break,
                    b'{' | b'[' => {
                        depth += 1;
                        deepest = deepest.max(depth);
                    }
                    b'}' | b']' => depth -= 1,
                    _ => {}
                }
                used += 1;
            }
            out.extend_from_slice(&bytes[..used.min(most.saturating_sub(out.len()))]);
            let has_ended = used < bytes.len();
            self.source.consume(used);
            if has_ended && in_string {
                return Err(self.damaged("a string does not end on its line"));
            }
            if has_ended {
                return Ok(deepest);
            }
        }
    }

    /// Reads a name or a value. Returns its start, and the mark that ends it.
    fn pass(&mut self) -> Result<(Vec<u8>, u8)> {
        let mut start = Vec::new();
        self.peek()?;
        self.scan(&mut start, NAME_BYTES)?;
        Ok((start, self.next_visible_byte()?))
    }

    /// Reads up to the next item or member, or else past `closing`, and says whether there is one.
    pub fn has_next(&mut self, closing: u8, is_first: bool) -> Result<bool> {
        let is_separated = is_first || self.skip(b',')?;
        if self.skip(closing)? {
            return Ok(false);
        }
        if !is_separated {
            return Err(self.damaged("a comma or a closing bracket is missing"));
        }
        Ok(true)
    }

    /// Reads a member's name and its colon.
    pub fn name(&mut self) -> Result<String> {
        let (name, mark) = self.pass()?;
        let name = serde_json::from_slice::<String>(&name).ok().filter(|_| mark == b':');
        name.ok_or_else(|| self.damaged("a member's name is not a string of at most 4 KiB of UTF-8"))
    }

    pub fn skip_value(&mut self) -> Result<()> {
        self.scan(&mut Vec::new(), 0).map(drop)
    }

    /// Adds the JSON of the next value to the record in `out`. It may have so many `levels` of nesting.
    pub fn copy_value(&mut self, out: &mut Vec<u8>, levels: usize) -> Result<()> {
        self.peek()?;
        let (line, start) = (*self.line, out.len());
        if self.scan(out, limits::RECORD_BYTES + 1)? > levels {
            return Err(too_deep().on_line(line));
        }
        if out.len() > limits::RECORD_BYTES {
            return Err(record_too_large().on_line(line));
        }
        if out.len() == start {
            return Err(self.damaged("a value is missing"));
        }
        out.truncate(out.trim_ascii_end().len());
        Ok(())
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
