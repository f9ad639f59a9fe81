//! The match report, `expect` and `min_match`. They come from a pass over the keys alone, before any row is
//! written, so a job that asks for none of them pays nothing.

mod census;
mod suggest;
mod summary;

use arrow::array::{Array, AsArray};
use serde_json::value::RawValue;

use self::census::Census;
use self::summary::{SideSummary, Summary, Top};
use super::Context;
use super::flow::{self, Drive};
use super::join::Chain;
use super::scan::{self, Supply};
use super::terms::{Getter, Slots};
use crate::formats::batch::Batch;
use crate::formats::lines::{self, Grid};
use crate::formats::write::json;
use crate::model::plan::{Join, Key, Plan, Source, Term};
use crate::model::report::{Example, JoinReport, KeyCount, KeyValues, Report, SideReport, Suggestion};
use crate::model::spec::{JoinKind, Relationship, Strategy};
use crate::model::{Code, Error, Result, Type, names};
use crate::parallel::Emit;

fn is_counted(plan: &Plan, join: &Join) -> bool {
    plan.report || join.expect.is_some() || join.min_match.is_some()
}

pub fn is_needed(plan: &Plan) -> bool {
    plan.joins.iter().any(|join| is_counted(plan, join))
}

/// Checks every join's expectations, in order, and reports on those that it counted.
pub fn count(cx: Context, chain: &Chain) -> Result<Report> {
    let (plan, mut report) = (chain.plan, Report::default());
    let counted = || plan.joins.iter().enumerate().filter(|(_, join)| is_counted(plan, join));
    counted().for_each(|(n, _)| cx.control.expect(plan.inputs[..n + 2].iter().map(|input| input.table.bytes()).sum()));
    for (n, join) in counted() {
        let by_keys = join.condition.is_none() && join.asof.is_none();
        let mut summary = count_keys(cx, chain, n)?;
        check_expect(plan, n, &summary).map_err(|e| e.at(format!("/joins/{n}/expect")))?;
        if !by_keys && (plan.report || join.min_match.is_some()) {
            count_by_running(cx, chain, n, &mut summary)?;
        }
        check_min_match(plan, n, &summary).map_err(|e| e.at(format!("/joins/{n}/min_match")))?;
        report.joins.push(describe(join, summary)?);
    }
    Ok(report)
}

fn count_keys(cx: Context, chain: &Chain, n: usize) -> Result<Summary> {
    let (plan, join, mut summary) = (chain.plan, &chain.plan.joins[n], Summary::default());
    let only_right = !plan.report && join.min_match.is_none() && join.expect == Some(Relationship::ManyToOne);
    let left: Supply = &|slots, drive| if only_right { Ok(()) } else { chain.rows(n, slots, plan.keep_order, drive) };
    let sides: [Supply; 2] = [left, &|slots, drive| scan::scan(cx, &plan.inputs[n + 1], slots, drive)];
    if join.keys.is_empty() {
        for (own, supply) in summary.sides.iter_mut().zip(sides) {
            flow::run(
                cx,
                &|drive| supply(&Slots::default(), drive),
                |batch, emit| emit(batch.rows),
                |rows| {
                    own.rows += rows as u64;
                    Ok(())
                },
            )?;
        }
        let matched;
        (summary.pairs, matched) = summary::matches(join.multiple, summary.sides.each_ref().map(|side| side.rows));
        summary
            .sides
            .iter_mut()
            .zip(matched)
            .for_each(|(side, matched)| (side.matched, side.repeats) = (matched, matched > 1));
        return Ok(summary);
    }
    let suggests =
        plan.report && join.condition.is_none() && join.asof.is_none() && join.keys.iter().any(Key::has_text);
    let rows = plan.inputs[..n + 2].iter().map(|input| input.table.rows()).sum();
    Census { cx, join, with_kin: suggests }.take(
        sides,
        rows,
        |counts| Summary::of(counts, join, suggests),
        |part| {
            summary.merge(part);
            Ok(())
        },
    )?;
    Ok(summary)
}

