//! A view as it is sent, kept and shown.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;
use uuid::Uuid;

use crate::model::dataset::now;
use crate::model::error::Problem;
use crate::model::spec::JobSpec;
use crate::model::{Result, request};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"job": {"from": "orders", "where": "total >= $least", "params": {"least": 0}}}))]
pub struct ViewSpec {
    /// Its `params` are defaults, and any other `$name` is required.
    #[schema(value_type = JobSpec)]
    pub job: Arc<RawValue>,
    pub refresh: Option<Refresh>,
}

/// When a view's job runs by itself: `"on_write"`, or by a schedule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(untagged)]
pub enum Refresh {
    OnWrite(OnWrite),
    Schedule(Schedule),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnWrite {
    OnWrite,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    /// Such as `0 6 * * *`.
    pub cron: String,
    /// Such as `Europe/Oslo`. Default: UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,
}

/// Unlike serde's untagged enums, this keeps each form's own error and place.
impl<'de> Deserialize<'de> for Refresh {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        struct Either;
        impl<'de> Visitor<'de> for Either {
            type Value = Refresh;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("\"on_write\" or an object with cron")
            }

            fn visit_str<E: de::Error>(self, word: &str) -> Result<Refresh, E> {
                OnWrite::deserialize(de::value::StrDeserializer::new(word)).map(Refresh::OnWrite)
            }

            fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Refresh, A::Error> {
                Schedule::deserialize(MapAccessDeserializer::new(fields)).map(Refresh::Schedule)
            }
        }
        source.deserialize_any(Either)
    }
}

/// By the pointer of an input with `rows`: the fields that a job reads of them, although none of them has one.
pub type LackingFields = BTreeMap<String, BTreeSet<String>>;

#[derive(Clone, Debug)]
pub struct View {
    pub name: String,
    pub etag: String,
    /// Of this version.
    pub created_at: DateTime<Utc>,
    /// As it was sent.
    pub job: Arc<RawValue>,
    /// The same, parsed. Its inputs may be views.
    pub spec: JobSpec,
    /// As of the check before it was stored.
    pub lacking_fields: LackingFields,
    pub refresh: Option<Refresh>,
}

impl View {
    /// A new version. The pointer of an error leads into the job.
    pub fn new(name: &str, ViewSpec { job, refresh }: ViewSpec) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            etag: Uuid::new_v4().simple().to_string(),
            created_at: now(),
            spec: request::typed_text(job.get().as_bytes())?,
            lacking_fields: LackingFields::new(),
            job,
            refresh,
        })
    }

    /// What messages call the view with this name.
    pub fn label(name: &str) -> String {
        format!("The view {name}")
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = View)]
pub struct ViewInfo {
    pub name: String,
    /// Every PUT changes it.
    pub etag: String,
    /// The time of the last PUT.
    pub created_at: DateTime<Utc>,
    /// As it was sent.
    #[schema(value_type = Option<Object>)]
    pub job: Option<Arc<RawValue>>,
    /// The parameters that have no default.
    #[schema(value_type = Vec<String>)]
    pub required_params: BTreeSet<String>,
    pub refresh: Option<Refresh>,
    /// The job of its latest refresh.
    pub last_job: Option<Uuid>,
    /// Whether a refresh is due, has not ended or has failed, or an input or the dataset it replaced has changed since.
    pub stale: bool,
    /// When its schedule next starts a refresh.
    pub next_run: Option<DateTime<Utc>>,
    /// Why it cannot be used: its entry cannot be read, or a view that it reads is gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Problem>,
}
