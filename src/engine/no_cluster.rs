//! Takes the place of `cluster` in a build without that feature, where no [`Cluster`] can be made.

use serde_json::Value;

use super::exec::context::Context;
use super::physical_plan::{Outcome, PhysicalPlan};
use super::remote::{ClusterSettings, RemoteTasks};
use super::result::Targets;
use crate::model::dataset::Snapshot;
use crate::model::spec::JobSpec;
use crate::model::{Code, Result};
use crate::runtime::tls::Tls;
use crate::storage::FilePin;

pub enum Cluster {}

impl Cluster {
    pub fn new(_scheduler: &url::Url, _: Option<Tls>, _storage: String, _: ClusterSettings) -> Result<Self> {
        Err(Code::Unavailable
            .because("This joind was built without --features cluster. Add that, or leave --cluster out."))
    }

    pub fn settings(&self) -> ClusterSettings {
        match *self {}
    }

    pub(super) fn run_remote_tasks(&self, _: Context, _: RemoteTasks, _: &str) -> Result<(Vec<Value>, FilePin)> {
        match *self {}
    }

    pub(super) fn run_job(
        &self,
        _: (&JobSpec, &[Snapshot]),
        _: &PhysicalPlan,
        _: Context,
        _: Targets,
    ) -> Result<Outcome> {
        match *self {}
    }
}
