//! The pass of one rule: gives the rows that are still free to its subplan, and adds the pairs which that makes to the
//! matches. Where they come with ranks, it picks among them.

use arrow::array::AsArray;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Float64Type, Int64Type};

use super::matches::{Matches, Pair};
use super::materialized::Materialized;
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{self, Consumer, Flow, Producer};
use crate::engine::exec::subplan::{Subplan, WorkTables};
use crate::engine::operators::Sort;
use crate::formats::batch::Batch;
use crate::model::Result;
use crate::model::side::{Side, Sides};
use crate::model::spec::Multiple;

/// The positions in a batch of pairs. Only those of a fuzzy rule have the last two.
const LEFT: usize = 0;
const RIGHT: usize = 1;
const FUZZY_KEY: usize = 2;
const SCORE: usize = 3;

pub struct RulePass {
    /// The positions among a side's compared vectors of those that its work table has, after the row's number.
    pub reads: Sides<Vec<usize>>,
    /// Whether each pair has its rank, as its last vector.
    pub is_ranked: bool,
    pub multiple: Multiple,
    pub is_fuzzy: bool,
}

fn for_each_batch(cx: Context, batches: Producer, mut take: impl FnMut(&Batch) -> Result<()> + Send) -> Flow {
    pipeline::run(cx, batches, |batch, push| push(batch), |batch| Ok(take(&batch)?))
}

fn numbers(batch: &Batch, position: usize) -> &[i64] {
    batch.array(position).as_primitive::<Int64Type>().values()
}

impl RulePass {
    pub fn reads(&self, side: Side) -> &[usize] {
        &self.reads[side]
    }

    pub fn is_pairing(&self) -> bool {
        self.multiple == Multiple::Pair
    }

    /// The rows of each side that it leaves out. Nothing where there are none.
    pub fn taken(&self, matches: &Matches) -> Sides<Option<BooleanBuffer>> {
        Sides {
            left: Some(matches.matched(Side::Left)),
            right: self.is_pairing().then(|| matches.matched(Side::Right)),
        }
    }

    /// For a rule that is not fuzzy.
    pub fn run(&self, cx: Context, sides: &Sides<Materialized>, subplan: Subplan, matches: &mut Matches) -> Flow {
        let taken = self.taken(matches);
        let free = |side: Side, consumer: Consumer| {
            sides[side].produce_free(&self.reads[side], taken[side].as_ref(), consumer)
        };
        let candidates = WorkTables {
            rows: Sides {
                left: &|consumer| free(Side::Left, consumer),
                right: &|consumer| free(Side::Right, consumer),
            },
            counts: Sides::from_fn(|side| {
                matches.side_rows(side) - taken[side].as_ref().map_or(0, |taken| taken.count_set_bits() as u64)
            }),
        };
        self.add_matches(cx, candidates, subplan, &|_| Ok(()), matches)
    }

    /// `charge` is told of every so many pairs that are ranked for `pair`, and may refuse them.
    pub fn add_matches(
        &self,
        cx: Context,
        candidates: WorkTables,
        subplan: Subplan,
        charge: &(dyn Fn(usize) -> Result<()> + Sync),
        matches: &mut Matches,
    ) -> Flow {
        if candidates.counts.left == 0 {
            return Ok(());
        }
        let joined: Producer = &|consumer| subplan(cx, candidates, consumer);
        if !self.is_ranked {
            return for_each_batch(cx, joined, |batch| {
                self.pairs(batch).try_for_each(|pair| matches.add(pair))
            });
        }
        if !self.is_pairing() {
            return self.keep_best(cx, joined, matches);
        }
        let charge_batch = |batch: Batch, push: pipeline::Push| {
            charge(batch.rows())?;
            push(batch)
        };
        let charged: Producer = &|consumer| joined(&mut |pipeline| consumer(pipeline.then(&charge_batch)));
        // The pairs come in the order of their rows, which the sort keeps among equal ranks.
        let best_first: Producer = &|consumer| Sort::new(self.rank_position(), None).run(cx, charged, consumer);
        let mut take_if_free = |pair: Pair| {
            if matches.are_free(pair.rows) {
                matches.add(pair)
            } else {
                Ok(())
            }
        };
        for_each_batch(cx, best_first, |batch| {
            self.pairs(batch).try_for_each(&mut take_if_free)
        })
    }

    fn rank_position(&self) -> usize {
        1 + if self.is_fuzzy { SCORE } else { RIGHT }
    }

    fn pairs<'b>(&self, batch: &'b Batch) -> impl Iterator<Item = Pair> + use<'b> {
        let scores = self.is_fuzzy.then(|| batch.array(SCORE).as_primitive::<Float64Type>());
        let rows = numbers(batch, LEFT).iter().zip(numbers(batch, RIGHT)).enumerate();
        rows.map(move |(row, (&left, &right))| Pair {
            rows: Sides { left, right },
            score: scores.map(|scores| scores.value(row)),
        })
    }

    /// Of the pairs of each left row and fuzzy key, which come together, keeps the first or the last by rank.
    fn keep_best(&self, cx: Context, ranked: Producer, matches: &mut Matches) -> Flow {
        let wants_last = self.multiple == Multiple::Last;
        let mut best = None::<(Pair, i64)>;
        let mut best_rank = Vec::new();
        for_each_batch(cx, ranked, |batch| {
            let keys = numbers(batch, if self.is_fuzzy { FUZZY_KEY } else { LEFT });
            let ranks = batch.array(self.rank_position()).as_binary::<i32>().iter().flatten();
            for ((pair, key), rank) in self.pairs(batch).zip(keys).zip(ranks) {
                match best {
                    Some((earlier, its_key)) if (earlier.rows.left, its_key) != (pair.rows.left, *key) => {
                        matches.add(earlier)?
                    }
                    Some(_) if (*rank < *best_rank) == wants_last => continue,
                    _ => {}
                }
                best = Some((pair, *key));
                rank.clone_into(&mut best_rank);
            }
            Ok(())
        })?;
        Ok(best.map_or(Ok(()), |(last, _)| matches.add(last))?)
    }
}
