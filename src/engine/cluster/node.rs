//! A stage as a node of a plan that Ballista can cut up, send and run. To Ballista, a row is one [`Message`].

use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, BinaryArray, RecordBatch, UInt32Array};
use arrow::buffer::{OffsetBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt32Type};
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result as Planned, internal_datafusion_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::repartition::{BatchPartitioner, RepartitionExec};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use datafusion_proto::physical_plan::{
    ComposedPhysicalExtensionCodec, PhysicalExtensionCodec, PhysicalProtoConverterExtension,
};
use futures::TryStreamExt;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::resources::TaskResources;
use super::shuffle::Message;
use super::stages::Stage;
use super::task::Assignment;
use super::work::Reference;
use crate::engine::exec::context::Control;
use crate::model::{Code, Error, Result};
use crate::runtime::parallel::{self, Emit};

type BallistaPlan = Arc<dyn ExecutionPlan>;
/// What a node needs to run, which it has only on an executor.
type Equipment = (Arc<TaskResources>, Arc<Control>);

const NAME: &str = "JoindStage";
/// Ballista passes a task's error on as text, so ours travels in that, between these marks.
const MARKS: (&str, char) = ("joind-problem<", '>');

static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    Schema::new(vec![
        Field::new("route", DataType::UInt32, false),
        Field::new("bytes", DataType::Binary, false),
    ])
    .into()
});

fn to_rows(routes: Vec<u32>, bytes: BinaryArray) -> Planned<RecordBatch> {
    Ok(RecordBatch::try_new(
        SCHEMA.clone(),
        vec![Arc::new(UInt32Array::from(routes)), Arc::new(bytes)],
    )?)
}

fn to_row(route: u32, bytes: Bytes) -> Planned<RecordBatch> {
    to_rows(
        vec![route],
        BinaryArray::new(OffsetBuffer::from_lengths([bytes.len()]), bytes.into(), None),
    )
}

/// They share the batch's memory.
pub fn messages(batch: &RecordBatch) -> Vec<Bytes> {
    let rows = batch.column(1).as_binary::<i32>();
    let all = Bytes::from_owner(ScalarBuffer::<u8>::from(rows.values().clone()));
    let message = |ends: &[i32]| all.slice(ends[0] as usize..ends[1] as usize);
    rows.offsets().windows(2).map(message).collect()
}

fn by_route(receivers: usize) -> Partitioning {
    Partitioning::Hash(vec![Arc::new(Column::new("route", 0))], receivers)
}

/// For each receiver, a route that Ballista hashes to a task of its own.
fn routes(receivers: usize) -> Planned<Vec<u32>> {
    let mut partitioner = BatchPartitioner::try_new(by_route(receivers), Time::default(), 0, 1)?;
    let mut found = vec![None; receivers];
    let mut tried = 0;
    while found.contains(&None) {
        let candidates = (tried..tried + receivers as u32).collect();
        tried += receivers as u32;
        partitioner.partition(
            to_rows(candidates, BinaryArray::from_iter_values(vec![b""; receivers]))?,
            |task, rows| {
                found[task].get_or_insert(rows.column(0).as_primitive::<UInt32Type>().value(0));
                Ok(())
            },
        )?;
    }
    Ok(found.into_iter().flatten().collect())
}

fn to_text(error: &Error) -> DataFusionError {
    let encoded = BASE64_STANDARD.encode(serde_json::to_vec(&error.0).unwrap_or_default());
    DataFusionError::Execution(format!("{error} {}{encoded}{}", MARKS.0, MARKS.1))
}

/// Our own error, where the text of a failure holds one.
pub fn from_text(failure: &str) -> Option<Error> {
    let (encoded, _) = failure.rsplit_once(MARKS.0)?.1.split_once(MARKS.1)?;
    serde_json::from_slice(&BASE64_STANDARD.decode(encoded).ok()?)
        .ok()
        .map(Error)
}

/// The plan that runs a stage, and those before it.
pub fn plan(job: &Reference, stage: &Stage) -> Planned<BallistaPlan> {
    let shuffled =
        |sender| Ok(Arc::new(RepartitionExec::try_new(plan(job, sender)?, by_route(stage.tasks))?) as BallistaPlan);
    let mut children = stage.senders.iter().map(shuffled).collect::<Planned<Vec<_>>>()?;
    if children.is_empty() {
        // Ballista gives each task its own partition of this, which tells the task its number.
        let number = |task: u32| Ok(vec![to_row(0, task.to_le_bytes().to_vec().into())?]);
        let numbers = (0..stage.tasks as u32).map(number).collect::<Planned<Vec<_>>>()?;
        children.push(MemorySourceConfig::try_new_exec(&numbers, SCHEMA.clone(), None)?);
    }
    let description = serde_json::to_vec(&(job, stage)).map_err(|error| internal_datafusion_err!("{error}"))?;
    Ok(StageNode::over(description.into(), None, children))
}

