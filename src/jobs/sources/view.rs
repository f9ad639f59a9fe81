//! Loads the views that a job names, and expands them, so that nothing after this sees one.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::catalog::Catalog;
use crate::model::spec::JobSpec;
use crate::model::view::{Call, Definitions, Expanded, View, too_many_views};
use crate::model::{Result, limits};
use crate::runtime::parallel::off_thread;

/// Adds the views with these names, and those that they name. One that is not there is left out.
async fn load(catalog: &Catalog, workspace: &str, mut pending: Vec<String>, found: &mut Definitions) -> Result<()> {
    let mut asked = BTreeSet::from_iter(found.keys().cloned());
    let most = asked.len() + limits::VIEWS;
    let mut bytes = 0;
    while let Some(name) = pending.pop() {
        if !asked.insert(name.clone()) {
            continue;
        }
        if asked.len() > most || bytes > limits::VIEW_BYTES {
            return Err(too_many_views());
        }
        if let Some(row) = catalog.view(workspace, &name).await? {
            let view = row.decode()?;
            bytes += view.job.get().len();
            pending.extend(view.spec.view_names());
            found.insert(name, Arc::new(view));
        }
    }
    Ok(())
}

/// A job as a client sent it.
pub async fn expand_job(catalog: &Catalog, workspace: &str, spec: JobSpec) -> Result<Expanded> {
    let names = spec.view_names();
    if names.is_empty() {
        return Ok(Expanded::plain(spec));
    }
    let mut definitions = Definitions::new();
    load(catalog, workspace, names, &mut definitions).await?;
    off_thread(move || Expanded::of_job(spec, &definitions)).await
}

/// The job of a view, which need not be stored. Its required parameters may still lack values.
pub async fn expand_view(catalog: &Catalog, workspace: &str, view: Arc<View>, call: Call) -> Result<Expanded> {
    let mut names = view.spec.view_names();
    names.extend(call.inputs.values().flat_map(|input| input.view_names()));
    let mut definitions = Definitions::from([(view.name.clone(), view.clone())]);
    load(catalog, workspace, names, &mut definitions).await?;
    off_thread(move || Expanded::of_view(&view, &call, &definitions)).await
}
