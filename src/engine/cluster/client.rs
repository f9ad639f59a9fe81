//! Hands a tree of stages to the scheduler, and follows it until it ends or the job is stopped.

use std::time::{Duration, Instant};

use ballista_core::client::BallistaClient;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{self as wire, execute_query_result, job_status, operator_metric::Metric};
use bytes::Bytes;
use datafusion_proto::physical_plan::AsExecutionPlan;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::TryStreamExt;
use tonic::transport::{Channel, Endpoint};

use super::node;
use super::stages::Stage;
use super::submitted::SubmittedJob;
use crate::engine::context::Control;
use crate::model::{Code, Error, Result};

const TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
const MESSAGE_BYTES: usize = 16 << 20;
const SETTINGS: [(&str, &str); 3] = [
    // Ballista counts its batches in rows, and ours are whole messages.
    ("ballista.shuffle.sort_based.batch_size", "4"),
    ("datafusion.execution.batch_size", "4"),
    ("ballista.scheduler.max_partitions_per_task", "1"),
];

/// What the stages that have ended did.
#[derive(Clone, Copy, Default)]
pub struct Figures {
    stages: u64,
    pub shuffled: u64,
    pub spilled: u64,
}

fn lost(cause: impl std::fmt::Display) -> Error {
    let cause = cause.to_string();
    Code::Unavailable.because(format!(
        "The cluster did not finish the job: {cause:.400}. Check the scheduler and the executors, \
         or submit it with \"engine\": \"embedded\"."
    ))
}

fn silent(status: tonic::Status) -> Error {
    lost(format_args!("its scheduler does not answer ({})", status.message()))
}

struct Submission {
    scheduler: SchedulerGrpcClient<Channel>,
    job_id: String,
}

/// Returns the messages of the last stage. Each stage that ends advances `control` by an equal share of `weight`.
pub async fn run(
    url: &str,
    job: &SubmittedJob,
    stage: &Stage,
    control: &Control,
    weight: u64,
) -> Result<(Vec<Bytes>, Figures)> {
    let endpoint = Endpoint::from_shared(url.to_owned())
        .map_err(lost)?
        .connect_timeout(TIMEOUT)
        .timeout(TIMEOUT);
    let session_id = uuid::Uuid::new_v4().to_string();
    let step = weight / stage.stage_count() as u64;
    let mut scheduler = SchedulerGrpcClient::new(endpoint.connect_lazy()).max_decoding_message_size(MESSAGE_BYTES);
    let answer = scheduler
        .execute_query(submission(job, stage, &session_id)?)
        .await
        .map_err(silent)?;
    let mut run = match answer.into_inner().result {
        Some(execute_query_result::Result::Success(accepted)) => Submission {
            scheduler,
            job_id: accepted.job_id,
        },
        refusal => return Err(lost(format_args!("{refusal:?}"))),
    };
    let done = run.follow(control, step).await;
    // Where the scheduler cannot be told, it forgets the job by itself.
    _ = tokio::time::timeout(Duration::from_secs(1), run.release(session_id, done.is_err())).await;
    done
}

fn submission(job: &SubmittedJob, stage: &Stage, session_id: &str) -> Result<tonic::Request<wire::ExecuteQueryParams>> {
    let mut bytes = Vec::new();
    node::plan(job, stage)
        .and_then(|plan| PhysicalPlanNode::try_from_physical_plan(plan, &*node::codec())?.try_encode(&mut bytes))
        .map_err(Error::internal)?;
    let mut request = tonic::Request::new(wire::ExecuteQueryParams {
        query: Some(wire::execute_query_params::Query::PhysicalPlan(bytes)),
        settings: SETTINGS
            .map(|(key, value)| wire::KeyValuePair {
                key: key.into(),
                value: Some(value.into()),
            })
            .into(),
        session_id: session_id.into(),
        operation_id: session_id.into(),
    });
    ballista_core::version::insert_version_header(request.metadata_mut());
    Ok(request)
}

