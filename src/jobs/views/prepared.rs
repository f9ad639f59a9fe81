//! Views that are lookups, each bound once for a shape of call and a version of its datasets.
//!
//! This path only ever answers as a job would, or declines. So an error is always that of the job, which runs then.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use uuid::Uuid;

use super::arguments::{Arguments, CallShape, Key};
use crate::binder;
use crate::engine::{Control, Engine, PreparedOutcome, PreparedPlan, Supplied, Targets};
use crate::formats::inline::InlineRows;
use crate::jobs::inline::{Lookups, SMALL_BODY_BYTES, SmallAnswer, Streamed, run_lookup};
use crate::jobs::sources::{PinnedInputs, has_imports, stored_inputs};
use crate::model::dataset::Snapshot;
use crate::model::inputs::{InputSource, StoredInput};
use crate::model::output::Format;
use crate::model::plan::Relation;
use crate::model::spec::JobSpec;
use crate::model::view::{Expanded, View};
use crate::model::{Code, Result, WarningCode};
use crate::runtime::parallel::off_thread;
use crate::storage::Durability;

/// The plans that are kept take about so much together, beside the memory limit.
const MAX_KEPT_BYTES: usize = 8 << 20;
/// What a plan is taken to hold for each byte of its job, and for each column of a table and of a segment.
const BYTES_PER_JOB_BYTE: usize = 32;
const BYTES_PER_COLUMN: usize = 2048;
const BYTES_PER_SEGMENT_COLUMN: usize = 512;

/// Where the lines of an input with `rows` come from.
enum RowsSource {
    /// The position among the call's inputs.
    Call(usize),
    View(Bytes),
}

pub struct PreparedView {
    /// As the first call made it.
    pub job: Expanded,
    pub shape: CallShape,
    /// The inputs that are datasets, and what they were when it was bound.
    inputs: Vec<StoredInput>,
    pub datasets: Vec<Snapshot>,
    rows: Vec<(Uuid, RowsSource)>,
    plan: PreparedPlan,
    /// No join whose warning the plan hides would give one.
    is_free_of_hidden_warnings: AtomicBool,
    bytes: usize,
}

impl PreparedView {
    /// Learns from the answer of a job that ran in its place. A limit may have ended that before it could warn.
    pub fn note_answer(&self, answer: &Streamed) {
        let is_limit = |relation: &&Relation| matches!(relation, Relation::Limit { .. });
        let has_warned = (answer.warnings.iter()).any(|warning| warning.code == WarningCode::NoMatches);
        if answer.length.is_some() && !has_warned && !self.plan.plan.root.all().iter().any(is_limit) {
            self.is_free_of_hidden_warnings.store(true, Relaxed);
        }
    }

    fn supplied(&self, arguments: &Arguments) -> Supplied {
        let mut supplied = Supplied::default();
        for (file, source) in &self.rows {
            let lines = match source {
                RowsSource::Call(position) => &arguments.rows[*position].lines,
                RowsSource::View(lines) => lines,
            };
            supplied.add_rows(*file, lines.clone());
        }
        let keys = self.shape.key_texts(arguments);
        if !keys.is_empty() {
            supplied.add_keys(&keys);
        }
        supplied
    }

    /// Nothing where it may lack a warning.
    fn streamed(&self, answer: SmallAnswer, outcome: PreparedOutcome) -> Option<Streamed> {
        if self.plan.hides_warnings && !self.is_free_of_hidden_warnings.load(Relaxed) {
            if !outcome.have_all_joins_matched {
                return None;
            }
            self.is_free_of_hidden_warnings.store(true, Relaxed);
        }
        Some(answer.streamed(self.plan.plan.output.clone(), outcome.warnings))
    }

    fn was_bound_to(&self, inputs: &PinnedInputs) -> bool {
        let current = Vec::from_iter(inputs.0.iter().flatten());
        current.len() == self.datasets.len()
            && current.iter().zip(&self.datasets).all(|(now, then)| {
                (now.id, &now.name, &now.etag) == (then.id, &then.name, &then.etag)
                    && now.table.files().eq(then.table.files())
            })
    }
}

