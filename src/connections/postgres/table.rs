//! A table's name, and what the database says of it. Reading and writing find a table by the same rule.

use super::session::{Session, field};
use crate::model::error::quoted;
use crate::model::{Code, Result};

/// PostgreSQL cuts a longer name without a word.
const MAX_NAME_BYTES: usize = 63;

const FIND_TABLE: &str = "SELECT format('%I.%I', nspname, relname), relkind::text, row_security_active(pg_class.oid),
        EXISTS (SELECT FROM pg_rewrite WHERE ev_class = pg_class.oid AND ev_type = '3')
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE pg_class.oid = to_regclass($1)";

/// Follows each column's type through its domains and one array.
const DESCRIBE_COLUMNS: &str = "WITH RECURSIVE chain AS (
        SELECT attnum, atttypid AS type, atttypmod AS modifier, false AS is_array, 0 AS depth
        FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped
      UNION ALL
        SELECT attnum, coalesce(nullif(own.typbasetype, 0), own.typelem), greatest(modifier, own.typtypmod),
            is_array OR own.typbasetype = 0, depth + 1
        FROM chain JOIN pg_type own ON own.oid = type LEFT JOIN pg_type item ON item.oid = own.typelem
        WHERE own.typbasetype <> 0 OR item.typarray = own.oid AND NOT is_array)
    SELECT DISTINCT ON (attnum) attname::text,
        CASE WHEN typnamespace = 'pg_catalog'::regnamespace AND left(typname, 1) <> '_'
            OR typname = 'citext' AND NOT is_array THEN typname::text ELSE '' END,
        is_array, format_type(type, modifier) || CASE WHEN is_array THEN '[]' ELSE '' END,
        format_type(atttypid, atttypmod), attgenerated <> '', attidentity = 'a', scale(0::money::numeric)::bigint
    FROM chain JOIN pg_attribute USING (attnum) JOIN pg_type ON pg_type.oid = type
    WHERE attrelid = $1::regclass ORDER BY attnum, depth DESC";

pub fn identifier(name: &str) -> Result<String> {
    if name.len() > MAX_NAME_BYTES || name.contains('\0') {
        return Err(Code::InvalidJob.because(format!(
            "PostgreSQL cannot have the name {}. Give one of at most 63 bytes.",
            quoted(name)
        )));
    }
    Ok(format!("\"{}\"", name.replace('"', "\"\"")))
}

/// The text of a name in SQL's double quotes, and what follows it.
fn split_quoted(text: &str) -> Option<(String, &str)> {
    let mut name = String::new();
    let mut rest = text;
    loop {
        let (piece, after) = rest.strip_prefix('"')?.split_once('"')?;
        name += piece;
        rest = after;
        if !rest.starts_with('"') {
            return Some((name, rest));
        }
        name.push('"');
    }
}

/// What a name may mean, as SQL: itself as it stands, and without double quotes also its lower case. Never empty.
fn spellings(part: &str) -> Result<Vec<String>> {
    if let Some((name, "")) = split_quoted(part) {
        return Ok(vec![identifier(&name)?]);
    }
    let mut spellings = vec![identifier(part)?];
    spellings.extend(identifier(&part.to_lowercase()).ok());
    spellings.dedup();
    Ok(spellings)
}

/// `table` or `schema.table`. A part in double quotes may have a dot.
pub struct TableName {
    schemas: Vec<String>,
    tables: Vec<String>,
}

impl TableName {
    pub fn parse(text: &str) -> Result<Self> {
        let (schemas, table) = match (split_quoted(text), text.split_once('.')) {
            (Some((schema, rest)), _) if let Some(table) = rest.strip_prefix('.') => {
                (vec![identifier(&schema)?], table)
            }
            (Some((_, "")), _) | (_, None) => (Vec::new(), text),
            (_, Some((schema, table))) => (spellings(schema)?, table),
        };
        Ok(Self {
            schemas,
            tables: spellings(table)?,
        })
    }

    /// The same for all names that may mean one table.
    pub fn lock_key(&self) -> String {
        self.tables[0].to_lowercase()
    }