impl Submission {
    async fn follow(&mut self, control: &Control, step: u64) -> Result<(Vec<Bytes>, Figures)> {
        let mut known = Instant::now();
        let mut figures = Figures::default();
        // A short job is noticed soon, and a long one is not asked about too often.
        let mut pause = FIRST_PAUSE;
        loop {
            control.stop().check()?;
            let status = self
                .scheduler
                .get_job_status(wire::GetJobStatusParams {
                    job_id: self.job_id.clone(),
                })
                .await;
            let status = status
                .map_err(silent)?
                .into_inner()
                .status
                .and_then(|status| status.status);
            if let Some(now) = self.figures().await.filter(|now| now.stages > figures.stages) {
                control.advance((now.stages - figures.stages) * step);
                figures = now;
            }
            match status {
                Some(job_status::Status::Successful(job)) => {
                    return Ok((fetch(job.partition_location).await?, figures));
                }
                Some(job_status::Status::Failed(job)) => {
                    return Err(node::from_text(&job.error).unwrap_or_else(|| lost(job.error)));
                }
                Some(_) => known = Instant::now(),
                None if known.elapsed() > TIMEOUT => return Err(lost("its scheduler has forgotten it")),
                None => {}
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 5 / 4).min(LONGEST_PAUSE);
        }
    }

    /// Nothing while the job is still queued.
    async fn figures(&mut self) -> Option<Figures> {
        let answer = self
            .scheduler
            .get_job_metrics(wire::GetJobMetricsParams {
                job_id: self.job_id.clone(),
            })
            .await;
        let stages = answer.ok()?.into_inner().stages;
        let mut figures = Figures {
            stages: stages.len() as u64,
            ..Figures::default()
        };
        let ours = stages
            .iter()
            .flat_map(|stage| &stage.operators)
            .filter(|operator| operator.operator_type == node::NAME);
        for metric in ours.flat_map(|operator| &operator.metrics) {
            match metric.metric {
                Some(Metric::OutputBytes(bytes)) => figures.shuffled += bytes,
                Some(Metric::SpilledBytes(bytes)) => figures.spilled += bytes,
                _ => {}
            }
        }
        Some(figures)
    }

    /// Stops the job where it is `unfinished`, and has its shuffle files removed.
    async fn release(mut self, session_id: String, unfinished: bool) -> Result<(), tonic::Status> {
        if unfinished {
            self.scheduler
                .cancel_job(wire::CancelJobParams {
                    job_id: self.job_id.clone(),
                })
                .await?;
        }
        self.scheduler
            .clean_job_data(wire::CleanJobDataParams {
                job_id: self.job_id,
                remove_stage_ids: Vec::new(),
            })
            .await?;
        self.scheduler
            .remove_session(wire::RemoveSessionParams { session_id })
            .await
            .map(drop)
    }
}

async fn fetch(locations: Vec<wire::PartitionLocation>) -> Result<Vec<Bytes>> {
    let mut messages = Vec::new();
    for location in locations {
        let layout = location.layout();
        let (executor, id) = location
            .executor_meta
            .zip(location.partition_id)
            .ok_or_else(|| lost("a part has no place"))?;
        let batches = async {
            let host = &executor.host;
            let port = executor.port as u16;
            let mut client = BallistaClient::try_new(host, port, MESSAGE_BYTES, false, None, 1, 100, 0, 0)
                .await
                .map_err(lost)?;
            let batches = client
                .fetch_partition(&executor.id, &id.into(), location.file_id, layout, true)
                .await;
            batches.map_err(lost)?.try_collect::<Vec<_>>().await.map_err(lost)
        };
        messages.extend(
            tokio::time::timeout(TIMEOUT, batches)
                .await
                .map_err(lost)??
                .iter()
                .flat_map(node::messages),
        );
    }
    Ok(messages)
}
