//! Functions and operators of lists, and access to the parts of lists, structs and maps. Lists count from 1.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};

use super::{COUNT, Function, as_texts, exactly, function};
use crate::expression::call::{Call, kernel};
use crate::expression::cast::{no_conversion, printing, unify};
use crate::expression::columns::{import, with_items};
use crate::expression::compare::{common_type, comparator};
use crate::expression::kernel::{Argument, nulls};
use crate::expression::pieces::gather;
use crate::expression::tree::{Connective, ExpressionNode};
use crate::expression::types::{SqlType, invalid};
use crate::expression::{literal, readings};
use crate::model::{Result, names};

pub const FUNCTIONS: &[Function] = &[
    function("string_to_array", 2..=3, string_to_array),
    function("array_to_string", 2..=3, array_to_string),
    function("array_length", 1..=2, array_length),
    function("cardinality", 1..=1, |arguments| {
        let [list] = exactly(arguments);
        let body = |call: &Call| call.map(|items: Range<usize>| Ok(items.len() as i64));
        Ok(ExpressionNode::call(vec![flattened(list)?], COUNT, body))
    }),
    function("array_has", 2..=2, array_has),
];

/// A list, as the positions of its items.
type Items = Range<usize>;

fn list_of(item: SqlType) -> SqlType {
    SqlType::List(Box::new(item))
}

/// The node as a list, and the type of its items.
fn as_list(node: ExpressionNode) -> Result<(ExpressionNode, SqlType)> {
    match node.ty.clone() {
        SqlType::List(item) => Ok((node, *item)),
        untyped if untyped.is_untyped() => as_list(node.cast(&list_of(untyped.settled()))?),
        other => Err(invalid(format_args!(
            "A value of type {other} is not a list. Make one with string_to_array."
        ))),
    }
}

fn items_of(lists: &ArrayRef) -> &ArrayRef {
    lists.as_list::<i32>().values()
}

/// Builds a list for each row. `fill` adds where in `arrays` its items are, and says whether the row has a list.
fn build(call: &Call, arrays: &[ArrayRef], fill: impl Fn(usize, &mut Vec<(usize, usize)>) -> bool) -> Result<ArrayRef> {
    let mut sources = Vec::new();
    let mut lengths = Vec::with_capacity(call.rows());
    let mut is_valid = Vec::with_capacity(call.rows());
    for row in 0..call.rows() {
        let before = sources.len();
        is_valid.push(fill(row, &mut sources));
        lengths.push(sources.len() - before);
        call.grant.afford(size_of_val(sources.as_slice()))?;
    }
    let items = gather(arrays, &sources, call.grant)?;
    let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(
        field,
        OffsetBuffer::from_lengths(lengths),
        items,
        Some(is_valid.into()),
    )?))
}

/// `ARRAY[…]`
pub fn of_items(items: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    if items.is_empty() {
        let empty = ListArray::new(
            Arc::new(Field::new_list_field(DataType::Null, true)),
            OffsetBuffer::new_zeroed(1),
            nulls(&SqlType::Null, 0),
            None,
        );
        return Ok(ExpressionNode::of_value(Arc::new(empty), list_of(SqlType::Null)));
    }
    let (operands, item) = unify(items, "ARRAY", SqlType::either)?;
    let cells = readings::chosen_cells(&operands);
    let list = ExpressionNode::call(operands, list_of(item), |call| {
        build(call, call.arguments, |row, sources| {
            sources.extend(call.arguments.iter().map(|item| row.min(item.len() - 1)).enumerate());
            true
        })
    });
    Ok(list.with_item_cells(&cells))
}

/// `||`, where one side is a list and the other a list or an item. A null list counts as an empty one.
pub fn concatenate(left: ExpressionNode, right: ExpressionNode) -> Result<ExpressionNode> {
    let deepest = left.ty.list_depth().max(right.ty.list_depth());
    let lift = |side: ExpressionNode| {
        if side.ty.is_untyped() || side.ty.list_depth() == deepest {
            Ok(side)
        } else {
            of_items(vec![side])
        }
    };
    let (operands, ty) = unify(vec![lift(left)?, lift(right)?], "||", SqlType::either)?;
    let cells = readings::chosen_cells(&operands);
    let both = ExpressionNode::call(operands, ty, |call| {
        let sides = [0, 1].map(|side| call.nullable_reader::<Items>(side));
        build(
            call,
            &[0, 1].map(|side| items_of(&call.arguments[side]).clone()),
            |row, sources| {
                for (side, lists) in sides.iter().enumerate() {
                    sources.extend(lists(row).into_iter().flatten().map(|item| (side, item)));
                }
                sides.iter().any(|lists| lists(row).is_some())
            },
        )
    });
    Ok(both.with_cells(&cells))
}