/// How many rows of one side have no match, and their keys.
type Lone = (usize, Vec<Vec<u8>>);

/// Where more than the keys decides, runs the join as a full one, with nothing but the keys for columns.
fn count_by_running(cx: Context, chain: &Chain, n: usize, summary: &mut Summary) -> Result<()> {
    let join = Join { kind: JoinKind::Full, strategy: Strategy::Auto, ..chain.plan.joins[n].clone() };
    let source = Source::Indicator { left: (0..=n).collect(), right: vec![n + 1] };
    let (indicator, mut slots) = (
        Getter::value(&Term { source, ty: Type::native(arrow::datatypes::DataType::Utf8) }, &cx.control.stop)?,
        Slots::default(),
    );
    let texts = |side: usize| {
        join.keys
            .iter()
            .map(|key| Getter::text([&key.left, &key.right][side], &cx.control.stop))
            .collect::<Result<Vec<_>>>()
    };
    let shown = [texts(0)?, texts(1)?];
    shown.iter().flatten().chain([&indicator]).for_each(|getter| getter.needs(&mut slots));
    let tally = |batch: Batch, emit: Emit<(usize, [Lone; 2])>| {
        let words = indicator.get(&slots, &batch)?;
        let lone = |side: usize| {
            let rows = (0..)
                .zip(words.as_string::<i32>())
                .filter(|(_, word)| *word == Some(["left_only", "right_only"][side]));
            let lone = batch.take(&rows.map(|(row, _)| row).collect::<Vec<_>>())?;
            let texts = shown[side].iter().map(|getter| getter.get(&slots, &lone)).collect::<Result<Vec<_>>>()?;
            let lines = census::lines_of(&texts, lone.rows);
            let whole = (0..lone.rows).filter(|row| !texts.is_empty() && texts.iter().all(|text| text.is_valid(*row)));
            Ok::<_, Error>((lone.rows, whole.map(|row| lines.as_binary::<i32>().value(row).to_vec()).collect()))
        };
        emit((batch.rows, [lone(0)?, lone(1)?]))
    };
    summary.pairs = 0;
    summary.sides.iter_mut().for_each(|side| (side.matched, side.unmatched) = (side.rows, Top::default()));
    flow::run(
        cx,
        &|drive: Drive| chain.join(n, &join, &slots, chain.plan.keep_order, drive),
        tally,
        |(rows, lone)| {
            summary.pairs += (rows - lone[0].0 - lone[1].0) as u64;
            for (side, (count, keys)) in summary.sides.iter_mut().zip(lone) {
                side.matched -= count as u64;
                for key in keys {
                    if side.unmatched.0.iter().all(|(_, known)| *known != key) {
                        side.unmatched.offer(side.unmatched.0.len() as i64, || key);
                    }
                }
            }
            Ok(())
        },
    )?;
    if join.keys.is_empty() {
        let [left, right] = &mut summary.sides;
        (left.repeats, right.repeats) = (summary.pairs > right.matched, summary.pairs > left.matched);
    }
    Ok(())
}

/// A key of one side, as a JSON array.
fn key_json(join: &Join, side: usize, line: &[u8]) -> String {
    let kinds = join.keys.iter().map(|key| [&key.left, &key.right][side].ty.kind());
    Grid::new(line, 1).map_or("[]".into(), |grid| {
        json::array(kinds.enumerate().map(|(n, kind)| (lines::text(grid.cell(0, n)), kind)))
    })
}

fn side_name(plan: &Plan, n: usize, side: usize) -> String {
    let inputs = if side == 0 { &plan.inputs[..=n] } else { &plan.inputs[n + 1..=n + 1] };
    inputs.iter().map(|input| input.alias.as_str()).collect::<Vec<_>>().join(" + ")
}

