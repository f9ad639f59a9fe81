//! The service's part in one job: it finds what the stages need to know, has them run, and takes what they give.

use parking_lot::Mutex;

use super::run::{Reply, Run};
use super::stages::{self, Stage};
use super::work::{Figures, FileBy, SampledRows, SubmittedJob, Work};
use super::{hot_keys, parts, ranges, shares};
use crate::engine::exec::context::Context;
use crate::engine::exec::pipeline::{Consumer, Flow, Pipeline};
use crate::engine::physical_plan::PhysicalPlan;
use crate::engine::plan::{Exchange, Node, Observations, Placement, Routing};
use crate::engine::result::{SinkOutput, Targets};
use crate::formats::batch::Batch;
use crate::model::Result;

/// Of the progress that an exchange stands for, reading its rows in the service is one part in so many.
const READING_SHARE: u64 = 4;

pub struct Service<'a> {
    pub run: Run<'a>,
    pub job: Mutex<SubmittedJob>,
    pub figures: Mutex<Figures>,
}

impl Service<'_> {
    /// Has the cluster run all that is below an exchange.
    fn run_stages(&self, node: &Node, cx: Context, observations: &Observations, weight: u64) -> Result<Vec<Reply>> {
        let mut weight = weight;
        self.prepare(&node.inputs()[0], cx, observations, &mut weight)?;
        let work = Work::Stages(Box::new(self.job.lock().clone()));
        let replies = self.run.submit(cx, &work, "", &Stage::below(node), weight)?;
        for Reply { answer, .. } in &replies {
            observations.add(&answer.observations);
            self.figures.lock().add(answer.figures);
            cx.control.count_spilled(answer.figures.spilled);
        }
        Ok(replies)
    }

    /// Finds the hot keys and the ranges that the stages up to `root` go by. What it runs for that takes its part of
    /// `weight`.
    fn prepare(&self, root: &Node, cx: Context, observations: &Observations, weight: &mut u64) -> Result<()> {
        for (node, exchange) in stages::exchanges_below(root) {
            if let Some(sample) = node.inputs().get(1) {
                let hashes = hot_keys::find(cx, sample, exchange.receivers)?;
                self.job.lock().hot_keys.insert(sample.id(), hashes);
            }
            let input = &node.inputs()[0];
            if let Routing::ByRange(_) = exchange.routing {
                *weight /= 2;
                let replies = self.run_stages(input, cx, observations, *weight)?;
                let sampled = self.divide(replies, exchange);
                self.job.lock().sampled.insert(input.id(), sampled);
            } else {
                self.prepare(input, cx, observations, weight)?;
            }
        }
        Ok(())
    }

    fn divide(&self, replies: Vec<Reply>, exchange: &Exchange) -> SampledRows {
        let answers = replies.into_iter().map(|reply| reply.answer);
        let (parts, samples): (Vec<_>, Vec<_>) = answers.map(|answer| (answer.part, answer.samples)).unzip();
        // Few rows go to few tasks, and so to few files.
        let bytes: u64 = parts.iter().flatten().map(|part| part.bytes).sum();
        let count = bytes.div_ceil(self.job.lock().task_size.0.max(1));
        SampledRows {
            parts,
            bounds: ranges::bounds(samples, (count as usize).clamp(1, exchange.receivers)),
        }
    }

    pub fn deliver(
        &self,
        physical: &PhysicalPlan,
        cx: Context,
        observations: &Observations,
        targets: Targets,
    ) -> Result<SinkOutput> {
        let Some(sink) = self.job.lock().sink else {
            return physical.deliver(cx, Some(self), observations, targets);
        };
        let tree = physical.tree();
        let weight = tree.estimate().stored_bytes;
        let reading = if sink.file == FileBy::Service {
            weight / READING_SHARE
        } else {
            0
        };
        let mut replies = self.run_stages(tree, cx, observations, weight - reading)?;
        let shares = replies.iter_mut().filter_map(|reply| reply.answer.delivered.take());
        let by_tasks = shares::add_up(shares.collect(), physical.plan(), cx.store, targets.max_bytes)?;
        if sink.file != FileBy::Service {
            return Ok(by_tasks);
        }
        let only_file = Targets {
            save: false,
            preview: false,
            ..targets
        };
        let file = physical.deliver_rows(cx, &|consumer| read(cx, &replies, reading, consumer), only_file)?;
        Ok(SinkOutput {
            bytes: file.bytes,
            files: file.files,
            ..by_tasks
        })
    }
}

fn read(cx: Context, replies: &[Reply], weight: u64, consumer: Consumer) -> Flow {
    for Reply { batches, answer } in replies {
        let batches = batches.iter().map(|bytes| Batch::from_bytes(bytes.clone().into()));
        consumer(Pipeline::of_batches(batches.collect::<Result<_>>()?))?;
        if let Some(part) = &answer.part {
            parts::read(cx, part, consumer)?;
        }
        cx.control.advance(weight / replies.len() as u64);
    }
    Ok(())
}

impl Placement for Service<'_> {
    fn task(&self) -> usize {
        0
    }

    fn receive(&self, exchange: &Node, cx: Context, observations: &Observations, consumer: Consumer) -> Flow {
        let weight = exchange.estimate().stored_bytes;
        let reading = weight / READING_SHARE;
        let replies = self.run_stages(exchange, cx, observations, weight - reading)?;
        read(cx, &replies, reading, consumer)
    }
}