/// `list[first:last]`
pub fn slice(list: ExpressionNode, first: ExpressionNode, last: ExpressionNode) -> Result<ExpressionNode> {
    let (list, item) = as_list(list)?;
    let cells = list.cells.clone();
    let part = ExpressionNode::call(
        vec![list, first.whole_number()?, last.whole_number()?],
        list_of(item),
        |call| {
            let lists = call.nullable_reader::<Items>(0);
            let [firsts, lasts] = [1, 2].map(|position| call.nullable_reader::<i64>(position));
            build(
                call,
                std::slice::from_ref(items_of(&call.arguments[0])),
                |row, sources| {
                    let (Some(items), Some(first), Some(last)) = (lists(row), firsts(row), lasts(row)) else {
                        return false;
                    };
                    sources.extend(
                        items
                            .take(last.max(0) as usize)
                            .skip(first.max(1) as usize - 1)
                            .map(|item| (0, item)),
                    );
                    true
                },
            )
        },
    );
    Ok(ExpressionNode { cells, ..part })
}

/// For each row, the value at the position that `locate` gives, or null.
fn pick(call: &Call, values: &ArrayRef, locate: impl Fn(usize) -> Option<usize>) -> Result<ArrayRef> {
    let source = |row| locate(row).map_or((1, 0), |position| (0, position));
    let sources: Vec<_> = (0..call.rows()).map(source).collect();
    gather(
        &[values.clone(), arrow::array::new_null_array(values.data_type(), 1)],
        &sources,
        call.grant,
    )
}

/// `list[position]`, `struct['field']` or `map[key]`.
pub fn subscript(container: ExpressionNode, index: ExpressionNode) -> Result<ExpressionNode> {
    match container.ty.clone() {
        SqlType::Null => Ok(container),
        SqlType::Stored(DataType::Struct(fields)) => {
            let name = (index.ty == SqlType::Literal).then(|| index.value::<&str>()).flatten();
            let name = name.ok_or_else(|| invalid("Name a struct's field in single quotes: x['city']."))?;
            let position = names::require(name, fields.iter().map(|field| field.name().as_str()), "the struct")
                .map_err(invalid)?;
            Ok(ExpressionNode::call(
                vec![container],
                SqlType::of_stored(fields[position].data_type()),
                move |call| {
                    let structs = call.arguments[0].as_struct();
                    import(
                        &pick(call, structs.column(position), |row| {
                            structs.is_valid(row).then_some(row)
                        })?,
                        call.grant,
                    )
                },
            ))
        }
        SqlType::Stored(DataType::Map(entries, _)) => {
            let DataType::Struct(pair) = entries.data_type() else {
                unreachable!("a map's entries are structs")
            };
            let key = SqlType::of_stored(pair[0].data_type());
            let operands = vec![container, index.cast(&key)?];
            Ok(ExpressionNode::call(
                operands,
                SqlType::of_stored(pair[1].data_type()),
                move |call| value_of_key(call, &key),
            ))
        }
        _ => item_at(container, index, |index, _| usize::try_from(index).ok()?.checked_sub(1)),
    }
}

/// `position` gives the position from 0 that an index names in a list of some length.
pub fn item_at(
    list: ExpressionNode,
    index: ExpressionNode,
    position: fn(i64, usize) -> Option<usize>,
) -> Result<ExpressionNode> {
    let (list, item) = as_list(list)?;
    let cells = list.item().and_then(|item| item.cells);
    let picked = ExpressionNode::call(vec![list, index.whole_number()?], item, move |call| {
        let lists = call.nullable_reader::<Items>(0);
        let indexes = call.nullable_reader::<i64>(1);
        let locate = |row| {
            let mut items = lists(row)?;
            let before = position(indexes(row)?, items.len())?;
            items.nth(before)
        };
        pick(call, items_of(&call.arguments[0]), locate)
    });
    Ok(ExpressionNode { cells, ..picked })
}

fn value_of_key(call: &Call, key: &SqlType) -> Result<ArrayRef> {
    let maps = call.arguments[0].as_map();
    let keys = import(maps.keys(), call.grant)?;
    let order = comparator(key, &keys, &call.arguments[1])?;
    let rows = call.nullable_reader::<usize>(0);
    let sought = call.nullable_reader::<usize>(1);
    let locate = |row| {
        let (map, sought) = rows(row).zip(sought(row))?;
        (maps.offsets()[map] as usize..maps.offsets()[map + 1] as usize).find(|entry| order(*entry, sought).is_eq())
    };
    import(&pick(call, maps.values(), locate)?, call.grant)
}

/// Whether `list` has all of `sought` ([`Connective::And`], `@>`) or any ([`Connective::Or`], `&&`).
pub fn holds(list: ExpressionNode, connective: Connective, sought: ExpressionNode) -> Result<ExpressionNode> {
    let (list, sought) = readings::meet(list, sought, false)?;
    let ty = common_type(&list.ty, &sought.ty)?;
    let (list, item) = as_list(list.cast(&ty)?)?;
    let sought = sought.cast(&list.ty)?;
    Ok(ExpressionNode::call(
        vec![list, sought],
        SqlType::Boolean,
        move |call| {
            let [own_items, sought_items] = [0, 1].map(|side| items_of(&call.arguments[side]));
            let order = comparator(&item, own_items, sought_items)?;
            let nulls = sought_items.logical_nulls();
            call.map2(|own: Items, sought: Items| {
                // One item that is missing settles "all", and one that is there settles "any".
                let decisive = connective == Connective::Or;
                for item in sought {
                    call.grant.check_stop()?;
                    let is_value = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(item));
                    if (is_value && own.clone().any(|other| order(other, item).is_eq())) == decisive {
                        return Ok(decisive);
                    }
                }
                Ok(!decisive)
            })
        },
    ))
}

