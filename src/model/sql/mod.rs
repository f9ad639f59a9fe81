//! A job's `sql`: its text, and what can be told of it before any table is known.

pub mod dialect;
mod parse;
mod size;
mod table_name;
mod tables;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use indexmap::IndexSet;
use serde::{Deserialize, Serialize, Serializer};
use sqlparser::ast::{Ident, Query};
use sqlparser::tokenizer::{Token, TokenWithSpan};

pub use self::table_name::{TableName, find_table};
use super::Result;

/// The name of the column that `count(t.*)` is parsed to count. No name without quotes can be written so.
pub const WHOLE_ROW: &str = "*";

/// It is parsed once, when that is first needed.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "String")]
pub struct Sql {
    text: Arc<str>,
    statement: Arc<OnceLock<Result<Statement>>>,
}

#[derive(Debug)]
pub struct Statement {
    /// A join that is `global` in it was written as an `ASOF` join, which the parser does not know in DuckDB's form.
    pub query: Box<Query>,
    /// The tables that are no `WITH` queries, in order: the first mention of each spelling.
    pub tables: IndexSet<Ident>,
    pub with_names: Vec<String>,
    /// All that may be the name of a column.
    pub words: BTreeSet<String>,
    /// The names of the parameters that it uses.
    pub params: BTreeSet<String>,
    /// Whether it may use a column that it does not name, as `*` does.
    pub uses_unnamed_columns: bool,
}

impl Sql {
    pub fn statement(&self) -> Result<&Statement> {
        let parsed = self.statement.get_or_init(|| parse::statement(&self.text));
        parsed.as_ref().map_err(Clone::clone)
    }
}

impl From<String> for Sql {
    fn from(text: String) -> Self {
        Self {
            text: text.into(),
            statement: Arc::default(),
        }
    }
}

impl Serialize for Sql {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

/// All that may be the name of a column. The parser takes a text for a name where only a name can stand, and `a.b` may
/// be one column's.
pub fn words(tokens: &[TokenWithSpan]) -> BTreeSet<String> {
    let mut words = BTreeSet::new();
    for path in tokens.chunk_by(|one, next| one.token == Token::Period || next.token == Token::Period) {
        let parts = Vec::from_iter(path.iter().filter_map(|part| match &part.token {
            Token::Word(word) => Some(word.value.clone()),
            Token::SingleQuotedString(text) => Some(text.clone()),
            _ => None,
        }));
        words.extend((parts.len() > 1).then(|| parts.join(".")));
        words.extend(parts);
    }
    words
}

/// The name of each `$name`.
pub fn params(tokens: &[TokenWithSpan]) -> BTreeSet<String> {
    let name = |token: &TokenWithSpan| match &token.token {
        Token::Placeholder(text) => text.strip_prefix('$').map(String::from),
        _ => None,
    };
    tokens.iter().filter_map(name).collect()
}

/// Letter case counts only within double quotes.
pub fn is_name_of(written: &Ident, name: &str) -> bool {
    let letters = |text| str::chars(text).flat_map(char::to_lowercase);
    written.value == name || written.quote_style != Some('"') && letters(&written.value).eq(letters(name))
}
