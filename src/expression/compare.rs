//! Comparisons, and the order of each type's values. Text is in the order of its code points.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Datum, Scalar, make_comparator};
use arrow::compute::kernels::cmp;
use arrow::compute::{SortOptions, and_kleene, or_kleene};

use super::call::{Call, Kernel, kernel};
use super::columns::with_items;
use super::kernel::Argument;
use super::tree::{Comparison, Connective, ExpressionNode, Operation};
use super::types::{Clock, SqlType, invalid};
use super::values::float;
use super::values::interval::Interval;
use super::values::numeric::{Numeric, power_of_ten};
use super::{readings, shortcuts};
use crate::formats::value::{identity, spell};
use crate::model::Result;
use crate::model::doubt::Use;

impl Comparison {
    /// The comparison that holds with its operands swapped.
    pub fn mirrored(self) -> Self {
        match self {
            Self::Less => Self::Greater,
            Self::LessOrEqual => Self::GreaterOrEqual,
            Self::Greater => Self::Less,
            Self::GreaterOrEqual => Self::LessOrEqual,
            Self::Equal | Self::NotEqual => self,
        }
    }

    pub fn is_order(self) -> bool {
        !matches!(self, Self::Equal | Self::NotEqual)
    }

    pub fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}

/// Orders a position in one array against a position in another.
pub type Comparator<'a> = Box<dyn Fn(usize, usize) -> Ordering + 'a>;

/// Null equals null, and comes after every value, as it does within PostgreSQL's arrays.
pub fn comparator<'a>(ty: &SqlType, left: &'a dyn Array, right: &'a dyn Array) -> Result<Comparator<'a>> {
    fn by<'a, A: Argument<'a> + 'a>(
        left: &'a dyn Array,
        right: &'a dyn Array,
        order: impl Fn(A, A) -> Ordering + 'a,
    ) -> Comparator<'a> {
        let read_left = A::reader(left);
        let read_right = A::reader(right);
        Box::new(move |l, r| match (left.is_null(l), right.is_null(r)) {
            (false, false) => order(read_left(l), read_right(r)),
            (left_is_null, right_is_null) => left_is_null.cmp(&right_is_null),
        })
    }
    Ok(match ty {
        SqlType::Null => Box::new(|_, _| Ordering::Equal),
        SqlType::Numeric(_) => by(left, right, Numeric::compare),
        SqlType::Float(_) => by(left, right, float::compare),
        SqlType::Interval { .. } => by(left, right, |a: Interval, b: Interval| {
            a.total_nanos().cmp(&b.total_nanos())
        }),
        SqlType::List(item) => {
            let items = comparator(item, left.as_list::<i32>().values(), right.as_list::<i32>().values())?;
            by(left, right, move |a: Range<usize>, b: Range<usize>| {
                let differing = a
                    .clone()
                    .zip(b.clone())
                    .map(|(l, r)| items(l, r))
                    .find(|order| order.is_ne());
                differing.unwrap_or(a.len().cmp(&b.len()))
            })
        }
        _ => make_comparator(
            left,
            right,
            SortOptions {
                descending: false,
                nulls_first: false,
            },
        )?,
    })
}

fn comparison_kernel(comparison: Comparison, ty: SqlType) -> Kernel {
    match ty {
        SqlType::Numeric(_) => kernel(move |call| call.map2(|a: Numeric, b| Ok(comparison.holds(a.compare(b))))),
        SqlType::Float(_) => kernel(move |call| call.map2(|a, b| Ok(comparison.holds(float::compare(a, b))))),
        SqlType::Null | SqlType::Interval { .. } | SqlType::List(_) | SqlType::Stored(_) => kernel(move |call| {
            let order = comparator(&ty, &call.arguments[0], &call.arguments[1])?;
            call.map2(|l, r| Ok(comparison.holds(order(l, r))))
        }),
        _ => kernel(move |call| compare_arrays(&call.arguments[0], comparison, &call.arguments[1])),
    }
}

/// For arrays of one type, whose values Arrow orders as they are to be ordered.
fn compare_arrays(left: &ArrayRef, comparison: Comparison, right: &ArrayRef) -> Result<ArrayRef> {
    let datum = |array: &ArrayRef| -> Box<dyn Datum> {
        if array.len() == 1 && left.len() != right.len() {
            Box::new(Scalar::new(array.clone()))
        } else {
            Box::new(array.clone())
        }
    };
    let compare = match comparison {
        Comparison::Equal => cmp::eq,
        Comparison::NotEqual => cmp::neq,
        Comparison::Less => cmp::lt,
        Comparison::LessOrEqual => cmp::lt_eq,
        Comparison::Greater => cmp::gt,
        Comparison::GreaterOrEqual => cmp::gt_eq,
    };
    Ok(Arc::new(compare(&*datum(left), &*datum(right))?))
}