fn array_has(arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    let [list, sought] = exactly(arguments);
    let (list, item) = as_list(list)?;
    let ty = common_type(&item, &sought.ty)?;
    let operands = vec![list.cast(&list_of(ty.clone()))?, sought.cast(&ty)?];
    Ok(ExpressionNode::call(operands, SqlType::Boolean, move |call| {
        let order = comparator(&ty, items_of(&call.arguments[0]), &call.arguments[1])?;
        call.map2(|mut items: Items, sought| Ok(items.any(|item| order(item, sought).is_eq())))
    }))
}

/// Lists of lists as plain lists, which is how PostgreSQL counts and joins the items of several dimensions.
fn flattened(list: ExpressionNode) -> Result<ExpressionNode> {
    let (list, item) = as_list(list)?;
    if !matches!(item, SqlType::List(_)) {
        return Ok(list);
    }
    flattened(ExpressionNode::call(vec![list], item, |call| {
        let inner = items_of(&call.arguments[0]);
        let outer_lists = call.nullable_reader::<Items>(0);
        let inner_lists = Items::reader(inner.as_ref());
        build(call, std::slice::from_ref(items_of(inner)), |row, sources| {
            let Some(lists) = outer_lists(row) else { return false };
            sources.extend(
                lists
                    .filter(|list| inner.is_valid(*list))
                    .flat_map(&inner_lists)
                    .map(|item| (0, item)),
            );
            true
        })
    }))
}

/// An empty list has no dimensions, so its length is null.
fn array_length(mut arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    arguments.resize(2, literal::number("1")?);
    let [list, dimension] = exactly(arguments);
    Ok(ExpressionNode::call(
        vec![as_list(list)?.0, dimension.whole_number()?],
        COUNT,
        |call| {
            call.map2(|mut items: Items, dimension: i64| {
                let mut values = items_of(&call.arguments[0]);
                for _ in 1..dimension {
                    let first = items.next().filter(|first| values.is_valid(*first));
                    let (Some(first), Some(lists)) = (first, values.as_list_opt::<i32>()) else {
                        return Ok(None);
                    };
                    items = Items::reader(lists)(first);
                    values = lists.values();
                }
                Ok((dimension >= 1 && !items.is_empty()).then_some(items.len() as i64))
            })
        },
    ))
}

/// A null delimiter splits into characters. A part that equals the third argument becomes null.
fn string_to_array(mut texts: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    texts.resize(3, ExpressionNode::null(SqlType::Text));
    Ok(ExpressionNode::call(as_texts(texts)?, list_of(SqlType::Text), |call| {
        let [texts, delimiters, null_texts] = [0, 1, 2].map(|position| call.nullable_reader::<&str>(position));
        call.each_row(|row| {
            let Some(text) = texts(row) else { return Ok(None) };
            let parts: Box<dyn Iterator<Item = &str>> = match delimiters(row) {
                _ if text.is_empty() => Box::new(std::iter::empty()),
                None => Box::new(text.split_inclusive(|_| true)),
                Some("") => Box::new(std::iter::once(text)),
                Some(delimiter) => Box::new(text.split(delimiter)),
            };
            let mut items = Vec::new();
            for part in parts {
                items.push(Some(part).filter(|part| Some(*part) != null_texts(row)));
                call.grant.afford(size_of_val(items.as_slice()))?;
            }
            Ok(Some(items))
        })
    }))
}

/// Null items are left out, or written as the third argument.
fn array_to_string(mut arguments: Vec<ExpressionNode>) -> Result<ExpressionNode> {
    arguments.resize(3, ExpressionNode::null(SqlType::Text));
    let (list, item) = as_list(flattened(arguments.remove(0))?)?;
    let print = printing(&item).ok_or_else(|| no_conversion(&item, &SqlType::Text))?;
    let print_items = kernel(move |call| with_items(&call.arguments[0], |items| call.apply(&print, &[items])));
    let mut operands = vec![list.converted(print_items, list_of(SqlType::Text))?];
    operands.extend(as_texts(arguments)?);
    Ok(ExpressionNode::call(operands, SqlType::Text, |call| {
        let texts = items_of(&call.arguments[0]).as_string::<i32>();
        let lists = call.nullable_reader::<Items>(0);
        let [delimiters, null_texts] = [1, 2].map(|position| call.nullable_reader::<&str>(position));
        call.each_row(|row| {
            let Some((items, delimiter)) = lists(row).zip(delimiters(row)) else {
                return Ok(None);
            };
            let parts: Vec<_> = items
                .filter_map(|item| texts.is_valid(item).then(|| texts.value(item)).or(null_texts(row)))
                .collect();
            call.grant
                .afford(parts.iter().map(|part| part.len() + delimiter.len()).sum())?;
            Ok(Some(parts.join(delimiter)))
        })
    }))
}