/// Binds a job with as many of `possible` for keys as the engine can look up.
fn bind(engine: &Engine, job: &JobSpec, tables: &[Snapshot], possible: Vec<Key>) -> Option<(PreparedPlan, Vec<Key>)> {
    let attempt = |keys: &[Key]| {
        let mut job = job.clone();
        job.params
            .extend(keys.iter().map(|key| (key.name.clone(), key.stand_in.clone())));
        let literals = Vec::from_iter(keys.iter().map(Key::literal));
        engine.prepare(binder::bind(&job, tables).ok()?, &literals).ok()?
    };
    let mut keys = Vec::new();
    let mut best = None;
    for key in possible {
        keys.push(key);
        match attempt(&keys) {
            Some(plan) => best = Some(plan),
            None => drop(keys.pop()),
        }
    }
    let has_rows = tables.iter().any(|table| table.is_inline);
    best.or_else(|| has_rows.then(|| attempt(&[])).flatten())
        .map(|plan| (plan, keys))
}

fn bytes_held(snapshot: &Snapshot) -> usize {
    let table = &snapshot.table;
    let dead_words: usize = table.segments.iter().map(|segment| segment.dead.words()).sum();
    table.columns.len() * (BYTES_PER_COLUMN + table.segments.len() * BYTES_PER_SEGMENT_COLUMN)
        + dead_words * 3 * size_of::<u64>()
}

pub enum Attempt {
    Answered(Box<Streamed>),
    /// The job has to run.
    Declined,
    /// A view or a dataset has been written since it was bound.
    Outdated,
}

#[derive(Default)]
struct Kept {
    /// By the etag of their view.
    plans: HashMap<String, Vec<Arc<PreparedView>>>,
    bytes: usize,
}

pub struct PreparedViews {
    lookups: Arc<Lookups>,
    kept: Mutex<Kept>,
    pub binds: Counter,
    pub answers: Counter,
}

impl PreparedViews {
    pub fn new(lookups: Arc<Lookups>) -> Self {
        Self {
            lookups,
            kept: Mutex::default(),
            binds: Counter::default(),
            answers: Counter::default(),
        }
    }

    pub fn find(&self, view: &View, arguments: &Arguments) -> Option<Arc<PreparedView>> {
        let kept = self.kept.lock();
        let mut plans = kept.plans.get(&view.etag)?.iter().rev();
        plans.find(|prepared| prepared.shape.fits(arguments)).cloned()
    }

    fn keep(&self, view: &View, arguments: &Arguments<'_>, prepared: &Arc<PreparedView>) {
        let mut guard = self.kept.lock();
        let kept = &mut *guard;
        let plans = kept.plans.entry(view.etag.clone()).or_default();
        let outdated = Vec::from_iter(plans.extract_if(.., |old| old.shape.fits(arguments)));
        plans.push(prepared.clone());
        kept.bytes = kept.bytes + prepared.bytes - outdated.iter().map(|old| old.bytes).sum::<usize>();
        let _dropped = (kept.bytes > MAX_KEPT_BYTES).then(|| std::mem::take(kept));
        drop(guard);
    }

    /// `job` is what these arguments make of the view. Nothing where it is no lookup, or has a fault.
    pub async fn prepare(
        &self,
        workspace: &str,
        view: &View,
        job: &Expanded,
        arguments: &Arguments<'_>,
    ) -> Option<Arc<PreparedView>> {
        let given_bytes: usize = arguments.rows.iter().map(|rows| rows.json.get().len()).sum();
        let text_bytes = (job.spec.params.values()).map(|value| value.as_str().map_or(0, str::len));
        let job_bytes = job.view_bytes() + text_bytes.sum::<usize>();
        if job_bytes + given_bytes > SMALL_BODY_BYTES || job.spec.output.format == Format::None {
            return None;
        }
        let possible = arguments.possible_keys(view, &job.spec);
        let stored = stored_inputs(&job.spec).await.ok()?;
        let is_rows = |input: &StoredInput| matches!(input.source, InputSource::Rows(_));
        if has_imports(&stored) || possible.is_empty() && !stored.iter().any(is_rows) {
            return None;
        }
        let resolver = &self.lookups.resolver;
        let scans = resolver
            .resolve(workspace, &stored, &[], Durability::Transient)
            .await
            .ok()?;
        let (engine, spec) = (self.lookups.engine.clone(), job.spec.clone());
        let given = Vec::from_iter(arguments.rows.iter().map(|rows| rows.json.clone()));
        let bound = off_thread(move || {
            let pinned = scans.run_blocking()?;
            let mut rows = Vec::new();
            for (input, tables) in stored.iter().zip(&pinned.0) {
                let InputSource::Rows(json) = &input.source else {
                    continue;
                };
                let source = match given.iter().position(|given| Arc::ptr_eq(given, json)) {
                    Some(position) => RowsSource::Call(position),
                    None => RowsSource::View(InlineRows::parse(json.get())?.block.into()),
                };
                rows.push((tables[0].table.segments[0].file, source));
            }
            let tables = pinned.snapshots();
            Ok((bind(&engine, &spec, &tables, possible), stored, tables, rows))
        });
        let (bound, mut inputs, mut datasets, rows) = bound.await.ok()?;
        let (plan, keys) = bound?;
        let table_bytes: usize = datasets.iter().map(bytes_held).sum();
        inputs.retain(|input| !is_rows(input));
        datasets.retain(|table| !table.is_inline);
        let prepared = Arc::new(PreparedView {
            job: job.clone(),
            shape: arguments.shape(keys),
            inputs,
            datasets,
            rows,
            plan,
            is_free_of_hidden_warnings: AtomicBool::new(false),
            bytes: BYTES_PER_JOB_BYTE * job_bytes + given_bytes + table_bytes,
        });
        self.binds.inc();
        self.keep(view, arguments, &prepared);
        Some(prepared)
    }

