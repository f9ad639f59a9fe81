//! From joined rows to output rows: `where`, `select`, `distinct`, `order_by`, `limit` and `partition_by`.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, BinaryBuilder};
use arrow::datatypes::Int64Type;

use super::Context;
use super::context::Stop;
use super::flow::{self, Drive, Rows};
use super::scan::{self, Supply};
use super::sort::{self, Keep};
use super::terms::{Getter, Holds, Slot, Slots, Stretch};
use crate::formats::batch::{Batch, Part};
use crate::formats::write::hive;
use crate::model::plan::{Named, Plan, Source};
use crate::model::{Code, Result, limits};

enum Output {
    Carried(Slot),
    Computed(Getter),
}

/// Makes the parts of an output batch. Adjacent columns of one input that keep their spelling are one part.
pub struct Projection {
    outputs: Vec<Output>,
    /// The first column of each part.
    starts: Vec<usize>,
    /// Its rows are parts of stored ones, which are within the limit on a record.
    is_stored: bool,
}

impl Projection {
    /// The columns at the positions `apart` get a part of their own.
    pub fn new(select: &[Named], apart: &[usize], stop: &Stop) -> Result<Self> {
        let (mut outputs, mut starts) = (Vec::new(), Vec::new());
        for (n, Named { term, .. }) in select.iter().enumerate() {
            let joinable = n > 0 && !apart.contains(&n) && !apart.contains(&(n - 1));
            let output = match (&term.source, outputs.last_mut()) {
                // Rows of a later input are fetched at random, so each is best in one piece, even without its keys.
                (
                    Source::Field { input, column },
                    Some(Output::Carried(Slot { input: same, holds: Holds::Span(so_far) })),
                ) if term.ty.spelled
                    && joinable
                    && input == same
                    && let Some(longer) = so_far.to(*column, *input > 0) =>
                {
                    *so_far = longer;
                    continue;
                }
                (Source::Field { input, column }, _) if term.ty.spelled => {
                    Output::Carried(Slot { input: *input, holds: Holds::Span(Stretch::of(*column)) })
                }
                _ if term.ty.spelled => Output::Computed(Getter::text(term, stop)?),
                _ => Output::Computed(Getter::value(term, stop)?),
            };
            outputs.push(output);
            starts.push(n);
        }
        let mut seen = std::collections::HashSet::new();
        let is_stored = select
            .iter()
            .all(|named| matches!(named.term.source, Source::Field { input: 0, column } if seen.insert(column)));
        Ok(Self { outputs, starts, is_stored })
    }

    pub fn needs(&self, slots: &mut Slots) {
        for output in &self.outputs {
            match output {
                Output::Carried(slot) => _ = slots.insert(*slot),
                Output::Computed(getter) => getter.needs(slots),
            }
        }
    }

    pub fn apply(&self, slots: &Slots, batch: &Batch) -> Result<Batch> {
        let mut out = Batch { parts: Vec::new(), rows: batch.rows };
        let mut computed = 0;
        for output in &self.outputs {
            match output {
                Output::Carried(slot) => out.parts.extend(slots.get_index_of(slot).map(|n| batch.parts[n].clone())),
                Output::Computed(getter) => {
                    out = out.with(getter.get(slots, batch)?);
                    computed += crate::formats::arrays::bytes(out.last(), 0..out.rows);
                }
            }
            if !self.is_stored && computed > limits::RECORD_BYTES + 4 * self.outputs.len() {
                return Err(record_too_large());
            }
        }
        let most = limits::RECORD_BYTES + 4 * self.outputs.len();
        let text_bytes = |part: &Part| match part {
            Part::Spans(spans) => spans.text_bytes(),
            Part::Array(array) => crate::formats::arrays::bytes(array, 0..out.rows),
        };
        let fits = self.is_stored || out.bytes() <= most || out.parts.iter().map(text_bytes).sum::<usize>() <= most;
        if fits { Ok(out) } else { Err(record_too_large()) }
    }

    /// An output batch without the columns that have parts of their own.
    pub fn without(&self, batch: &Batch, apart: &[usize]) -> Batch {
        let kept = batch.parts.iter().zip(&self.starts).filter(|(_, start)| !apart.contains(start));
        Batch { parts: kept.map(|(part, _)| part.clone()).collect(), rows: batch.rows }
    }
}

fn record_too_large() -> crate::model::Error {
    Code::TooLarge.because("A row of the result is larger than 16 MiB. Select fewer or shorter columns.")
}

