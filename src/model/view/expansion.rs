//! Puts a `query` in the place of each `{"view": …}` input.
//!
//! A parameter of a view has the value that its input gives, or else its default. One that has neither comes from the
//! job around it, as in any query.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;

use super::call::{Call, set_params};
use super::definition::View;
use super::mentions;
use crate::model::error::quoted;
use crate::model::inputs::queries_too_deep;
use crate::model::output::OutputSpec;
use crate::model::spec::{InputSpec, JobSpec};
use crate::model::{Code, Error, Result, limits, names, request};

/// Views by their names.
pub type Definitions = HashMap<String, Arc<View>>;

/// A plain job, and what it was made of.
#[derive(Clone, Debug)]
pub struct Expanded {
    pub spec: JobSpec,
    /// The view that was called, if any, and then each that is an input, before those within it.
    pub views: Vec<UsedView>,
    /// The parameters that it takes from the outermost job.
    pub params: BTreeSet<String>,
    /// The parameters that a query or a view within it takes from its own `params`.
    pub inner_params: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub struct UsedView {
    pub view: Arc<View>,
    /// That of its input. It is empty for the view that was called.
    pointer: String,
    /// The parameters that it takes from the job around it.
    required: BTreeSet<String>,
}

impl UsedView {
    fn has(&self, pointer: &str) -> bool {
        self.pointer.is_empty() || format!("{pointer}/").starts_with(&format!("{}/query/", self.pointer))
    }
}

pub fn too_many_views() -> Error {
    Code::TooLarge.because(
        "A job uses views at most 64 times, and their jobs have at most 4 MiB together. Store one first, with save_as.",
    )
}

struct Expander<'a> {
    definitions: &'a Definitions,
    /// The views that are being expanded, from the outermost.
    open: Vec<String>,
    views: Vec<UsedView>,
    inner_params: BTreeSet<String>,
}

impl Expander<'_> {
    /// Returns the parameters that `job` takes from its own `params` or from further out.
    fn job(&mut self, job: &mut JobSpec, pointer: &str, depth: usize) -> Result<BTreeSet<String>> {
        if depth > limits::QUERY_NESTING {
            return Err(queries_too_deep().at(pointer));
        }
        let mut used = mentions::in_job(job);
        for (position, (mut input, pointer)) in job.inputs(pointer).into_iter().enumerate() {
            used.extend(mentions::in_expression(input.filter.as_deref().unwrap_or_default()));
            if input.view.is_some() {
                used.extend(self.view(&mut input, &pointer, depth)?);
            } else if let Some(query) = &mut input.query {
                let inner = self.job(query, &format!("{pointer}/query"), depth + 1)?;
                used.extend(self.without_own(inner, query));
            } else {
                continue;
            }
            job.set_input(position, input);
        }
        Ok(used)
    }

    fn without_own(&mut self, used: BTreeSet<String>, query: &JobSpec) -> BTreeSet<String> {
        let (own, outer): (BTreeSet<_>, _) = used.into_iter().partition(|name| query.params.contains_key(name));
        self.inner_params.extend(own);
        outer
    }

    fn view(&mut self, input: &mut InputSpec, pointer: &str, depth: usize) -> Result<BTreeSet<String>> {
        let name = input.view.take().unwrap_or_default();
        let given = input.params.take().unwrap_or_default();
        if input.query.replace(Box::default()).is_some() {
            let detail = "An input has one of view and query. Leave the other out.";
            return Err(Code::InvalidJob.because(detail).at(pointer));
        }
        input.origin(pointer)?;
        let view = self.find(&name).map_err(|error| error.at(format!("{pointer}/view")))?;
        let mut query = JobSpec {
            output: OutputSpec::default(),
            ..view.spec.clone().keeping_nothing()
        };
        let position = self.enter(view, pointer);
        let used = self.job(&mut query, &format!("{pointer}/query"), depth + 1)?;
        self.open.pop();
        set_params(&mut query, &used, &given, pointer)?;
        let required = self.without_own(used, &query);
        self.views[position].required.clone_from(&required);
        input.query = Some(Box::new(query));
        input.alias.get_or_insert(name);
        Ok(required)
    }

    fn find(&self, name: &str) -> Result<Arc<View>> {
        if let Some(start) = self.open.iter().position(|open| open == name) {
            let circle = self.open[start..].join(" reads ");
            let detail = format!("Views cannot form a circle: {circle} reads {name}. Let one of them read a dataset.");
            return Err(Code::InvalidJob.because(detail));
        }
        let view = self.definitions.get(name).ok_or_else(|| {
            Code::UnknownDataset.because(format!("There is no view {}. GET /v1/views lists them.", quoted(name)))
        })?;
        let all = self.views.iter().map(|used| &used.view).chain([view]);
        let inputs = self.views.iter().filter(|used| !used.pointer.is_empty()).count();
        if inputs == limits::VIEWS || all.map(|view| view.job.get().len()).sum::<usize>() > limits::VIEW_BYTES {
            return Err(too_many_views());
        }
        Ok(view.clone())
    }

    fn enter(&mut self, view: Arc<View>, pointer: &str) -> usize {
        self.open.push(view.name.clone());
        self.views.push(UsedView {
            view,
            pointer: pointer.into(),
            required: BTreeSet::new(),
        });
        self.views.len() - 1
    }
}