    /// Whether its datasets surely have the rows that it was bound to. Their files may have been merged.
    async fn has_same_rows(&self, workspace: &str, prepared: &PreparedView) -> Result<bool> {
        for (input, then) in prepared.inputs.iter().zip(&prepared.datasets) {
            let reference = match &input.source {
                InputSource::Datasets {
                    references,
                    is_union: false,
                    ..
                } => &references[0],
                InputSource::Table(name) => &name.written.value,
                _ => return Ok(false),
            };
            let now = self
                .lookups
                .resolver
                .catalog
                .shared_snapshot(workspace, reference)
                .await?;
            if now.is_none_or(|now| (now.id, &now.name, &now.etag) != (then.id, &then.name, &then.etag)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The arguments fit its shape, and the view that was called is the one that it was made of.
    pub async fn run(
        &self,
        workspace: &str,
        prepared: &Arc<PreparedView>,
        arguments: &Arguments<'_>,
    ) -> Result<Attempt> {
        let (resolver, max_result) = (&self.lookups.resolver, self.lookups.max_result);
        for used in prepared.job.views.iter().skip(1) {
            let now = resolver.catalog.current_view(workspace, &used.view.name).await;
            if now.ok().flatten().is_none_or(|now| now.etag != used.view.etag) {
                return Ok(Attempt::Outdated);
            }
        }
        if arguments.are_few && self.has_same_rows(workspace, prepared).await.unwrap_or(false) {
            let mut answer = SmallAnswer::default();
            let supplied = prepared.supplied(arguments);
            let outcome = (self.lookups.engine).run_bounded(&prepared.plan, supplied, &mut answer, max_result);
            if let Some(outcome) = outcome {
                return Ok(self.attempt(prepared.streamed(answer, outcome)));
            }
        }
        let Ok(scans) = resolver
            .resolve(workspace, &prepared.inputs, &[], Durability::Transient)
            .await
        else {
            return Ok(Attempt::Outdated);
        };
        let Some(pinned) = scans.run().await.ok().filter(|pinned| prepared.was_bound_to(pinned)) else {
            return Ok(Attempt::Outdated);
        };
        let (engine, supplied) = (self.lookups.engine.clone(), prepared.supplied(arguments));
        let own = prepared.clone();
        let work = move |control: Control| -> Result<Option<Streamed>> {
            let _pinned = pinned;
            let mut answer = SmallAnswer::default();
            let outcome = engine.run_prepared(&own.plan, supplied, control, Targets::file(&mut answer, max_result))?;
            Ok(outcome.and_then(|outcome| own.streamed(answer, outcome)))
        };
        match run_lookup(self.lookups.timeout, work).await {
            Err(error) if error.code() == Code::TimedOut => Err(prepared.job.blame(error)),
            ran => Ok(self.attempt(ran.ok().flatten())),
        }
    }

    fn attempt(&self, answer: Option<Streamed>) -> Attempt {
        self.answers.inc_by(answer.is_some().into());
        answer.map(Box::new).map_or(Attempt::Declined, Attempt::Answered)
    }
}