/// The plan of one task, ready to run.
pub fn equip(plan: BallistaPlan, equipment: Equipment) -> Planned<BallistaPlan> {
    let equipped = plan.transform_up(|node| {
        let Some(stage) = node.downcast_ref::<StageNode>() else {
            return Ok(Transformed::no(node));
        };
        Ok(Transformed::yes(StageNode::over(
            stage.description.clone(),
            Some(equipment.clone()),
            stage.children.clone(),
        )))
    });
    Ok(equipped?.data)
}

struct StageNode {
    /// The reference to the work, and the stage, as JSON. Only executors read it.
    description: Arc<[u8]>,
    equipment: Option<Equipment>,
    children: Vec<BallistaPlan>,
    properties: Arc<PlanProperties>,
}

impl StageNode {
    fn over(description: Arc<[u8]>, equipment: Option<Equipment>, children: Vec<BallistaPlan>) -> BallistaPlan {
        let tasks = children
            .first()
            .map_or(0, |child| child.properties().output_partitioning().partition_count());
        let rows = EquivalenceProperties::new(SCHEMA.clone());
        let partitioning = Partitioning::UnknownPartitioning(tasks);
        let properties = PlanProperties::new(rows, partitioning, EmissionType::Incremental, Boundedness::Bounded);
        Arc::new(Self {
            description,
            equipment,
            children,
            properties: properties.into(),
        })
    }
}

impl fmt::Debug for StageNode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(NAME)
    }
}

impl DisplayAs for StageNode {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(NAME)
    }
}

pub fn cancelled() -> Error {
    Code::Unavailable.because("The task was cancelled.")
}

impl ExecutionPlan for StageNode {
    fn name(&self) -> &str {
        NAME
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&BallistaPlan> {
        self.children.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Planned<TreeNodeRecursion>,
    ) -> Planned<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<BallistaPlan>) -> Planned<BallistaPlan> {
        Ok(Self::over(self.description.clone(), self.equipment.clone(), children))
    }

    /// Otherwise Ballista's planner would put a shuffle of its own choosing under the node.
    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children.len()]
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Planned<SendableRecordBatchStream> {
        let (resources, control) = self
            .equipment
            .clone()
            .ok_or_else(|| internal_datafusion_err!("only an executor runs tasks"))?;
        let description = self.description.clone();
        let children = self.children.clone();
        let runtime = Handle::current();
        let (sender, mut receiver) = mpsc::channel(2);
        tokio::task::spawn_blocking(move || {
            // Ballista must see a failed fetch as it is, to run the lost executor's tasks again.
            let upstream = Mutex::new(None);
            let failed = |error: DataFusionError| {
                let own = Error::internal(&error);
                *upstream.lock() = Some(error);
                own
            };
            let receive = |from: usize, emit: Emit<Bytes>| {
                let mut batches = children[from].execute(partition, context.clone()).map_err(failed)?;
                while let Some(batch) = runtime.block_on(batches.try_next()).map_err(failed)? {
                    messages(&batch).into_iter().try_for_each(&mut *emit)?;
                }
                Ok(())
            };
            let mut place = None;
            let sent_bytes = AtomicUsize::new(0);
            let done: Result<()> = parallel::guarded(|| {
                let (reference, stage): (Reference, Stage) =
                    serde_json::from_slice(&description).map_err(Error::internal)?;
                let routes = routes(stage.receivers).map_err(Error::internal)?;
                let transport = |message: Message| {
                    sent_bytes.fetch_add(message.bytes.len(), Relaxed);
                    sender
                        .blocking_send(to_row(routes[message.receiver as usize], message.bytes))
                        .map_err(|_| cancelled())
                };
                tracing::info!(stage = place.insert(stage.name.clone()).as_str(), "task started");
                let assignment = Assignment {
                    reference: &reference,
                    stage: &stage,
                    resources: &resources,
                    control: &control,
                    receive: &receive,
                    transport: &transport,
                };
                assignment.run()
            });
            tracing::info!(
                stage = place,
                sent_bytes = sent_bytes.into_inner(),
                error = done.as_ref().err().map(Error::to_string),
                "task ended"
            );
            if let Err(error) = done {
                _ = sender.blocking_send(Err(upstream.into_inner().unwrap_or_else(|| to_text(&error))));
            }
        });
        let batches = futures::stream::poll_fn(move |cx| receiver.poll_recv(cx));
        Ok(Box::pin(RecordBatchStreamAdapter::new(SCHEMA.clone(), batches)))
    }
}

#[derive(Debug)]
struct Codec;

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        description: &[u8],
        children: &[BallistaPlan],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Planned<BallistaPlan> {
        Ok(StageNode::over(description.into(), None, children.into()))
    }

    fn try_encode(
        &self,
        node: BallistaPlan,
        out: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Planned<()> {
        let stage = node
            .downcast_ref::<StageNode>()
            .ok_or_else(|| internal_datafusion_err!("not a stage"))?;
        out.extend_from_slice(&stage.description);
        Ok(())
    }
}

/// Sends Ballista's nodes and ours.
pub fn codec() -> Arc<dyn PhysicalExtensionCodec> {
    Arc::new(ComposedPhysicalExtensionCodec::new(vec![
        Arc::new(Codec),
        Arc::new(BallistaPhysicalExtensionCodec::default()),
    ]))
}
