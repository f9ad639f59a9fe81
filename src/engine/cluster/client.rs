//! Hands a tree of stages to the scheduler, and follows it until it ends or the job is stopped.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ballista_core::client::BallistaClient;
use ballista_core::extension::BallistaConfigGrpcEndpoint;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    execute_query_result, job_status, {self as wire},
};
use bytes::Bytes;
use datafusion_proto::physical_plan::AsExecutionPlan;
use datafusion_proto::protobuf::PhysicalPlanNode;
use futures::TryStreamExt;
use tonic::transport::{Channel, Endpoint};

use super::stages::Stage;
use super::work::Reference;
use super::{endpoints, node};
use crate::model::{Code, Error, Result};
use crate::runtime::stop::Stop;
use crate::runtime::tls::Tls;

const TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
const MESSAGE_BYTES: usize = 16 << 20;
/// To say how far a job is, the scheduler copies its record of each pair of tasks. So it is asked after this pause,
/// and after so much more for each pair.
const PROGRESS_PAUSE: Duration = Duration::from_millis(500);
const PROGRESS_PAUSE_PER_PAIR: Duration = Duration::from_micros(100);
const SETTINGS: [(&str, &str); 4] = [
    // Ballista counts its batches in rows, and ours are whole messages.
    ("ballista.shuffle.sort_based.batch_size", "4"),
    ("datafusion.execution.batch_size", "4"),
    ("ballista.scheduler.max_partitions_per_task", "1"),
    ("ballista.shuffle.compression.codec", "none"),
];

/// Is told now and then how many stages have ended. Its error ends the job.
pub type Watch<'a> = &'a mut dyn FnMut(usize) -> Result<()>;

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

pub struct Scheduler {
    pub url: String,
    /// For it and for its executors.
    pub tls: Option<Tls>,
}

impl Scheduler {
    fn endpoint(&self) -> Result<Endpoint, tonic::transport::Error> {
        let mut endpoint = Endpoint::from_shared(self.url.clone())?;
        if let Some(tls) = &self.tls {
            endpoint = endpoints::secured(&endpoint, tls)?;
        }
        Ok(endpoint.connect_timeout(TIMEOUT).timeout(TIMEOUT))
    }
}

struct Submission {
    scheduler: SchedulerGrpcClient<Channel>,
    tls: Option<Tls>,
    job_id: String,
}

/// Returns the messages of the last stage.
pub async fn run(
    cluster: &Scheduler,
    job: &Reference,
    stage: &Stage,
    stop: &Stop,
    watch: Watch<'_>,
) -> Result<Vec<Bytes>> {
    let endpoint = cluster.endpoint().map_err(lost)?;
    let session_id = uuid::Uuid::new_v4().to_string();
    let pairs: usize = stage.all().iter().map(|stage| stage.tasks * stage.receivers).sum();
    let watch_pause = PROGRESS_PAUSE + PROGRESS_PAUSE_PER_PAIR * pairs as u32;
    let mut scheduler = SchedulerGrpcClient::new(endpoint.connect_lazy()).max_decoding_message_size(MESSAGE_BYTES);
    let answer = scheduler
        .execute_query(submission(job, stage, &session_id)?)
        .await
        .map_err(silent)?;
    let mut run = match answer.into_inner().result {
        Some(execute_query_result::Result::Success(accepted)) => Submission {
            scheduler,
            tls: cluster.tls.clone(),
            job_id: accepted.job_id,
        },
        refusal => return Err(lost(format_args!("{refusal:?}"))),
    };
    let done = run.follow(stop, watch, watch_pause).await;
    // Where the scheduler cannot be told, it forgets the job by itself.
    _ = tokio::time::timeout(Duration::from_secs(1), run.release(session_id, done.is_err())).await;
    done
}

fn submission(job: &Reference, stage: &Stage, session_id: &str) -> Result<tonic::Request<wire::ExecuteQueryParams>> {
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
    async fn follow(&mut self, stop: &Stop, watch: Watch<'_>, watch_pause: Duration) -> Result<Vec<Bytes>> {
        let mut known = Instant::now();
        let mut watched = Instant::now();
        // A short job is noticed soon, and a long one is not asked about too often.
        let mut pause = FIRST_PAUSE;
        loop {
            stop.check()?;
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
            match status {
                Some(job_status::Status::Successful(job)) => {
                    return fetch(job.partition_location, self.tls.clone()).await;
                }
                Some(job_status::Status::Failed(job)) => {
                    return Err(node::from_text(&job.error).unwrap_or_else(|| lost(job.error)));
                }
                Some(_) => known = Instant::now(),
                None if known.elapsed() > TIMEOUT => return Err(lost("its scheduler has forgotten it")),
                None => {}
            }
            if watched.elapsed() > watch_pause {
                watch(self.ended_stages().await)?;
                watched = Instant::now();
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 5 / 4).min(LONGEST_PAUSE);
        }
    }

    async fn ended_stages(&mut self) -> usize {
        let job_id = self.job_id.clone();
        let answer = self
            .scheduler
            .get_job_metrics(wire::GetJobMetricsParams { job_id })
            .await;
        answer.map_or(0, |answer| answer.into_inner().stages.len())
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

async fn fetch(locations: Vec<wire::PartitionLocation>, tls: Option<Tls>) -> Result<Vec<Bytes>> {
    let hook = Arc::new(BallistaConfigGrpcEndpoint::new(endpoints::shuffle(tls)));
    let mut messages = Vec::new();
    let mut clients = HashMap::new();
    for location in locations {
        let layout = location.layout();
        let (executor, id) = location
            .executor_meta
            .zip(location.partition_id)
            .ok_or_else(|| lost("a part has no place"))?;
        let batches = async {
            let host = &executor.host;
            let port = executor.port as u16;
            let client = match clients.entry(executor.id.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let client =
                        BallistaClient::try_new(host, port, MESSAGE_BYTES, false, Some(hook.clone()), 1, 100, 0, 0);
                    new.insert(client.await.map_err(lost)?)
                }
            };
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
