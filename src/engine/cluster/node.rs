//! A stage as a node of a plan that Ballista can cut up, send and run. To Ballista, a row is one [`Parcel`].

use std::fmt;
use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, BinaryArray, RecordBatch, UInt32Array, UInt64Array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt32Type, UInt64Type};
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result as Planned, internal_datafusion_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use datafusion_proto::physical_plan::{
    ComposedPhysicalExtensionCodec, PhysicalExtensionCodec, PhysicalProtoConverterExtension,
};
use futures::TryStreamExt;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::stages::{Stage, Tree};
use super::task::{self, Bench, Order, Parcel};
use crate::engine::Control;
use crate::model::{Code, Error, Result};
use crate::parallel::{self, Emit};

type Node = Arc<dyn ExecutionPlan>;
/// What a node needs to run, which it has only on an executor.
type Equipment = (Arc<Bench>, Arc<Control>);

pub const NAME: &str = "JoindStage";
/// Ballista passes a task's error on as text, so ours travels in that, between these marks.
const MARKS: (&str, char) = ("joind-problem<", '>');

static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let fields = [("bucket", DataType::UInt32), ("origin", DataType::UInt64), ("bytes", DataType::Binary)];
    Schema::new(fields.map(|(name, data)| Field::new(name, data, false)).to_vec()).into()
});

fn wrap(parcel: Parcel) -> Planned<RecordBatch> {
    let (bucket, origin) = (UInt32Array::from(vec![parcel.bucket]), UInt64Array::from(vec![parcel.origin]));
    let bytes =
        BinaryArray::new(arrow::buffer::OffsetBuffer::from_lengths([parcel.bytes.len()]), parcel.bytes.into(), None);
    Ok(RecordBatch::try_new(SCHEMA.clone(), vec![Arc::new(bucket), Arc::new(origin), Arc::new(bytes)])?)
}

pub fn parcels(batch: &RecordBatch) -> impl Iterator<Item = Parcel> {
    (0..batch.num_rows()).map(|row| Parcel {
        bucket: batch.column(0).as_primitive::<UInt32Type>().value(row),
        origin: batch.column(1).as_primitive::<UInt64Type>().value(row),
        bytes: batch.column(2).as_binary::<i32>().value(row).into(),
    })
}

fn to_text(error: &Error) -> DataFusionError {
    let packed = BASE64_STANDARD.encode(serde_json::to_vec(&error.0).unwrap_or_default());
    DataFusionError::Execution(format!("{error} {}{packed}{}", MARKS.0, MARKS.1))
}

/// Our own error, where the text of a failure holds one.
pub fn from_text(failure: &str) -> Option<Error> {
    let (packed, _) = failure.rsplit_once(MARKS.0)?.1.split_once(MARKS.1)?;
    serde_json::from_slice(&BASE64_STANDARD.decode(packed).ok()?).ok().map(Error)
}

/// The plan that runs a tree of stages.
pub fn plan(order: &Order, Tree(stage, feeders): Tree) -> Planned<Node> {
    let by_bucket = Partitioning::Hash(vec![Arc::new(Column::new("bucket", 0))], stage.tasks);
    let shuffled = |feeder| Ok(Arc::new(RepartitionExec::try_new(plan(order, feeder)?, by_bucket.clone())?) as Node);
    let mut children = feeders.into_iter().map(shuffled).collect::<Planned<Vec<_>>>()?;
    if children.is_empty() {
        // Ballista gives each task its own partition of this, which tells the task what slice to read.
        let slice = |n| Ok(vec![wrap(Parcel { bucket: n as u32, origin: 0, bytes: Vec::new() })?]);
        let slices = (0..stage.tasks).map(slice).collect::<Planned<Vec<_>>>()?;
        children.push(MemorySourceConfig::try_new_exec(&slices, SCHEMA.clone(), None)?);
    }
    let brief = serde_json::to_vec(&(order, stage)).map_err(|e| internal_datafusion_err!("{e}"))?;
    Ok(StageNode::over(brief.into(), None, children))
}

