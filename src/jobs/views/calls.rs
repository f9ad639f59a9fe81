//! Runs a view, while its client waits or in the queue.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::arguments::Arguments;
use super::prepared::{Attempt, PreparedView, PreparedViews};
use super::store::Views;
use crate::access;
use crate::catalog::IdempotencyKey;
use crate::jobs::inline::{InlineRunner, Lookups, Streamed};
use crate::jobs::queue::Submitter;
use crate::jobs::sources::expand_view;
use crate::model::dataset::Snapshot;
use crate::model::job::Job;
use crate::model::output::OutputSpec;
use crate::model::precondition::lists;
use crate::model::view::{Call, Expanded, View, ViewKey};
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
    pub wants_etag: bool,
    pub if_none_match: Option<String>,
}

impl ViewRequest {
    fn knows(&self, etag: Option<&ContentTag>) -> bool {
        let both = etag.zip(self.if_none_match.as_ref());
        both.is_some_and(|(etag, known)| lists(&known.replace("W/", ""), &etag.digest))
    }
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
    pub prepared: PreparedViews,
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
/// `params` take the place of the job's own.
fn content_tag(job: &Expanded, params: &BTreeMap<String, Value>, tables: &[Snapshot]) -> Option<ContentTag> {
    let Expanded { spec, views, .. } = job;
    let mut datasets = Vec::new();
    for table in tables.iter().filter(|table| !table.is_inline) {
        datasets.push((&table.name, table.etag.as_ref()?));
    }
    let views = Vec::from_iter(views.iter().map(|used| &used.view.etag));
    let all = json!([env!("CARGO_PKG_VERSION"), views, params, spec.output, datasets]);
    Some(ContentTag {
        digest: access::digest(all.to_string().as_bytes())
            .chars()
            .filter(char::is_ascii_alphanumeric)
            .collect(),
        is_weak: spec.has_sql() || spec.keep_order == Some(false) || !spec.has_ordered_inputs(),
    })
}

fn tagged(file: Streamed, prepared: &PreparedView, arguments: &Arguments, request: &ViewRequest) -> ViewAnswer {
    let etag = request.wants_etag.then(|| {
        let params = prepared.shape.job_params(&prepared.job.spec.params, arguments);
        content_tag(&prepared.job, &params, &prepared.datasets)
    });
    let etag = etag.flatten();
    ViewAnswer {
        file: (!request.knows(etag.as_ref())).then_some(file),
        etag,
    }
}

impl ViewCalls {
    /// The answer of `/content` and of `/call`.
    pub async fn run(&self, workspace: &str, name: &str, request: ViewRequest) -> Result<ViewAnswer> {
        let view = self.views.get(workspace, name).await?;
        let mut answer = self.answer(workspace, view, &request).await?;
        if let Some(file) = &mut answer.file {
            file.stem = name.into();
        }
        Ok(answer)
    }

    /// Tries a plan that is kept, then a new one, and then the job.
    async fn answer(&self, workspace: &str, view: Arc<View>, request: &ViewRequest) -> Result<ViewAnswer> {
        let arguments = Arguments::of(
            &request.call,
            request.body_bytes,
            &request.output,
            request.key.as_deref(),
        )
        .await;
        let mut declined = None;
        if let Some(arguments) = &arguments
            && let Some(kept) = self.prepared.find(&view, arguments)
        {
            match self.prepared.run(workspace, &kept, arguments).await? {
                Attempt::Answered(file) => return Ok(tagged(*file, &kept, arguments, request)),
                Attempt::Declined => declined = Some(kept),
                Attempt::Outdated => {}
            }
        }
        // Its future is large, and would be copied with that of every call.
        Box::pin(self.answer_unprepared(workspace, view, request, arguments, declined)).await
    }

    /// `declined` is a plan that is current, and has just left this call to the job.
    async fn answer_unprepared(
        &self,
        workspace: &str,
        view: Arc<View>,
        request: &ViewRequest,
        arguments: Option<Arguments<'_>>,
        mut declined: Option<Arc<PreparedView>>,
    ) -> Result<ViewAnswer> {
        let mut job = self
            .job(workspace, view.clone(), request.call.clone(), request.key.clone())
            .await?;
        job.spec = job.spec.keeping_nothing();
        job.spec.output = request.output.clone();
        if declined.is_none()
            && let Some(arguments) = &arguments
            && let Some(new) = self.prepared.prepare(workspace, &view, &job, arguments).await
        {
            match self.prepared.run(workspace, &new, arguments).await? {
                Attempt::Answered(file) => return Ok(tagged(*file, &new, arguments, request)),
                Attempt::Declined => declined = Some(new),
                Attempt::Outdated => {}
            }
        }
        let answer = if request.call.inputs.is_empty() {
            self.run_if_changed(workspace, &job, request).await
        } else {
            let bytes = request.body_bytes + job.view_bytes();
            let file = self.lookups.answer(workspace, Arc::new(job.spec.clone()), bytes).await;
            file.map(|file| ViewAnswer {
                file: Some(file),
                etag: None,
            })
        };
        let answer = answer.map_err(|error| job.blame(error))?;
        if let Some((declined, file)) = declined.zip(answer.file.as_ref()) {
            declined.note_answer(file);
        }
        Ok(answer)
    }

    /// The plain job, within the bounds of the key.
    async fn job(
        &self,
        workspace: &str,
        view: Arc<View>,
        mut call: Call,
        key: Option<Arc<ViewKey>>,
    ) -> Result<Expanded> {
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
    async fn run_if_changed(&self, workspace: &str, job: &Expanded, request: &ViewRequest) -> Result<ViewAnswer> {
        let validator = &self.runner.validator;
        let inputs = validator
            .accept(workspace, &job.spec, &[], Durability::Transient)
            .await?;
        let etag = content_tag(job, &job.spec.params, &inputs.snapshots());
        let file = match request.knows(etag.as_ref()) {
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
        let job = match self.views.get(&workspace, name).await {
            Ok(view) => self.job(&workspace, view, call, None).await,
            Err(error) => Err(error),
        };
        self.submitter.submit_view(workspace, job, key).await
    }
}
