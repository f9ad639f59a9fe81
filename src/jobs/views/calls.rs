//! Runs a view, while its client waits or in the queue.

use std::sync::Arc;

use serde_json::json;

use super::store::Views;
use crate::access;
use crate::catalog::IdempotencyKey;
use crate::jobs::inline::{InlineRunner, Lookups, Streamed};
use crate::jobs::queue::Submitter;
use crate::jobs::sources::{PinnedInputs, expand_view};
use crate::model::job::Job;
use crate::model::output::OutputSpec;
use crate::model::precondition::lists;
use crate::model::view::{Call, Expanded, ViewKey};
use crate::model::{Result, request};
use crate::runtime::parallel::off_thread;
use crate::storage::Durability;

/// A request for a view's rows.
pub struct ViewRequest {
    pub call: Call,
    /// The length of the body that held it.
    pub body_bytes: usize,
    pub output: OutputSpec,
    /// Where the caller's key is one for views.
    pub key: Option<Arc<ViewKey>>,
    pub if_none_match: Option<String>,
}

pub struct ViewAnswer {
    /// Nothing where the client has it already.
    pub file: Option<Streamed>,
    pub etag: Option<ContentTag>,
}

pub struct ContentTag {
    pub digest: String,
    /// The job promises no order, so two answers with this tag may differ in that.
    pub is_weak: bool,
}

pub struct ViewCalls {
    pub views: Arc<Views>,
    pub runner: Arc<InlineRunner>,
    pub lookups: Arc<Lookups>,
    pub submitter: Submitter,
}

/// No body is a call without parameters or inputs.
pub fn parse_call(body: &[u8]) -> Result<Call> {
    match body.trim_ascii() {
        [] => Ok(Call::default()),
        _ => request::typed_text(body),
    }
}

/// Nothing where an input can change unseen, as that of a connection can. No function goes by the clock or by chance.
fn content_tag(job: &Expanded, inputs: &PinnedInputs) -> Option<ContentTag> {
    let Expanded { spec, views, .. } = job;
    let mut datasets = Vec::new();
    for table in inputs.0.iter().flatten().filter(|table| !table.is_inline) {
        datasets.push((&table.name, table.etag.as_ref()?));
    }
    let views = Vec::from_iter(views.iter().map(|used| &used.view.etag));
    let all = json!([env!("CARGO_PKG_VERSION"), views, spec.params, spec.output, datasets]);
    Some(ContentTag {
        digest: access::digest(all.to_string().as_bytes())
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .collect(),
        is_weak: spec.has_sql() || spec.keep_order == Some(false) || !spec.has_ordered_inputs(),
    })
}

impl ViewCalls {
    /// The answer of `/content` and of `/call`.
    pub async fn run(&self, workspace: &str, name: &str, request: ViewRequest) -> Result<ViewAnswer> {
        let has_inputs = !request.call.inputs.is_empty();
        let mut job = self.job(workspace, name, request.call, request.key).await?;
        job.spec = job.spec.keeping_nothing();
        job.spec.output = request.output;
        let answer = if has_inputs {
            let bytes = request.body_bytes + job.view_bytes();
            let file = self.lookups.answer(workspace, Arc::new(job.spec.clone()), bytes).await;
            file.map(|file| ViewAnswer {
                file: Some(file),
                etag: None,
            })
        } else {
            self.run_if_changed(workspace, &job, request.if_none_match).await
        };
        let mut answer = answer.map_err(|error| job.blame(error))?;
        if let Some(file) = &mut answer.file {
            file.stem = name.into();
        }
        Ok(answer)
    }

    /// The plain job, within the bounds of the key.
    async fn job(&self, workspace: &str, name: &str, mut call: Call, key: Option<Arc<ViewKey>>) -> Result<Expanded> {
        let view = self.views.get(workspace, name).await?;
        let Some(key) = key else {
            return self.views.job(workspace, view, call).await;
        };
        let (own_key, own_view) = (key.clone(), view.clone());
        let call = off_thread(move || own_key.admit(&own_view, &mut call).map(|()| call)).await?;
        let mut job = expand_view(&self.views.catalog, workspace, view, call).await?;
        key.fix_params(&mut job)?;
        job.check_params().map(|()| job)
    }

    /// The tag is that of the very inputs that are read.
    async fn run_if_changed(&self, workspace: &str, job: &Expanded, known: Option<String>) -> Result<ViewAnswer> {
        let validator = &self.runner.validator;
        let inputs = validator
            .accept(workspace, &job.spec, &[], Durability::Transient)
            .await?;
        let etag = content_tag(job, &inputs);
        let is_known = |(etag, known): (&ContentTag, String)| lists(&known.replace("W/", ""), &etag.digest);
        let file = match etag.as_ref().zip(known).is_some_and(is_known) {
            true => None,
            false => Some(self.runner.join_accepted(workspace, &job.spec, inputs).await?),
        };
        Ok(ViewAnswer { file, etag })
    }

    pub async fn submit(
        &self,
        workspace: String,
        name: &str,
        body: &[u8],
        idempotency_key: Option<String>,
    ) -> Result<Job> {
        let call = parse_call(body)?;
        let key = idempotency_key.map(|key| IdempotencyKey {
            key,
            digest: access::digest(&[name.as_bytes(), b"\n", body].concat()),
        });
        let job = self.job(&workspace, name, call, None).await;
        self.submitter.submit_view(workspace, job, key).await
    }
}