/// Names the view in whose job the error lies, and points at the input by which the request reaches that.
fn blame(views: &[UsedView], mut error: Error) -> Error {
    let pointer = error.0.pointer.clone().unwrap_or_default();
    let mut around = views.iter().filter(|used| used.has(&pointer));
    let Some(innermost) = around.clone().next_back() else {
        return error;
    };
    if let Some(outermost) = around.find(|used| !used.pointer.is_empty()) {
        error.0.pointer = Some(format!("{}/view", outermost.pointer));
    }
    error.within(View::label(&innermost.view.name))
}

impl Expanded {
    /// A job that names no views.
    pub fn plain(spec: JobSpec) -> Self {
        Self {
            spec,
            views: Vec::new(),
            params: BTreeSet::new(),
            inner_params: BTreeSet::new(),
        }
    }

    fn new(mut spec: JobSpec, called: Option<&Arc<View>>, definitions: &Definitions) -> Result<Self> {
        let mut expander = Expander {
            definitions,
            open: Vec::new(),
            views: Vec::new(),
            inner_params: BTreeSet::new(),
        };
        if let Some(view) = called {
            expander.enter(view.clone(), "");
        }
        let params = (expander.job(&mut spec, "", 0)).map_err(|error| blame(&expander.views, error))?;
        Ok(Self {
            spec,
            views: expander.views,
            params,
            inner_params: expander.inner_params,
        })
    }

    /// A job as a client sent it. This parses its SQL.
    pub fn of_job(spec: JobSpec, definitions: &Definitions) -> Result<Self> {
        let expanded = Self::new(spec, None, definitions)?;
        expanded.check_params()?;
        Ok(expanded)
    }

    /// The job of a view, whose required parameters may still lack values. This parses its SQL.
    pub fn of_view(view: &Arc<View>, call: &Call, definitions: &Definitions) -> Result<Self> {
        let named = |error: Error| error.within(View::label(&view.name));
        let mut spec = view.spec.clone();
        call.replace_inputs(&mut spec).map_err(named)?;
        let mut expanded = Self::new(spec, Some(view), definitions)?;
        set_params(&mut expanded.spec, &expanded.params, &call.params, "").map_err(named)?;
        expanded.views[0].required.clone_from(&expanded.params);
        Ok(expanded)
    }

    /// The parameters that have no value.
    pub fn missing_params(&self) -> BTreeSet<String> {
        let is_missing = |name: &&String| !self.spec.params.contains_key(*name);
        self.params.iter().filter(is_missing).cloned().collect()
    }

    /// Refuses it where a view requires a parameter that has no value.
    pub fn check_params(&self) -> Result<()> {
        let missing = self.missing_params();
        let Some(used) = self.views.iter().find(|used| !used.required.is_disjoint(&missing)) else {
            return Ok(());
        };
        let detail = format!(
            "{} needs a value for {}. Give it in params, or in an address as param.NAME=VALUE.",
            View::label(&used.view.name),
            names::list(used.required.intersection(&missing).map(String::as_str))
        );
        Err(Code::InvalidRequest
            .because(detail)
            .at(format!("{}/params", used.pointer)))
    }

    /// The length of its views' jobs together.
    pub fn view_bytes(&self) -> usize {
        self.views.iter().map(|used| used.view.job.get().len()).sum()
    }

    /// Whether the place at `pointer` is within an input that is a view.
    pub fn is_in_view(&self, pointer: &str) -> bool {
        self.views.iter().any(|used| used.has(pointer))
    }

    /// An error of the plain job, as one of what the client sent.
    pub fn blame(&self, error: Error) -> Error {
        blame(&self.views, error)
    }

    /// The body that a queued job keeps and shows.
    pub fn body(&self) -> Result<Value> {
        let mut body = request::json(&serde_json::to_vec(&self.spec).map_err(Error::internal)?)?;
        drop_nulls(&mut body);
        Ok(body)
    }
}

/// A field that is null means the same as none, except within what users fill freely.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for (name, field) in fields {
                if !matches!(name.as_str(), "rows" | "read" | "avro_schema") {
                    drop_nulls(field);
                }
            }
        }
        _ => {}
    }
}
