//! For the few unmatched keys that a report shows, the right keys that a fuzzy join would find. So few need no index.

use std::ops::ControlFlow;

use arrow::array::AsArray;
use foldhash::HashMap;

use crate::engine::exec::layout::Layout;
use crate::engine::exec::pipeline::{self, Flow, Push};
use crate::engine::fuzzy::{Gram, GramCounts, LongKeys, Profile, Weights, folded, grams, text_slot};
use crate::engine::keys::shown;
use crate::engine::plan::{Execution, MemoryEstimate, Node, Planner};
use crate::formats::batch::Batch;
use crate::model::Result;
use crate::model::join::{Fuzzy, Key, KeyPart};
use crate::model::plan::{JoinedRelations, Plan};
use crate::model::report::ScoredPair;
use crate::model::side::{Side, Sides};

/// The grams are weighed on the right side's first keys, up to so much text.
const WEIGHED_BYTES: usize = 256 << 10;
/// The positions in a batch of right keys.
const TEXT: usize = 0;
const SHOWN: usize = 1;

pub struct Nearest {
    key: Key,
    right: Node,
}

struct Unmatched<'a> {
    shown: &'a [u8],
    text: String,
    profile: Profile,
}

/// The best right key so far, as it is shown, and its score.
type Found = Option<(Vec<u8>, f64)>;

fn bar(found: &Found) -> f64 {
    found.as_ref().map_or(Fuzzy::DEFAULT_THRESHOLD, |(_, score)| *score)
}

/// Of equal scores, the first stays.
fn offer(found: &mut Found, shown: &[u8], score: f64) {
    if score > bar(found) || found.is_none() && score == bar(found) {
        *found = Some((shown.to_vec(), score));
    }
}

impl Nearest {
    /// Nothing unless the join is an exact one on text, and is reported on.
    pub fn new(
        plan: &Plan,
        JoinedRelations { sides, join }: &JoinedRelations,
        planner: &mut Planner,
    ) -> Result<Option<Self>> {
        if !plan.reports_on(join) || join.has_fuzzy_rule() || !join.key().parts.iter().any(KeyPart::has_text) {
            return Ok(None);
        }
        let key = join.key().clone();
        let layout = Layout::from_iter([
            text_slot(&key, Side::Right, LongKeys::Null),
            shown::slot(&key, Side::Right),
        ]);
        let right = planner.embedded(&sides.right, &layout, true)?;
        Ok(Some(Self { key, right }))
    }

    pub fn memory_estimate(&self) -> MemoryEstimate {
        MemoryEstimate::new(&self.right, 0)
    }

    /// `keys` are left ones, as they are shown.
    pub fn run<'a>(
        &self,
        execution: Execution,
        keys: impl ExactSizeIterator<Item = &'a [u8]>,
    ) -> Flow<Vec<ScoredPair>> {
        if keys.len() == 0 {
            return Ok(Vec::new());
        }
        let weights = self.weights(execution)?;
        let prepare = |shown: &'a [u8]| {
            let parts = Vec::from_iter(shown::parts(shown).into_iter().flatten());
            let text = folded(&parts.join(" "));
            let mut profile = Profile::default();
            weights.fill(&mut profile, &text);
            (profile.weight > 0 && !parts.iter().any(|part| shown::is_cut(part))).then_some(Unmatched {
                shown,
                text,
                profile,
            })
        };
        let unmatched = Vec::from_iter(keys.filter_map(prepare));
        let mut sharing = HashMap::<Gram, (u32, Vec<usize>)>::default();
        for (position, key) in unmatched.iter().enumerate() {
            for gram in grams(&key.text) {
                let (_, keys) = sharing
                    .entry(gram)
                    .or_insert_with(|| (weights.of_gram(gram), Vec::new()));
                keys.extend((keys.last() != Some(&position)).then_some(position));
            }
        }
        let search = |batch: Batch, push: Push<Vec<Found>>| push(search(&batch, &weights, &unmatched, &sharing));
        let mut best = vec![Found::None; unmatched.len()];
        let keep = |found: Vec<Found>| {
            for (best, found) in best.iter_mut().zip(found) {
                found.into_iter().for_each(|(shown, score)| offer(best, &shown, score));
            }
            Ok(())
        };
        pipeline::run(
            execution.context(self.right.id()),
            &execution.producer(&self.right),
            search,
            keep,
        )?;
        let pair = |(left, found): (&Unmatched, &Found)| {
            let (right, score) = found.as_ref()?;
            Some(shown::scored_pair(
                &self.key,
                Sides {
                    left: left.shown,
                    right,
                },
                *score,
            ))
        };
        Ok(unmatched.iter().zip(&best).filter_map(pair).collect::<Result<_>>()?)
    }

    fn weights(&self, execution: Execution) -> Flow<Weights> {
        let mut counts = GramCounts::default();
        let mut bytes = 0;
        let count = |batch: Batch| {
            Ok(batch
                .array(TEXT)
                .as_string::<i32>()
                .iter()
                .flatten()
                .try_for_each(|text| {
                    counts.add(text);
                    bytes += text.len();
                    if bytes < WEIGHED_BYTES {
                        ControlFlow::Continue(())
                    } else {
                        ControlFlow::Break(())
                    }
                }))
        };
        let cx = execution.context(self.right.id());
        _ = pipeline::run_while(cx, &execution.producer(&self.right), |batch, push| push(batch), count)?;
        Ok(Weights::new(counts))
    }
}

/// `sharing` has the weight of each gram of the unmatched keys, and which of them have it.
fn search(
    batch: &Batch,
    weights: &Weights,
    unmatched: &[Unmatched],
    sharing: &HashMap<Gram, (u32, Vec<usize>)>,
) -> Vec<Found> {
    let mut found = vec![Found::None; unmatched.len()];
    let mut most_shared = vec![0; unmatched.len()];
    let mut profile = Profile::default();
    let shown = batch.array(SHOWN).as_binary::<i32>();
    for (row, text) in batch.array(TEXT).as_string::<i32>().iter().enumerate() {
        let Some(text) = text else { continue };
        most_shared.fill(0);
        for (weight, keys) in grams(text).filter_map(|gram| sharing.get(&gram)) {
            keys.iter().for_each(|key| most_shared[*key] += u64::from(*weight));
        }
        for ((key, found), shared) in unmatched.iter().zip(&mut found).zip(&most_shared) {
            // A score is at most the root of the share that two texts have in common. The key itself is no news.
            if (*shared as f64 + 1.0) >= bar(found).powi(2) * key.profile.weight as f64 && shown.value(row) != key.shown
            {
                weights.fill(&mut profile, text);
                offer(
                    found,
                    shown.value(row),
                    weights.score([&key.profile, &profile], [&key.text, text]),
                );
            }
        }
    }
    found
}
