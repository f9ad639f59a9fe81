//! Runs a fuzzy rule: its searches, and the matches that they give.

use std::ops::Deref;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanBufferBuilder, Float64Array, Int64Array};
use arrow::buffer::BooleanBuffer;

use super::effort::{Effort, RANK_STEPS};
use super::findings::Findings;
use super::rows::{self, Positions, RightRows};
use super::search::{self, Search, Slice};
use crate::engine::exec::context::Context;
use crate::engine::exec::index_cache::Cached;
use crate::engine::exec::pipeline::{self, BATCH_BYTES, Consumer, Flow, Pipeline, Push, Schedule};
use crate::engine::exec::spill::{self, Spill, Spilled};
use crate::engine::exec::subplan::{Subplan, WorkTables};
use crate::engine::fuzzy::{Best, Candidate, FuzzyIndex, GramCounts, Weights};
use crate::engine::join::caching::IndexCaching;
use crate::engine::join::mapping::Condition;
use crate::engine::join::multi_rule::matches::{Matches, Pair};
use crate::engine::join::multi_rule::materialized::Materialized;
use crate::engine::join::multi_rule::rule::RulePass;
use crate::engine::join::observed::Observed;
use crate::engine::keys::shown;
use crate::formats::batch::Batch;
use crate::model::join::Fuzzy;
use crate::model::report::FuzzyReport;
use crate::model::side::{Side, Sides};
use crate::model::{Code, limits};

/// `pair` makes the pairs from each of these scores on before it looks for lower ones, which then few rows need.
const PAIRING_BARS: [f64; 3] = [0.85, 0.7, 0.55];
/// What a key's text is taken to have.
const USUAL_TEXT_BYTES: usize = 32;
/// The counts of grams may always take so much.
const LEAST_WEIGHTS_BYTES: usize = 16 << 20;

pub struct FuzzyPass {
    pub(super) rule: Fuzzy,
    /// Gives each left row the rows of the keys that a search has picked for it.
    pub(super) by_key: RulePass,
    pub(super) condition: Option<Condition>,
    pub(super) pointer: String,
    pub(super) has_exact_key: bool,
    /// Positions among each side's compared vectors.
    pub(super) searched: Sides<Vec<usize>>,
    pub(super) shown: Option<Sides<usize>>,
    pub(super) right_rows: usize,
    pub(super) progress: u64,
    pub(super) caching: Option<IndexCaching>,
}

/// The position of the text among what is searched.
const TEXT: usize = 1;

/// What all searches of one pass share.
struct Run<'a, 'h> {
    pass: &'a FuzzyPass,
    cx: Context<'a>,
    sides: &'a Sides<Materialized<'h>>,
    weights: Arc<Weights>,
    /// For a lookup: all right rows with their index.
    cached: Option<&'a Slice>,
    effort: Effort<'a>,
    subplan: Subplan<'a>,
}

/// What one search is for.
struct Aim<'a> {
    wanted: Best,
    progress: Option<u64>,
    /// Left rows that are left out, beside those that have a match.
    barred: Option<&'a BooleanBuffer>,
    /// Picks the keys whose rows a left row is joined with.
    pick: &'a (dyn for<'b> Fn(&'b Best) -> &'b [Candidate] + Sync),
}

/// What came of one search, for all its left rows or some.
#[derive(Default)]
struct Outcome {
    findings: Findings,
    /// The numbers of the rows whose best key lacks the lead.
    without_lead: Vec<i64>,
    /// Some row had as many keys as it could keep, and so perhaps more.
    was_cut: bool,
}

impl FuzzyPass {
    pub fn wanted_memory(&self) -> usize {
        if self.caching.is_some() { 0 } else { self.index_bytes() }
    }

    fn index_bytes(&self) -> usize {
        FuzzyIndex::memory_for(self.right_rows * USUAL_TEXT_BYTES, self.right_rows, self.has_exact_key)
    }

    /// What it adds to a job's progress.
    pub fn progress(&self) -> u64 {
        self.progress
    }

    /// Returns its report, where it is to explain its scores.
    pub fn run(
        &self,
        cx: Context,
        sides: &Sides<Materialized>,
        subplan: Subplan,
        matches: &mut Matches,
        observed: &Observed,
    ) -> Flow<Option<FuzzyReport>> {
        // Its join sees only the left rows that have a candidate.
        Side::BOTH
            .into_iter()
            .for_each(|side| observed.note_rows(side, matches.side_rows(side) as usize));
        let cached = self.cached_slice(cx, &sides.right)?;
        let cached = cached.as_deref().map(Deref::deref);
        let run = Run {
            pass: self,
            cx,
            sides,
            weights: match cached {
                Some(slice) => slice.weights().clone(),
                None => self.weights(cx, &sides.right)?,
            },
            cached,
            effort: Effort::new(&self.pointer),
            subplan,
        };
        let findings = if self.by_key.is_pairing() {
            run.pair(matches)?
        } else {
            run.choose(matches)?
        };
        let Some(shown) = self.shown else { return Ok(None) };
        let show = |pair: &Pair| {
            let lines = Sides::try_from_fn(|side| sides[side].compared_bytes(pair.rows[side], shown[side]))?;
            shown::scored_pair(
                &self.rule.key,
                Sides::from_fn(|side| &lines[side][..]),
                pair.score.unwrap_or_default(),
            )
        };
        Ok(Some(findings.report(matches.weakest().items(), show)?))
    }

