//! `LIKE` and regular expressions. The syntax is Rust's; flags and replacements are PostgreSQL's.

use std::borrow::Cow;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use arrow::array::{ArrayRef, Scalar};
use arrow::compute::kernels::comparison;
use indexmap::IndexMap;
use memchr::memmem::Finder;
use parking_lot::Mutex;
use regex::{Captures, Regex, RegexBuilder};

use super::{Function, as_texts, exactly, find, function};
use crate::expression::call::{Call, kernel};
use crate::expression::kernel::RowResult;
use crate::expression::pieces::Pieces;
use crate::expression::tree::{Cost, ExpressionNode};
use crate::expression::types::{SqlType, invalid};
use crate::expression::values::failure;
use crate::model::Result;
use crate::model::error::quoted;
use crate::runtime::parallel::cores;

pub const LIKE_ESCAPE: char = '\\';
/// Arrow makes a regular expression of some patterns of `LIKE`, which fails only for far longer ones than this.
const SHORT_PATTERN_BYTES: usize = 256;

pub const FUNCTIONS: &[Function] = &[
    function("regexp_like", 2..=3, regexp_like),
    function("regexp_match", 2..=3, regexp_match),
    function("regexp_replace", 3..=4, regexp_replace),
    function("regexp_split_to_array", 2..=3, regexp_split_to_array),
];

pub fn like(
    subject: ExpressionNode,
    pattern: ExpressionNode,
    escape: Option<char>,
    ignores_case: bool,
) -> Result<ExpressionNode> {
    let [subject, pattern] = exactly(as_texts(vec![subject, pattern])?);
    let rewrite = kernel(move |call| call.map(|pattern| with_backslashes(pattern, escape)));
    let mut operands = vec![subject, pattern.converted(rewrite, SqlType::Text)?];
    if ignores_case {
        operands = operands
            .into_iter()
            .map(|text| find("lower")?.call(vec![text]))
            .collect::<Result<_>>()?;
    }
    if let Some(parts) = operands[1].value::<&str>().and_then(parts_in_order) {
        operands.truncate(1);
        let node = ExpressionNode::call(operands, SqlType::Boolean, move |call| {
            call.map(|text: &str| {
                let after = |start: usize, part: &Finder| {
                    Some(start + part.find(&text.as_bytes()[start..])? + part.needle().len())
                };
                Ok(parts.iter().try_fold(0, after).is_some())
            })
        });
        return Ok(node.cheap());
    }
    let is_short = (operands[1].value::<&str>()).is_some_and(|pattern| pattern.len() <= SHORT_PATTERN_BYTES);
    let node = ExpressionNode::call(operands, SqlType::Boolean, |call| {
        let subjects = call.full(0)?;
        let matched = match &call.arguments[1] {
            pattern if pattern.len() == 1 => comparison::like(&subjects, &Scalar::new(pattern)),
            patterns => comparison::like(&subjects, patterns),
        };
        Ok(Arc::new(matched.map_err(|_| failure("a pattern of LIKE is too long"))?))
    });
    Ok(if is_short { node.cheap() } else { node })
}

/// The texts that a pattern such as `%a%b%` seeks. Arrow would compile a regular expression of it for each batch.
fn parts_in_order(pattern: &str) -> Option<Vec<Finder<'static>>> {
    let inner = pattern.strip_prefix('%')?.strip_suffix('%')?;
    let is_plain = inner.contains('%') && !inner.contains(['_', LIKE_ESCAPE]) && pattern.len() <= SHORT_PATTERN_BYTES;
    is_plain.then(|| inner.split('%').map(|part| Finder::new(part).into_owned()).collect())
}

/// The pattern as Arrow reads it: a backslash, and nothing else, takes away the meaning of the next character.
fn with_backslashes(pattern: &str, escape: Option<char>) -> Result<Cow<'_, str>> {
    if !pattern.contains(|character| character == LIKE_ESCAPE || Some(character) == escape) {
        return Ok(Cow::Borrowed(pattern));
    }
    let mut rewritten = String::new();
    let mut characters = pattern.chars();
    while let Some(mut character) = characters.next() {
        let is_escaped = Some(character) == escape;
        if is_escaped {
            let dangling = || {
                failure(format!(
                    "the pattern {} ends with its escape character",
                    quoted(pattern)
                ))
            };
            character = characters.next().ok_or_else(dangling)?;
        }
        if character == LIKE_ESCAPE || is_escaped && matches!(character, '%' | '_') {
            rewritten.push(LIKE_ESCAPE);
        }
        rewritten.push(character);
    }
    Ok(Cow::Owned(rewritten))
}

#[derive(Clone, Copy, Default)]
struct PatternFlags {
    ignores_case: bool,
    /// `^` and `$` match at every line, and `.` matches no line break.
    sees_lines: bool,
    ignores_spaces: bool,
    is_global: bool,
}