/// How many sorts a plan runs, after its joins.
pub fn sorts(plan: &Plan) -> usize {
    let ordered = !plan.order_by.is_empty() || plan.distinct && plan.keep_order;
    usize::from(plan.distinct) + usize::from(ordered) + usize::from(!plan.partition_by.is_empty())
}

fn folders(names: &[&str], values: &[ArrayRef], rows: usize) -> ArrayRef {
    let (mut folders, mut path) = (BinaryBuilder::new(), String::new());
    for row in 0..rows {
        path.clear();
        for (name, values) in names.iter().zip(values) {
            hive::push_folder(&mut path, name, values.is_valid(row).then(|| values.as_string::<i32>().value(row)));
        }
        folders.append_value(&path);
    }
    Arc::new(folders.finish())
}

/// Applies `where` and `select`, and adds the keys by which [`arrange`] sorts.
pub fn project(plan: &Plan, stop: &Stop, joined: Supply, drive: Drive) -> Result<()> {
    let projection = Projection::new(&plan.select, &plan.partition_by, stop)?;
    let term = |n: &usize| &plan.select[*n].term;
    let folder_texts = plan.partition_by.iter().map(|n| Getter::text(term(n), stop)).collect::<Result<Vec<_>>>()?;
    let folder_names: Vec<_> = plan.partition_by.iter().map(|n| plan.select[*n].name.as_str()).collect();
    let order =
        plan.order_by.iter().map(|(n, down)| Ok((Getter::value(term(n), stop)?, *down))).collect::<Result<Vec<_>>>()?;
    let whole = plan
        .select
        .iter()
        .filter(|_| plan.distinct)
        .map(|named| Ok((Getter::value(&named.term, stop)?, false)))
        .collect::<Result<Vec<_>>>()?;
    let mut slots = Slots::default();
    projection.needs(&mut slots);
    folder_texts
        .iter()
        .chain(order.iter().chain(&whole).map(|(getter, _)| getter))
        .for_each(|getter| getter.needs(&mut slots));

    // Each sort takes its key off the end.
    let project = |batch: &Batch| {
        let mut out = projection.apply(&slots, batch)?;
        if !folder_texts.is_empty() {
            let texts = folder_texts.iter().map(|getter| getter.get(&slots, batch)).collect::<Result<Vec<_>>>()?;
            let folders = folders(&folder_names, &texts, batch.rows);
            out = out.with(folders.clone()).with(folders);
        }
        for key in [&order, &whole].into_iter().filter(|key| !key.is_empty()) {
            out = out.with(sort::sort_key(
                key.iter().map(|(getter, down)| Ok((getter.get(&slots, batch)?, *down))).collect::<Result<Vec<_>>>()?,
            )?);
        }
        Ok(out)
    };
    let filter = plan.filter.as_ref().map(|term| Getter::value(term, stop)).transpose()?;
    flow::map(&|drive| scan::filtered(joined, filter.as_ref(), &slots, drive), &project, drive)
}

/// Hands on the plan's output rows. Where it has partitions, they come one after another, and a last part
/// holds each row's folder.
pub fn arrange(cx: Context, plan: &Plan, projected: Rows, drive: Drive) -> Result<()> {
    let unique: Rows = &|drive| sort::sort(cx, projected, Keep { distinct: true, limit: None }, drive);
    let renumbered: Rows = &|drive| flow::map(unique, &|batch| Ok(break_ties(batch.clone(), plan)), drive);
    let distinct = if plan.distinct { renumbered } else { projected };
    let sorted: Rows = &|drive| sort::sort(cx, distinct, Keep { distinct: false, limit: plan.limit }, drive);
    let ordered = if !plan.order_by.is_empty() || plan.distinct && plan.keep_order { sorted } else { distinct };
    let limited: Rows = &|drive| match plan.limit {
        Some(limit) => flow::first(cx, ordered, limit, drive),
        None => ordered(drive),
    };
    if plan.partition_by.is_empty() { limited(drive) } else { sort::sort(cx, limited, Keep::default(), drive) }
}

/// After `distinct`, makes the rows' numbers the key that restores their order, or the last part of `order_by`'s.
fn break_ties(mut batch: Batch, plan: &Plan) -> Batch {
    if plan.order_by.is_empty() {
        return if plan.keep_order { batch } else { batch.without_last() };
    }
    let tail = batch.parts.split_off(batch.parts.len() - 2);
    let keys = tail[0].array().as_binary::<i32>().iter().zip(tail[1].array().as_primitive::<Int64Type>().values());
    batch.with(Arc::new(BinaryArray::from_iter_values(
        keys.map(|(key, number)| [key.unwrap_or_default(), &number.to_be_bytes()].concat()),
    )))
}