    fn free_rows(&self, side: Side, rows: &Materialized, taken: Option<&BooleanBuffer>, consumer: Consumer) -> Flow {
        rows.produce_free(
            &[self.by_key.reads(side), &self.searched[side]].concat(),
            taken,
            consumer,
        )
    }

    /// Nothing unless it is a lookup, and there is room for all right rows in one slice.
    fn cached_slice(&self, cx: Context, right: &Materialized) -> Flow<Option<Arc<Cached<Slice>>>> {
        let Some(caching) = &self.caching else { return Ok(None) };
        caching.get_or_build(cx, self.index_bytes() / 2, |cx, memory| {
            let at = Positions::of(&self.by_key, Side::Right);
            let spill = Spill::new(cx, cx.memory);
            let pieces = rows::right(
                cx,
                &spill,
                &|consumer| self.free_rows(Side::Right, right, None, consumer),
                at,
            )?;
            if pieces.is_empty() || search::fitting(&pieces, self.has_exact_key, memory) < pieces.len() {
                return Ok(None);
            }
            let rows = rows::together(&spill, &pieces)?;
            Ok(Some(Slice::new(
                cx,
                self.weights(cx, right)?,
                rows,
                at,
                self.deciding().bar(),
            )?))
        })
    }

    /// From all right rows, whichever of them are still free.
    fn weights(&self, cx: Context, right: &Materialized) -> Flow<Arc<Weights>> {
        let count = |batch: Batch, push: Push<GramCounts>| {
            let mut counts = GramCounts::default();
            batch
                .array(1)
                .as_string::<i32>()
                .iter()
                .flatten()
                .for_each(|text| counts.add(text));
            push(counts)
        };
        let mut all = GramCounts::default();
        let add = |counts| {
            all.merge(counts);
            if all.memory() <= cx.memory.max(LEAST_WEIGHTS_BYTES) {
                return Ok(());
            }
            let detail = "The right side's fuzzy keys have too many different runs of three characters to hold in memory. \
                Compare shorter texts, or raise --memory-limit.";
            Err(Code::OutOfMemory.because(detail).at(&self.pointer).into())
        };
        let text = [self.searched.right[TEXT]];
        pipeline::run(cx, &|consumer| right.produce_free(&text, None, consumer), count, add)?;
        Ok(Arc::new(Weights::new(all)))
    }

    /// Keeps what decides whether a row has a match. To explain, it also keeps the best of those below the threshold.
    fn deciding(&self) -> Best {
        let Fuzzy {
            threshold,
            margin,
            top,
            explains,
            ..
        } = self.rule;
        Best::with_margin(top, if explains { 0.0 } else { threshold }, margin)
    }
}

impl Run<'_, '_> {
    fn choose(&self, matches: &mut Matches) -> Flow<Findings> {
        let Fuzzy {
            threshold, margin, top, ..
        } = self.pass.rule;
        let aim = Aim {
            wanted: self.pass.deciding(),
            progress: Some(self.pass.progress),
            barred: None,
            pick: &|best| {
                let reaching = best
                    .candidates()
                    .partition_point(|candidate| candidate.score >= threshold);
                &best.candidates()[..if best.leads_by(margin) { reaching.min(top) } else { 0 }]
            },
        };
        Ok(self.search(aim, matches, &mut |_| {})?.findings)
    }

    fn pair(&self, matches: &mut Matches) -> Flow<Findings> {
        let Fuzzy {
            threshold,
            margin,
            explains,
            ..
        } = self.pass.rule;
        let bars = Vec::from_iter(
            PAIRING_BARS
                .into_iter()
                .filter(|bar| *bar > threshold)
                .chain([threshold]),
        );
        let surveys = explains || margin > 0.0;
        let progress = Some(self.pass.progress / (bars.len() as u64 + u64::from(surveys)));
        let mut findings = Findings::default();
        let mut barred = BooleanBufferBuilder::new(0);
        barred.append_n(matches.side_rows(Side::Left) as usize, false);
        if surveys {
            let survey = Aim {
                wanted: self.pass.deciding(),
                progress,
                barred: None,
                pick: &|_| &[],
            };
            findings = self
                .search(survey, matches, &mut |number| barred.set_bit(number as usize, true))?
                .findings;
        }
        let barred = barred.finish();
        for bar in bars {
            // A row all of whose keys went to better pairs may have more, which the next round finds.
            for round in 0.. {
                let aim = Aim {
                    wanted: Best::new(limits::FUZZY_TOP, bar),
                    progress: progress.filter(|_| round == 0),
                    barred: Some(&barred),
                    pick: &Best::candidates,
                };
                if !self.search(aim, matches, &mut |_| {})?.was_cut {
                    break;
                }
            }
        }
        Ok(findings)
    }

