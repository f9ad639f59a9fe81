//! What PostgreSQL sends for columns whose values may not fit joind's types.

#![no_main]

use arrow::datatypes::DataType;
use joind_fuzz::{Kind, PostgresColumn, PostgresKind};

libfuzzer_sys::fuzz_target!(|data: (u8, &str)| {
    let kinds = [
        PostgresKind::Always(DataType::Utf8),
        PostgresKind::Mostly(Kind::Decimal),
        PostgresKind::Mostly(Kind::Date),
        PostgresKind::Mostly(Kind::Timestamptz),
        PostgresKind::Array(DataType::Utf8),
    ];
    let (choice, lines) = data;
    let column = PostgresColumn {
        name: "a".into(),
        kind: kinds[usize::from(choice) % kinds.len()].clone(),
        sql_type: None,
    };
    // One column has no tab, and PostgreSQL escapes a carriage return.
    joind_fuzz::read_copy(vec![column], format!("{}\n", lines.replace(['\t', '\r'], "")).into());
});
