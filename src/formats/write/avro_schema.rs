//! Avro schemas: one derived from columns, in which every field may be null, and the one that rows are encoded by.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, FieldRef, IntervalUnit, TimeUnit};
use serde_json::{Value, json};

use crate::formats::value::conform::{ENUM_OF, UUID_BYTES};
use crate::model::{Column, Type, names};

pub fn derive(columns: &[Column]) -> Value {
    record(columns, &mut 0)
}

/// A schema that gives the same bytes as this one, without the types that the library writes wrongly or not at all.
/// It would write a fixed UUID as text. An enum is written as the position of its symbol.
pub fn encoded_as(schema: &Value) -> Value {
    let mut schema = schema.clone();
    replace_types(&mut schema, &mut HashMap::new());
    schema
}

/// `enums` has what stands for each enum so far, by its name without a namespace.
fn replace_types(ty: &mut Value, enums: &mut HashMap<String, Value>) {
    let short_name = |name: &str| name.rsplit('.').next().unwrap_or(name).to_owned();
    match ty {
        Value::String(name) => {
            if let Some(position) = enums.get(&short_name(name)) {
                *ty = position.clone();
            }
        }
        Value::Array(members) => members.iter_mut().for_each(|member| replace_types(member, enums)),
        Value::Object(_) if ty["type"] == "enum" => {
            let symbols = Vec::from_iter(ty["symbols"].as_array().into_iter().flatten().filter_map(Value::as_str));
            let position = json!({"type": "int", "logicalType": format!("{ENUM_OF}{}", symbols.join(","))});
            enums.insert(short_name(ty["name"].as_str().unwrap_or_default()), position.clone());
            *ty = position;
        }
        Value::Object(_) if ty["type"] == "fixed" && ty["logicalType"] == "uuid" => {
            ty["logicalType"] = Value::Null;
            ty[UUID_BYTES] = "true".into();
        }
        Value::Object(attributes) => {
            // A field's default would have to fit its new type, and plays no part in encoding.
            attributes.remove("default");
            for key in ["type", "fields", "items", "values"] {
                if let Some(inner) = attributes.get_mut(key) {
                    replace_types(inner, enums);
                }
            }
        }
        _ => {}
    }
}

/// Avro's names have only ASCII letters, digits and `_`, and start with no digit.
fn legal_name(name: &str) -> String {
    let name = name.replace(|character: char| !character.is_ascii_alphanumeric(), "_");
    if name.starts_with(|first: char| !first.is_ascii_digit()) {
        name
    } else {
        format!("_{name}")
    }
}

/// `named` counts the types that have taken a name, since no two may have the same.
fn record(columns: &[Column], named: &mut usize) -> Value {
    let own_name = if *named == 0 {
        "row".into()
    } else {
        format!("record_{named}")
    };
    *named += 1;
    let mut taken: HashSet<_> = columns.iter().map(|column| column.name.clone()).collect();
    let mut fields = Vec::new();
    for Column { name, ty } in columns {
        let mut legal = legal_name(name);
        if legal != *name && !taken.insert(legal.clone()) {
            legal = names::numbered(&legal, 2, &mut taken);
        }
        let ty = if ty.uuid {
            json!(["null", {"type": "string", "logicalType": "uuid"}])
        } else {
            nullable(&ty.data, named)
        };
        fields.push(json!({"name": legal, "type": ty, "default": null}));
    }
    json!({"type": "record", "name": own_name, "fields": fields})
}

/// What Avro has no type for is a string.
fn nullable(data: &DataType, named: &mut usize) -> Value {
    use DataType::*;
    let logical = |ty: &str, logical: &str| json!({"type": ty, "logicalType": logical});
    let decimal = |precision: u8, scale: i8| json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale});
    let ty = match data {
        Boolean => json!("boolean"),
        Int8 | Int16 | Int32 | UInt8 | UInt16 => json!("int"),
        Int64 | UInt32 => json!("long"),
        UInt64 => decimal(20, 0),
        Float16 | Float32 => json!("float"),
        Float64 => json!("double"),
        Decimal128(precision, scale @ 0..) | Decimal256(precision, scale @ 0..) => decimal(*precision, *scale),
        Binary | FixedSizeBinary(_) => json!("bytes"),
        Date32 | Date64 => logical("int", "date"),
        Time32(_) => logical("int", "time-millis"),
        Time64(TimeUnit::Microsecond) => logical("long", "time-micros"),
        Timestamp(unit, zone) => {
            let unit = match unit {
                TimeUnit::Second | TimeUnit::Millisecond => "millis",
                TimeUnit::Microsecond => "micros",
                TimeUnit::Nanosecond => "nanos",
            };
            logical(
                "long",
                &format!("{}timestamp-{unit}", if zone.is_some() { "" } else { "local-" }),
            )
        }
        Interval(IntervalUnit::MonthDayNano) => {
            *named += 1;
            json!({"type": "fixed", "name": format!("duration_{named}"), "size": 12, "logicalType": "duration"})
        }
        List(item) | FixedSizeList(item, _) => json!({"type": "array", "items": nullable(item.data_type(), named)}),
        Struct(fields) => {
            let member = |field: &FieldRef| Column {
                name: field.name().clone(),
                ty: Type::native(field.data_type().clone()),
            };
            record(&Vec::from_iter(fields.iter().map(member)), named)
        }
        Map(entries, _) => match entries.data_type() {
            Struct(pair) => json!({"type": "map", "values": nullable(pair[1].data_type(), named)}),
            _ => json!("string"),
        },
        _ => json!("string"),
    };
    json!(["null", ty])
}