impl PatternFlags {
    /// Takes the flags off the arguments, if there are more than `required` of those.
    fn take(arguments: &mut Vec<ExpressionNode>, required: usize, allowed: &str) -> Result<Self> {
        let mut flags = Self::default();
        let Some(given) = arguments.split_off(required).pop() else {
            return Ok(flags);
        };
        let refusal = || {
            invalid(format_args!(
                "The flags must be letters of {allowed}, in single quotes."
            ))
        };
        let is_text = matches!(given.ty, SqlType::Literal | SqlType::Text);
        for letter in is_text
            .then(|| given.value::<&str>())
            .flatten()
            .ok_or_else(refusal)?
            .chars()
        {
            match letter {
                _ if !allowed.contains(letter) => return Err(refusal()),
                'i' | 'c' => flags.ignores_case = letter == 'i',
                'm' | 'n' | 's' => flags.sees_lines = letter != 's',
                'x' => flags.ignores_spaces = true,
                _ => flags.is_global = true,
            }
        }
        Ok(flags)
    }

    fn compile(self, pattern: &str) -> Result<Regex> {
        RegexBuilder::new(pattern)
            .case_insensitive(self.ignores_case)
            .multi_line(self.sees_lines)
            .dot_matches_new_line(!self.sees_lines)
            .ignore_whitespace(self.ignores_spaces)
            .build()
            .map_err(|error| {
                let message = error.to_string();
                let cause = message
                    .lines()
                    .last()
                    .unwrap_or_default()
                    .trim_start_matches("error: ")
                    .trim_end_matches('.');
                failure(format!(
                    "{} is not a regular expression in Rust's syntax: {cause}",
                    quoted(pattern)
                ))
            })
    }
}

/// A regular expression finds its cache without a lock only on the first thread that uses it, so each thread gets a copy.
struct RegexCopies {
    original: Regex,
    /// The one that was used last comes last.
    idle: Mutex<Vec<(ThreadId, Regex)>>,
}

impl RegexCopies {
    fn of(original: Regex) -> Self {
        Self {
            original,
            idle: Mutex::default(),
        }
    }

    fn with<T>(&self, work: impl FnOnce(&Regex) -> T) -> T {
        let thread = thread::current().id();
        let own = self.idle.lock().extract_if(.., |(owner, _)| *owner == thread).next();
        let regex = own.map_or_else(|| self.original.clone(), |(_, regex)| regex);
        let made = work(&regex);
        let mut idle = self.idle.lock();
        // Threads come and go, and the copies of those that have gone must not pile up.
        if idle.len() > cores() {
            idle.remove(0);
        }
        idle.push((thread, regex));
        made
    }
}

/// A function whose second argument is a pattern. `body` is given the other arguments.
///
/// A pattern that is written out is compiled once. Those of a column are compiled once in each batch, one at a time.
fn with_regex(
    texts: Vec<ExpressionNode>,
    flags: PatternFlags,
    ty: SqlType,
    body: impl Fn(&Call, &Regex) -> Result<ArrayRef> + Send + Sync + 'static,
) -> Result<ExpressionNode> {
    let mut operands = as_texts(texts)?;
    let pattern = operands.remove(1);
    if let Some(pattern) = pattern.value() {
        let regex = flags
            .compile(pattern)
            .map_err(|error| invalid(format_args!("{error}. Correct it.")))?;
        let copies = RegexCopies::of(regex);
        return Ok(ExpressionNode::call(operands, ty, move |call| {
            copies.with(|regex| body(call, regex))
        }));
    }
    operands.insert(0, pattern);
    Ok(ExpressionNode::call(operands, ty.clone(), move |call| {
        let patterns = call.nullable_reader::<&str>(0);
        let subjects = call.nullable_reader::<&str>(1);
        let mut rows_of: IndexMap<&str, Vec<u32>> = IndexMap::new();
        for row in 0..call.rows() {
            if let Some((pattern, _)) = patterns(row).zip(subjects(row)) {
                rows_of.entry(pattern).or_default().push(row as u32);
            }
        }
        let mut pieces = Pieces::new(&ty, call.rows());
        for (pattern, rows) in rows_of {
            call.grant.check_stop()?;
            let chosen = arrow::array::UInt32Array::from(rows);
            let pick = |array: &ArrayRef| {
                if array.len() == 1 {
                    Ok(array.clone())
                } else {
                    arrow::compute::take(array, &chosen, None)
                }
            };
            let arguments = call.arguments[1..].iter().map(pick).collect::<Result<Vec<_>, _>>()?;
            let values = body(&Call::new(&arguments, call.grant), &flags.compile(pattern)?)?;
            call.grant.hold(&values)?;
            pieces.add(values, chosen.values());
        }
        pieces.assemble(call.grant)
    }))
}

