//! Takes the place of `cluster` in a build without that feature, where no [`Cluster`] can be made.

use serde_json::Value;

use super::context::Context;
use super::errands::{ClusterSettings, Errands};
use super::job::{Outcome, PhysicalPlan};
use super::result::Targets;
use crate::model::dataset::Snapshot;
use crate::model::spec::JobSpec;
use crate::model::{Code, Result};
use crate::storage::Hold;
use crate::tls::Tls;

pub enum Cluster {}

impl Cluster {
    pub fn new(_scheduler: &url::Url, _: Option<Tls>, _storage: String, _: ClusterSettings) -> Result<Self> {
        Err(Code::Unavailable
            .because("This joind was built without --features cluster. Add that, or leave --cluster out."))
    }

    pub fn settings(&self) -> ClusterSettings {
        match *self {}
    }

    pub(super) fn run_errands(&self, _: Context, _: Errands, _: &str) -> Result<(Vec<Value>, Hold)> {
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