pub fn common_type(left: &SqlType, right: &SqlType) -> Result<SqlType> {
    left.compared_with(right).ok_or_else(|| {
        let way_out = match left.is_json() || right.is_json() {
            true => "Take its text with ->>.",
            false => "Cast one to the type of the other.",
        };
        invalid(format_args!("{left} cannot be compared with {right}. {way_out}"))
    })
}

fn has_fields(ty: &SqlType) -> bool {
    match ty {
        SqlType::List(item) => has_fields(item),
        other => matches!(other, SqlType::Stored(_)),
    }
}

fn without_field_order(node: ExpressionNode) -> Result<ExpressionNode> {
    let identities = kernel(|call| identity::of_json(&spell::spell(&call.arguments[0])?));
    node.converted(identities, SqlType::Binary)
}

/// Text, and lists of it, in the one form that keys and groups have.
pub fn composed(node: ExpressionNode) -> Result<ExpressionNode> {
    let texts = match &node.ty {
        SqlType::Text => kernel(|call| Ok(identity::of_texts(&call.arguments[0]))),
        SqlType::List(item) if **item == SqlType::Text => {
            kernel(|call| with_items(&call.arguments[0], |texts| Ok(identity::of_texts(&texts))))
        }
        _ => return Ok(node),
    };
    let ty = node.ty.clone();
    Ok(node.converted(texts, ty)?.cheap())
}

/// Both operands in the type in which they are compared, and that type.
fn comparable(left: ExpressionNode, right: ExpressionNode, is_order: bool) -> Result<(Vec<ExpressionNode>, SqlType)> {
    let (left, right) = readings::meet(left, right, is_order)?;
    if !is_order && has_fields(&left.ty) && has_fields(&right.ty) {
        return Ok((
            vec![without_field_order(left)?, without_field_order(right)?],
            SqlType::Binary,
        ));
    }
    let mut ty = common_type(&left.ty, &right.ty)?;
    if ty.clock() == Some(Clock::Date) && (left.is_shifted_date() || right.is_shifted_date()) {
        ty = SqlType::TIMESTAMP;
    }
    // These casts only widen, so a difference stays one.
    let cast = |node: ExpressionNode| -> Result<ExpressionNode> {
        Ok(ExpressionNode {
            difference: node.difference.clone(),
            ..composed(node.cast(&ty)?)?
        })
    };
    Ok((vec![cast(left)?, cast(right)?], ty))
}

pub fn compare(left: ExpressionNode, comparison: Comparison, right: ExpressionNode) -> Result<ExpressionNode> {
    let (operands, ty) = comparable(left, right, comparison.is_order())?;
    let operands = Vec::from_iter(operands.into_iter().map(ExpressionNode::folded));
    let plain_operands = shortcuts::compared(&operands[0], &operands[1]);
    let operation = Operation::Compare(comparison, comparison_kernel(comparison, ty));
    let node = ExpressionNode::new(operation, operands, SqlType::Boolean);
    let Some(plain_operands) = plain_operands else {
        return Ok(node);
    };
    Ok(node.with_shortcut(move |columns| {
        let [left, right] = plain_operands(columns)?;
        compare_arrays(&left, comparison, &right).ok()
    }))
}

pub fn is_distinct(left: ExpressionNode, right: ExpressionNode) -> Result<ExpressionNode> {
    left.admit(Use::NullTest).and(right.admit(Use::NullTest))?;
    let (operands, ty) = comparable(left, right, false)?;
    let body = move |call: &Call| {
        let order = comparator(&ty, &call.arguments[0], &call.arguments[1])?;
        let left = call.reader::<usize>(0);
        let right = call.reader::<usize>(1);
        call.each_row(|row| Ok(order(left(row), right(row)).is_ne()))
    };
    Ok(ExpressionNode::call(operands, SqlType::Boolean, body).cheap())
}