fn check_expect(plan: &Plan, n: usize, summary: &Summary) -> Result<()> {
    let (join, Some(expect)) = (&plan.joins[n], plan.joins[n].expect) else { return Ok(()) };
    let unique = [expect != Relationship::ManyToOne, expect != Relationship::OneToMany];
    let fault = |(side, own): (usize, &SideSummary)| {
        let keys = own
            .repeated
            .0
            .iter()
            .map(|((rows, _), key)| format!("{:.200} ({} rows)", key_json(join, side, key), rows.0));
        let (name, keys) = (side_name(plan, n, side), keys.collect::<Vec<_>>().join(", "));
        let repeated = own.duplicates + own.duplicates_with_null;
        (unique[side] && repeated > 0).then(|| format!("{name} has {repeated} repeated keys, such as {keys}"))
    };
    let faults: Vec<_> = summary.sides.iter().enumerate().filter_map(fault).collect();
    if faults.is_empty() {
        return Ok(());
    }
    let (expect, faults) = (names::word(expect), faults.join("; and "));
    Err(Code::ExpectationFailed
        .because(format!("The join is not {expect}: {faults}. Remove the repeats, add a key, or change expect.")))
}

fn check_min_match(plan: &Plan, n: usize, summary: &Summary) -> Result<()> {
    let (join, Some(least)) = (&plan.joins[n], plan.joins[n].min_match) else { return Ok(()) };
    for (side, (own, least)) in summary.sides.iter().zip([least.left, least.right]).enumerate() {
        if let Some(least) = least.filter(|least| (own.matched as f64 / own.rows as f64) < *least) {
            let keys: Vec<_> =
                own.unmatched.0.iter().map(|(_, key)| format!("{:.200}", key_json(join, side, key))).collect();
            return Err(Code::ExpectationFailed.because(format!(
                "{} of the {} rows of {} match, which is less than {least}. {} have a null key. Unmatched keys include: {}. \
                 Run it with \"report\": true and no min_match to see what would help.",
                own.matched,
                own.rows,
                side_name(plan, n, side),
                own.nulls,
                if keys.is_empty() { "none".into() } else { keys.join(", ") }
            )));
        }
    }
    Ok(())
}

fn describe(join: &Join, summary: Summary) -> Result<JoinReport> {
    let key = |side: usize, line: &[u8]| {
        RawValue::from_string(key_json(join, side, line)).map(KeyValues).map_err(Error::internal)
    };
    let side = |side: usize| {
        let own = &summary.sides[side];
        Ok::<_, Error>(SideReport {
            rows: own.rows,
            matched_rows: own.matched,
            unmatched_rows: own.rows - own.matched,
            null_key_rows: own.nulls,
            distinct_keys: own.distinct,
            duplicate_keys: own.duplicates,
            unmatched_sample: own.unmatched.0.iter().map(|(_, line)| key(side, line)).collect::<Result<_>>()?,
        })
    };
    let (left, right) = (side(0)?, side(1)?);
    let lone = u64::from(join.kind.keeps_lone_left()) * left.unmatched_rows
        + u64::from(join.kind.keeps_lone_right()) * right.unmatched_rows;
    let output_rows = match join.kind {
        JoinKind::Semi => left.matched_rows,
        JoinKind::Anti => lone,
        _ => summary.pairs.saturating_add(lone),
    };
    let largest = summary
        .largest
        .0
        .iter()
        .map(|(_, (line, rows))| Ok(KeyCount { key: key(0, line)?, left_rows: rows[0], right_rows: rows[1] }));
    let mut suggestions = Vec::new();
    for (set, gain) in summary.gains.0.iter().enumerate().filter(|(_, gain)| gain.rows > 0 && !gain.loses_rows) {
        if let Some((_, [left, right])) = &gain.example {
            let example = Example { left: key(0, left)?, right: key(1, right)? };
            suggestions.push(Suggestion {
                normalize: suggest::steps(set),
                rows_gained: gain.rows,
                keys_merged: gain.merged,
                example,
            });
        }
    }
    suggestions.sort_by_key(|suggestion| (std::cmp::Reverse(suggestion.rows_gained), suggestion.normalize.len()));
    let relationship = Relationship::of(summary.sides[0].repeats, summary.sides[1].repeats);
    Ok(JoinReport {
        relationship,
        output_rows,
        left,
        right,
        largest_keys: largest.collect::<Result<_>>()?,
        suggestions,
    })
}