/// The plan of one task, ready to run.
pub fn equip(plan: Node, equipment: Equipment) -> Planned<Node> {
    let equipped = plan.transform_up(|node| {
        let Some(stage) = node.downcast_ref::<StageNode>() else { return Ok(Transformed::no(node)) };
        Ok(Transformed::yes(StageNode::over(stage.brief.clone(), Some(equipment.clone()), stage.children.clone())))
    });
    Ok(equipped?.data)
}

struct StageNode {
    /// The order and the stage, as JSON. Only executors read it.
    brief: Arc<[u8]>,
    equipment: Option<Equipment>,
    children: Vec<Node>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl StageNode {
    fn over(brief: Arc<[u8]>, equipment: Option<Equipment>, children: Vec<Node>) -> Node {
        let tasks = children.first().map_or(0, |child| child.properties().output_partitioning().partition_count());
        let (rows, partitioning) =
            (EquivalenceProperties::new(SCHEMA.clone()), Partitioning::UnknownPartitioning(tasks));
        let properties = PlanProperties::new(rows, partitioning, EmissionType::Incremental, Boundedness::Bounded);
        Arc::new(Self { brief, equipment, children, properties: properties.into(), metrics: Default::default() })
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

    fn children(&self) -> Vec<&Node> {
        self.children.iter().collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Planned<TreeNodeRecursion>,
    ) -> Planned<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Node>) -> Planned<Node> {
        Ok(Self::over(self.brief.clone(), self.equipment.clone(), children))
    }

    /// Otherwise Ballista's planner would put a shuffle of its own choosing under the node.
    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.children.len()]
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Planned<SendableRecordBatchStream> {
        let (bench, control) =
            self.equipment.clone().ok_or_else(|| internal_datafusion_err!("only an executor runs tasks"))?;
        let (brief, children, runtime) = (self.brief.clone(), self.children.clone(), Handle::current());
        let metric = || MetricBuilder::new(&self.metrics);
        let (sent, spilled) = (metric().output_bytes(partition), metric().spilled_bytes(partition));
        let (sender, mut receiver) = mpsc::channel(2);
        tokio::task::spawn_blocking(move || {
            // Ballista must see a failed fetch as it is, to run the lost executor's tasks again.
            let upstream = Mutex::new(None);
            let failed = |error| (Error::internal(&error), upstream.lock().replace(error)).0;
            let receive = |from: usize, emit: Emit<Parcel>| {
                let mut batches = children[from].execute(partition, context.clone()).map_err(failed)?;
                while let Some(batch) = runtime.block_on(batches.try_next()).map_err(failed)? {
                    parcels(&batch).try_for_each(&mut *emit)?;
                }
                Ok(())
            };
            let post = |parcel: Parcel| {
                sent.add(parcel.bytes.len());
                sender.blocking_send(wrap(parcel)).map_err(|_| cancelled())
            };
            let done: Result<()> = parallel::guarded(|| {
                let (order, stage): (Order, Stage) = serde_json::from_slice(&brief).map_err(Error::internal)?;
                tracing::info!("task started");
                task::run(&order, &stage, &bench, &control, &receive, &post)
            });
            spilled.add(control.spilled() as usize);
            tracing::info!(sent_bytes = sent.value(), error = done.as_ref().err().map(Error::to_string), "task ended");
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
        brief: &[u8],
        children: &[Node],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Planned<Node> {
        Ok(StageNode::over(brief.into(), None, children.into()))
    }

    fn try_encode(&self, node: Node, out: &mut Vec<u8>, _: &dyn PhysicalProtoConverterExtension) -> Planned<()> {
        let stage = node.downcast_ref::<StageNode>().ok_or_else(|| internal_datafusion_err!("not a stage"))?;
        out.extend_from_slice(&stage.brief);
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