    /// What stands before the table in SQL: any schema, with its dot.
    async fn prefix(&self, session: &Session) -> Result<String> {
        for schema in &self.schemas {
            if session
                .is_true("SELECT to_regnamespace($1) IS NOT NULL", schema)
                .await?
            {
                return Ok(format!("{schema}."));
            }
        }
        Ok(self
            .schemas
            .first()
            .map_or_else(String::new, |schema| format!("{schema}.")))
    }

    /// The name of a new table, as SQL.
    pub async fn to_create(&self, session: &Session) -> Result<String> {
        Ok(format!("{}{}", self.prefix(session).await?, self.tables[0]))
    }

    pub async fn find(&self, session: &Session) -> Result<Option<Relation>> {
        let prefix = self.prefix(session).await?;
        for table in &self.tables {
            if let Some(found) = Relation::find(session, &format!("{prefix}{table}")).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum RelationKind {
    Table,
    Partitioned,
    Foreign,
    Other,
}

/// A table or a view that exists.
pub struct Relation {
    /// As SQL, with its schema.
    pub name: String,
    pub kind: RelationKind,
    /// Policies apply to the connection's role.
    pub has_row_security: bool,
    pub has_insert_rules: bool,
}

impl Relation {
    /// `name` is SQL.
    pub async fn find(session: &Session, name: &str) -> Result<Option<Self>> {
        let rows = session.rows(FIND_TABLE, name).await?;
        let Some(row) = rows.first() else { return Ok(None) };
        Ok(Some(Self {
            name: field(row, 0)?,
            kind: match field::<String>(row, 1)?.as_str() {
                "r" => RelationKind::Table,
                "p" => RelationKind::Partitioned,
                "f" => RelationKind::Foreign,
                _ => RelationKind::Other,
            },
            has_row_security: field(row, 2)?,
            has_insert_rules: field(row, 3)?,
        }))
    }

    pub async fn columns(&self, session: &Session) -> Result<Vec<Described>> {
        let mut columns = Vec::new();
        for row in session.rows(DESCRIBE_COLUMNS, &self.name).await? {
            let base_type: String = field(&row, 1)?;
            let sql_type: String = field(&row, 3)?;
            columns.push(Described {
                name: field(&row, 0)?,
                is_array: field(&row, 2)?,
                declared_type: field(&row, 4)?,
                is_computed: field(&row, 5)?,
                is_always_identity: field(&row, 6)?,
                modifier: match base_type.as_str() {
                    "money" => field(&row, 7)?,
                    _ => last_modifier(&sql_type),
                },
                base_type,
                sql_type,
            });
        }
        Ok(columns)
    }
}

fn last_modifier(sql_type: &str) -> Option<i64> {
    let (_, rest) = sql_type.split_once('(')?;
    rest.split_once(')')?.0.rsplit(',').next()?.parse().ok()
}

/// A column. A domain is described as the type that it is made of.
pub struct Described {
    pub name: String,
    /// Such as `int4`, for an array of that too. Empty for a type that is neither built in nor `citext`.
    pub base_type: String,
    pub is_array: bool,
    /// Such as `numeric(10,2)[]`.
    pub sql_type: String,
    /// As the table has it, perhaps a domain.
    pub declared_type: String,
    /// The length of a text, or the digits after the point of a number, of money or of seconds.
    pub modifier: Option<i64>,
    /// It is generated from the other columns.
    pub is_computed: bool,
    pub is_always_identity: bool,
}

impl Described {
    /// The text of money depends on the database's locale, so it travels as this type.
    pub fn money_as_numeric(&self) -> Option<&'static str> {
        (self.base_type == "money").then_some(if self.is_array { "numeric[]" } else { "numeric" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_always_quoted_whole() {
        for (given, schemas, tables) in [
            ("orders", "", r#""orders""#),
            ("Orders", "", r#""Orders" "orders""#),
            (r#""Orders""#, "", r#""Orders""#),
            ("My Schema.a.b", r#""My Schema" "my schema""#, r#""a.b""#),
            (r#""a.b""#, "", r#""a.b""#),
            (r#""a.""b"."c""#, r#""a.""b""#, r#""c""#),
            (r#"x"; --"#, "", r#""x""; --""#),
            (r#""x" y"#, "", r#""""x"" y""#),
        ] {
            let name = TableName::parse(given).unwrap();
            assert_eq!([name.schemas.join(" "), name.tables.join(" ")], [schemas, tables]);
        }
    }
}