/// `subject = ANY(list)` for [`Connective::Or`], and `subject = ALL(list)` for [`Connective::And`].
pub fn quantified(
    subject: ExpressionNode,
    comparison: Comparison,
    connective: Connective,
    list: ExpressionNode,
) -> Result<ExpressionNode> {
    let subject = match &list.ty {
        SqlType::List(item) if item.is_number() || item.clock().is_some() => subject.valued(Use::MeetValues)?,
        _ => subject,
    };
    subject.admit(if comparison.is_order() { Use::Order } else { Use::Filter })?;
    let ty = match &list.ty {
        SqlType::List(item) => common_type(&subject.ty, item)?,
        other if other.is_untyped() => subject.ty.clone().settled(),
        other => {
            return Err(invalid(format_args!(
                "ANY and ALL need a list, not {other}. Write ARRAY[…]."
            )));
        }
    };
    let operands = vec![
        composed(subject.cast(&ty)?)?,
        composed(list.cast(&SqlType::List(Box::new(ty.clone())))?)?,
    ];
    // One item for which the comparison gives this settles the result.
    let decisive = connective == Connective::Or;
    let seeks_equal = comparison
        == if decisive {
            Comparison::Equal
        } else {
            Comparison::NotEqual
        };
    // Up to so many items, comparing whole arrays with each is quicker than a search for each row.
    let few_items = match ty {
        SqlType::Integer { .. } | SqlType::Moment { .. } => 32,
        SqlType::Text => 8,
        _ => 0,
    };
    Ok(ExpressionNode::call(operands, SqlType::Boolean, move |call| {
        if let Some(only_list) = shared_list(call).filter(|list| (1..=few_items).contains(&list.len())) {
            return compare_with_each(&call.arguments[0], comparison, connective, &only_list);
        }
        let items = call.arguments[1].as_list::<i32>().values();
        let item_nulls = items.logical_nulls();
        let is_null = |item: usize| item_nulls.as_ref().is_some_and(|nulls| nulls.is_null(item));
        let order = comparator(&ty, &call.arguments[0], items)?;
        let subjects = call.nullable_reader::<usize>(0);
        let lists = call.nullable_reader::<Range<usize>>(1);
        // A list that all rows share, as that of IN, is sorted once and then searched by halves.
        let mut sorted = None;
        if seeks_equal
            && call.arguments[1].len() == 1
            && let Some(list) = lists(0)
        {
            let among_items = comparator(&ty, items, items)?;
            let mut positions: Vec<_> = list.collect();
            positions.sort_unstable_by(|a, b| among_items(*a, *b));
            sorted = Some(positions);
        }
        call.each_row(|row| {
            let Some(mut list) = lists(row) else { return Ok(None) };
            let Some(subject) = subjects(row) else {
                return Ok(list.is_empty().then_some(!decisive));
            };
            let (is_settled, has_null) = match &sorted {
                Some(sorted) => (
                    sorted.binary_search_by(|item| order(subject, *item).reverse()).is_ok(),
                    sorted.last().is_some_and(|last| is_null(*last)),
                ),
                None => {
                    call.grant.check_stop()?;
                    let settles = |item| !is_null(item) && comparison.holds(order(subject, item)) == decisive;
                    (list.clone().any(settles), list.any(is_null))
                }
            };
            Ok(if is_settled {
                Some(decisive)
            } else {
                (!has_null).then_some(!decisive)
            })
        })
    }))
}

/// The items of the second argument, where all rows have the same list.
fn shared_list(call: &Call) -> Option<ArrayRef> {
    let lists = call.arguments[1].as_list::<i32>();
    (lists.len() == 1 && lists.is_valid(0)).then(|| lists.value(0))
}

fn compare_with_each(
    subjects: &ArrayRef,
    comparison: Comparison,
    connective: Connective,
    items: &ArrayRef,
) -> Result<ArrayRef> {
    let mut so_far = BooleanArray::from(vec![connective == Connective::And; subjects.len()]);
    for item in 0..items.len() {
        let next = compare_arrays(subjects, comparison, &items.slice(item, 1))?;
        so_far = match connective {
            Connective::And => and_kleene(&so_far, next.as_boolean())?,
            Connective::Or => or_kleene(&so_far, next.as_boolean())?,
        };
    }
    Ok(Arc::new(so_far))
}

/// What `map` makes of each value that is not null.
pub fn each_value<'a, A: Argument<'a>, T>(values: &'a dyn Array, map: impl Fn(A) -> T) -> Vec<Option<T>> {
    let read = A::reader(values);
    (0..values.len())
        .map(|row| values.is_valid(row).then(|| map(read(row))))
        .collect()
}

pub fn float_rank(value: f64) -> i128 {
    // Adding zero makes -0 and 0 one. The bits of a negative float fall as it rises, so they are flipped.
    let bits = if value.is_nan() {
        i64::MAX
    } else {
        (value + 0.0).to_bits().cast_signed()
    };
    i128::from(if bits < 0 { bits ^ i64::MAX } else { bits })
}

/// A number for each value that never sorts against the order of the values. Different values may share one.
pub fn ranks(values: &dyn Array, ty: &SqlType) -> Vec<Option<i128>> {
    /// Decimals past these do not tell ranks apart. That leaves 20 digits before the point.
    const RANK_SCALE: u32 = 18;
    match ty {
        SqlType::Integer { .. } => each_value(values, |value: i64| value.into()),
        SqlType::Boolean => each_value(values, |value: bool| value.into()),
        SqlType::Moment { .. } => each_value(values, |nanos: i128| nanos),
        SqlType::Interval { .. } => each_value(values, Interval::total_nanos),
        SqlType::Numeric(_) => each_value(values, |Numeric { units, scale }| match scale.checked_sub(RANK_SCALE) {
            Some(surplus) => units / power_of_ten(surplus),
            None => units.saturating_mul(power_of_ten(RANK_SCALE - scale)),
        }),
        SqlType::Float(_) => each_value(values, float_rank),
        SqlType::Null => vec![None; values.len()],
        _ => each_value(values, |_: usize| 0),
    }
}
