//! Takes the place of `cluster` in a build without that feature, where no [`Cluster`] can be made.

use super::context::Context;
use super::job::{Outcome, PhysicalPlan};
use super::result::Targets;
use crate::model::dataset::Snapshot;
use crate::model::plan::Plan;
use crate::model::spec::JobSpec;
use crate::model::{Code, Result};

pub enum Cluster {}

impl Cluster {
    pub fn new(_scheduler: &url::Url, _storage: String, _above: u64) -> Result<Self> {
        Err(Code::Unavailable
            .because("This joind was built without --features cluster. Add that, or leave --cluster out."))
    }

    pub(super) fn run_job(
        &self,
        _: (&JobSpec, &[Snapshot]),
        _: &Plan,
        _: &PhysicalPlan,
        _: Context,
        _: Targets,
    ) -> Result<Outcome> {
        match *self {}
    }
}
