//! What tasks are told, and what they answer. The work lies in the shared storage, and a task gets a reference to it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use flate2::CrcReader;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ranges::{Bound, Sample};
use crate::engine::plan::{Observations, TaskSize};
use crate::engine::remote::RemoteTasks;
use crate::engine::result::SinkOutput;
use crate::model::Result;
use crate::model::dataset::{Segment, Snapshot};
use crate::model::spec::JobSpec;
use crate::storage::runs::RunSettings;

/// All that goes through the scheduler. Its size does not grow with the job.
#[derive(Clone, Serialize, Deserialize)]
pub struct Reference {
    pub build: String,
    pub storage: String,
    pub settings: RunSettings,
    /// Its one block is the [`Work`], as JSON.
    pub work: Segment,
    /// For remote tasks.
    pub secret: String,
}

#[derive(Serialize, Deserialize)]
pub enum Work {
    RemoteTasks(RemoteTasks),
    Stages(Box<SubmittedJob>),
}

/// A task binds and plans the job again, and so gets the same trees as the service.
#[derive(Clone, Serialize, Deserialize)]
pub struct SubmittedJob {
    pub spec: JobSpec,
    pub inputs: Vec<Snapshot>,
    pub task_size: TaskSize,
    pub max_bytes: u64,
    /// Where the tasks that make the result's rows also deliver them.
    pub sink: Option<TaskSink>,
    /// By the id of the node that sampled them: the hashes of hot keys, sorted.
    pub hot_keys: BTreeMap<usize, Vec<u64>>,
    /// By the id of the exchange that sampled them.
    pub sampled: BTreeMap<usize, SampledRows>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TaskSink {
    pub job: uuid::Uuid,
    pub file: FileBy,
    pub save: bool,
    pub preview: bool,
}

/// Who encodes the result's file.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum FileBy {
    Nobody,
    Tasks,
    Service,
}

/// The rows that a sort gets, and how they are to be divided.
#[derive(Clone, Serialize, Deserialize)]
pub struct SampledRows {
    /// Each task's.
    pub parts: Vec<Option<Segment>>,
    pub bounds: Vec<Bound>,
}

/// What a task says to its first receiver, after its rows.
#[derive(Default, Serialize, Deserialize)]
pub struct Answer {
    /// These two cover the tasks before it too.
    pub observations: Observations,
    pub figures: Figures,
    /// The rows that follow those in its messages.
    pub part: Option<Segment>,
    pub samples: Vec<Sample>,
    pub delivered: Option<SinkOutput>,
    pub of_remote_task: Value,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Figures {
    pub tasks: u64,
    pub handed_on: u64,
    pub spilled: u64,
}

impl Figures {
    pub fn add(&mut self, other: Self) {
        self.tasks += other.tasks;
        self.handed_on += other.handed_on;
        self.spilled += other.spilled;
    }
}

/// Tasks agree on the trees, and on where a key belongs, only if they run the same program. So this has its length
/// and its checksum.
pub fn build_name() -> Result<String> {
    static NAME: LazyLock<Result<String>> = LazyLock::new(|| {
        let mut program = CrcReader::new(std::fs::File::open(std::env::current_exe()?)?);
        let bytes = std::io::copy(&mut program, &mut std::io::sink())?;
        let checksum = program.crc().sum();
        Ok(format!("{} build {bytes:x}-{checksum:08x}", env!("CARGO_PKG_VERSION")))
    });
    NAME.clone()
}