    /// Searches for the free left rows, and adds the matches of the keys that are picked. `lacks_lead` is told of
    /// each row whose best key does.
    fn search(&self, aim: Aim, matches: &mut Matches, lacks_lead: &mut (dyn FnMut(i64) + Send)) -> Flow<Outcome> {
        // The rows and what is found for them take a part of the two shares that a pass has.
        let room = self.cx.memory / 4;
        let with_memory = |memory| Context { memory, ..self.cx };
        let spill = Spill::new(self.cx, room);
        let at = Sides::from_fn(|side| Positions::of(&self.pass.by_key, side));
        let mut taken = self.pass.by_key.taken(matches);
        if let (Some(taken), Some(barred)) = (&mut taken.left, aim.barred) {
            *taken = &*taken | barred;
        }
        let free = |side: Side, consumer: Consumer| {
            self.pass
                .free_rows(side, &self.sides[side], taken[side].as_ref(), consumer)
        };
        let left = rows::left(self.cx, &spill, &|consumer| free(Side::Left, consumer))?;
        let right = match left.is_empty() || self.cached.is_some() {
            true => Vec::new(),
            false => rows::right(self.cx, &spill, &|consumer| free(Side::Right, consumer), at.right)?,
        };
        let search = Search {
            cx: with_memory(2 * self.cx.memory - 2 * room),
            spill: &spill,
            weights: &self.weights,
            cached: self.cached,
            effort: &self.effort,
            condition: self.pass.condition.as_ref(),
            at,
            has_exact_key: self.pass.has_exact_key,
            wanted: aim.wanted.clone(),
            progress: aim.progress,
        };
        let conclude = |batch: &Batch, found: &[Best], push: Push<_>| {
            let picked = picked_rows(&spill, &at.left.for_join(batch), found, aim.pick)?;
            push((self.outcome(batch, found), picked))
        };
        let mut outcome = Outcome::default();
        let mut picked = Vec::new();
        search.run(&left, &right, conclude, |(part, more): (Outcome, Vec<Spilled>)| {
            outcome.findings.merge(part.findings);
            outcome.was_cut |= part.was_cut;
            part.without_lead.into_iter().for_each(&mut *lacks_lead);
            picked.extend(more);
            Ok(())
        })?;

        let with_fuzzy_key = |batch: &Batch| at.right.for_join(batch).with(at.right.fuzzy_keys(batch).clone());
        let read_piece = |piece: &RightRows, push: Push| push(with_fuzzy_key(&spill.get(&piece.rows)?));
        let right_rows = |consumer: Consumer| match self.cached {
            Some(slice) => consumer(Pipeline::of_batches(
                rows::in_morsels(&with_fuzzy_key(slice.rows())).collect(),
            )),
            None => consumer(Pipeline::new(right.iter().map(Ok), Schedule::Ordered, &read_piece)),
        };
        let candidates = WorkTables {
            rows: Sides {
                left: &|consumer| spill.produce(&picked, consumer),
                right: &right_rows,
            },
            counts: Sides {
                left: spill::total_rows(&picked) as u64,
                right: search.right_rows(&right) as u64,
            },
        };
        let charge = |pairs: usize| self.effort.charge(pairs as u64 * RANK_STEPS);
        let cx = with_memory(self.cx.memory - room);
        self.pass
            .by_key
            .add_matches(cx, candidates, self.subplan, &charge, matches)?;
        Ok(outcome)
    }

    fn outcome(&self, batch: &Batch, found: &[Best]) -> Outcome {
        let mut outcome = Outcome::default();
        for (number, best) in Positions::numbers(batch).iter().zip(found) {
            outcome.findings.add(&self.pass.rule, *number, best);
            outcome
                .without_lead
                .extend((!best.leads_by(self.pass.rule.margin)).then_some(number));
            outcome.was_cut |= best.is_full();
        }
        outcome
    }
}

/// Puts aside each row once for each key that is picked for it, with that key and its score.
fn picked_rows(
    spill: &Spill,
    batch: &Batch,
    found: &[Best],
    pick: &dyn for<'b> Fn(&'b Best) -> &'b [Candidate],
) -> Flow<Vec<Spilled>> {
    let of_row = |(row, best)| pick(best).iter().map(move |candidate| (row, candidate));
    let (rows, picked): (Vec<u32>, Vec<&Candidate>) = (0..).zip(found).flat_map(of_row).unzip();
    let put_aside = |taken: crate::model::Result<(Batch, std::ops::Range<usize>)>| {
        let (taken, run) = taken?;
        let keys = Int64Array::from_iter_values(picked[run.clone()].iter().map(|candidate| candidate.key));
        let scores = Float64Array::from_iter_values(picked[run].iter().map(|candidate| candidate.score));
        Ok(spill.put(taken.with(Arc::new(keys)).with(Arc::new(scores)))?)
    };
    batch
        .take_in_runs(&rows, &batch.row_bytes(), BATCH_BYTES)
        .map(put_aside)
        .collect()
}