/// A search may be slow, so a stop is looked for in every row.
fn each_subject<'a, R: RowResult>(call: &Call<'a>, search: impl Fn(&'a str) -> R) -> Result<ArrayRef> {
    call.map(|text| call.grant.check_stop().map(|()| search(text)))
}

/// `~` and `~*`.
pub fn matches(subject: ExpressionNode, pattern: ExpressionNode, ignores_case: bool) -> Result<ExpressionNode> {
    is_match(
        vec![subject, pattern],
        PatternFlags {
            ignores_case,
            ..PatternFlags::default()
        },
    )
}

fn regexp_like(mut arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let flags = PatternFlags::take(&mut arguments, 2, "cimnsx")?;
    is_match(arguments, flags)
}

fn is_match(texts: Vec<ExpressionNode>, flags: PatternFlags) -> Result<ExpressionNode> {
    let node = with_regex(texts, flags, SqlType::Boolean, |call, regex| {
        each_subject(call, |text| regex.is_match(text))
    })?;
    // A pattern that is written out has been compiled, and is no operand.
    Ok(if node.operands.len() == 1 {
        node.costing(Cost::Time)
    } else {
        node
    })
}

/// The groups of the first match, or the whole of it where the pattern has none.
fn regexp_match(mut arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let flags = PatternFlags::take(&mut arguments, 2, "cimnsx")?;
    with_regex(
        arguments,
        flags,
        SqlType::List(Box::new(SqlType::Text)),
        |call, regex| {
            let first_group = usize::from(regex.captures_len() > 1);
            call.map(|text: &str| {
                call.grant.check_stop()?;
                let Some(found) = regex.captures(text) else {
                    return Ok(None);
                };
                let groups: Vec<_> = found
                    .iter()
                    .skip(first_group)
                    .map(|group| group.map(|group| group.as_str()))
                    .collect();
                call.grant
                    .afford(groups.iter().flatten().map(|group| group.len()).sum())?;
                Ok(Some(groups))
            })
        },
    )
}

/// As in PostgreSQL, an empty match at either end, or right after another match, does not split.
fn regexp_split_to_array(mut arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let flags = PatternFlags::take(&mut arguments, 2, "cimnsx")?;
    let ty = SqlType::List(Box::new(SqlType::Text));
    with_regex(arguments, flags, ty, |call, regex| {
        call.map(|text: &str| {
            let (mut parts, mut start) = (Vec::new(), 0);
            for found in regex.find_iter(text) {
                call.grant.check_stop()?;
                if !found.is_empty() || (1..text.len()).contains(&found.start()) {
                    parts.push(Some(&text[start..found.start()]));
                    call.grant.afford(size_of_val(parts.as_slice()))?;
                    start = found.end();
                }
            }
            parts.push(Some(&text[start..]));
            Ok(parts)
        })
    })
}

fn regexp_replace(mut arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let flags = PatternFlags::take(&mut arguments, 3, "cgimnsx")?;
    with_regex(arguments, flags, SqlType::Text, move |call, regex| {
        call.map2(|text: &str, replacement: &str| {
            let mut result = String::new();
            let mut copied = 0;
            let mut start = Some(0);
            while let Some(found) = start.and_then(|start| regex.captures_at(text, start)) {
                call.grant.check_stop()?;
                let whole = found.get_match();
                result.push_str(&text[copied..whole.start()]);
                expand(replacement, &found, &mut |piece| {
                    result.push_str(piece);
                    call.grant.afford(result.len())
                })?;
                copied = whole.end();
                // After an empty match the search goes on one character later.
                let step = if whole.is_empty() {
                    text[copied..].chars().next().map(char::len_utf8)
                } else {
                    Some(0)
                };
                start = if flags.is_global {
                    step.map(|step| copied + step)
                } else {
                    None
                };
            }
            Ok(result + &text[copied..])
        })
    })
}

/// `\1` to `\9` stand for groups, `\&` for the whole match and `\\` for a backslash. All else stands for itself.
fn expand(replacement: &str, found: &Captures, push: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
    let mut rest = replacement;
    while let Some((before, after)) = rest.split_once('\\') {
        push(before)?;
        let group = |number: usize| found.get(number).map_or("", |group| group.as_str());
        let (piece, used) = match after.bytes().next() {
            Some(digit @ b'1'..=b'9') => (group(usize::from(digit - b'0')), 1),
            Some(b'&') => (group(0), 1),
            Some(b'\\') => ("\\", 1),
            _ => ("\\", 0),
        };
        push(piece)?;
        rest = &after[used..];
    }
    push(rest)
}
