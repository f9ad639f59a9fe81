//! `joind join`: one job on some files, with no server and no data directory.

mod files;
mod flags;
mod out;
mod wording;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use indicatif::{ProgressBar, ProgressStyle};

use self::files::{STANDARD_STREAM, unreadable};
pub use self::flags::JoinFlags;
use self::out::Out;
use self::wording::{for_command, shell_word};
use crate::datasets::Ingestion;
use crate::engine::{Control, Engine, Targets};
use crate::formats::read::{Content, THREAD_BYTES};
use crate::jobs::sources::{
    InlineSource, LocalFileSource, PinnedInputs, PinnedSnapshot, ScanRequest, Scanned, TableSource, UnionSource,
};
use crate::model::dataset::Table;
use crate::model::error::quoted;
use crate::model::inputs::{InputSource, StoredInput, fits_pattern};
use crate::model::read_options::ReadOptions;
use crate::model::spec::JobSpec;
use crate::model::{Code, Error, Result, Warning, names};
use crate::runtime::memory::Pool;
use crate::runtime::parallel::{self, Emit, off_thread};
use crate::storage::{Durability, Store};

const KEYS_ARE_MISSING: u8 = 2;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
const PERCENT: u64 = 100;

struct Command {
    flags: JoinFlags,
    aliases: Vec<String>,
    /// For each alias, one file or those of a pattern.
    paths: Vec<Vec<PathBuf>>,
    store: Arc<Store>,
    engine: Arc<Engine>,
    control: Arc<Control>,
    /// It shows only on a terminal.
    progress: ProgressBar,
}

/// The error with its options spelled as flags, for the file with this alias.
fn with_flags(error: Error, alias: Option<&str>) -> Error {
    error.code().because(for_command(&error.0.detail, alias))
}

fn open(path: &Path) -> std::io::Result<Content> {
    if path == Path::new(STANDARD_STREAM) {
        return Ok(Content::Stream(Box::new(std::io::stdin())));
    }
    let file = File::open(path)?;
    match file.metadata()? {
        folder if folder.is_dir() => Err(std::io::ErrorKind::IsADirectory.into()),
        regular if regular.is_file() => Ok(Content::File(file)),
        _ => Ok(Content::Stream(Box::new(file))),
    }
}

impl Command {
    fn say(&self, text: impl std::fmt::Display) {
        self.progress.suspend(|| _ = writeln!(std::io::stderr(), "{text}"));
    }

    fn warn(&self, warnings: &[Warning], alias: Option<&str>) {
        for warning in warnings {
            let place = alias.map(|alias| format!("{alias}: ")).unwrap_or_default();
            self.say(format_args!("warning: {place}{}", for_command(&warning.message, alias)));
        }
    }

    fn request(&self) -> ScanRequest {
        ScanRequest {
            stop: self.control.stop().clone(),
            ..ScanRequest::default()
        }
    }

    fn ingestion(&self) -> Ingestion {
        let pool = self.engine.pool();
        let threads = (pool.size() / (4 * THREAD_BYTES)).clamp(1, parallel::cores());
        Ingestion::new(&self.store, pool, u64::MAX / 2, threads, Durability::Transient)
    }

    /// Two files are read at once where there is memory for that, since each has steps that keep one thread busy. A
    /// stream is not, since it may never end once an earlier file has failed.
    fn files_at_once(&self) -> usize {
        let is_regular = |path: &PathBuf| path != Path::new(STANDARD_STREAM) && path.is_file();
        let has_room = self.engine.pool().size() >= 16 * THREAD_BYTES * parallel::cores();
        if has_room && self.paths.iter().flatten().all(is_regular) {
            parallel::cores().min(2)
        } else {
            1
        }
    }

    /// One of the files of the argument at `position`.
    fn read_file(&self, position: usize, path: &Path, options: ReadOptions, request: ScanRequest) -> Result<Scanned> {
        let alias = &self.aliases[position];
        let name = if self.paths[position].len() == 1 {
            alias.clone()
        } else {
            files::alias(path)
        };
        self.progress.set_message(format!("reading {name}"));
        let source = LocalFileSource {
            ingestion: Arc::new(self.ingestion()),
            name: name.clone(),
            content: open(path).map_err(unreadable(path))?,
            options,
        };
        let scanned = Box::new(source).scan(request).run_blocking();
        scanned.map_err(|error| with_flags(error, Some(alias)).within(&name))
    }

    /// It gives a table for each of `paths`. Without a job, all is read.
    fn read_files(&self, job: Option<&JobSpec>) -> Result<Vec<Vec<PinnedSnapshot>>> {
        let options = self.flags.read_options(&self.aliases)?;
        let projection = |alias: &String| crate::binder::projection(job?, |input| input.may_read(alias));
        let projections = Vec::from_iter(self.aliases.iter().map(projection));
        let runtime = tokio::runtime::Handle::current();
        let read = |(position, path): (usize, &PathBuf), emit: Emit<(usize, Result<Scanned>)>| {
            // A reader may have to wait for memory.
            let _entered = runtime.enter();
            let request = ScanRequest {
                projection: projections[position].clone(),
                may_stay_in_place: job.is_some(),
                ..self.request()
            };
            emit((
                position,
                self.read_file(position, path, options[position].clone(), request),
            ))
        };
        let mut inputs: Vec<Vec<PinnedSnapshot>> = vec![Vec::new(); self.paths.len()];
        let take = |(position, scanned): (usize, Result<Scanned>)| -> Result<()> {
            // The file that is read beside a bad one stops too.
            let scanned = scanned.inspect_err(|error| self.control.stop().request(error.clone()))?;
            self.warn(&scanned.warnings, Some(&self.aliases[position]));
            inputs[position].extend(scanned.tables);
            Ok(())
        };
        let mut all_paths = Vec::new();
        for (position, paths) in self.paths.iter().enumerate() {
            all_paths.extend(paths.iter().map(|path| Ok((position, path))));
        }
        parallel::in_order(self.files_at_once(), all_paths.into_iter(), read, take)?;
        self.flags
            .check_stacking(&Vec::from_iter(inputs.iter().map(|tables| &tables[0].table)))?;
        Ok(inputs)
    }

    fn print_likely_keys(&self) -> Result<ExitCode> {
        let tables = self.read_files(None)?;
        let [left, right] = [0, 1].map(|position| &tables[position][0].table as &Table);
        let likely = self
            .engine
            .likely_keys(left, right, self.engine.pool().largest_grant(), self.control.stop())?;
        self.progress.finish_and_clear();
        if files::have_same_columns(left, right) {
            self.say(
                "The files have the same columns. To stack them, give a pattern in quotes, such as 'sales-*.csv'.",
            );
        }
        if likely.items.is_empty() {
            self.say("The files have no column with values in common. Name the keys with --on or --fuzzy.");
        } else {
            self.say("Name the keys with --on. The likeliest come first:");
        }
        for pair in likely.items {
            let keys = if pair.left == pair.right {
                pair.left
            } else {
                format!("{}={}", pair.left, pair.right)
            };
            _ = writeln!(std::io::stdout(), "--on {}", shell_word(keys, "_-.="));
        }
        Ok(KEYS_ARE_MISSING.into())
    }

    /// The positions of the files that an input reads.
    fn files_of(&self, input: &StoredInput) -> Result<Vec<usize>> {
        let (references, is_union) = match &input.source {
            InputSource::Datasets {
                references, is_union, ..
            } => (references, *is_union),
            InputSource::Table(name) => return Ok(vec![name.require(&self.aliases)?]),
            InputSource::Rows(_) => return Ok(Vec::new()),
            InputSource::Connection(_) => {
                return Err(Code::InvalidJob.because("A connection needs joind serve. Give a file in its place."));
            }
        };
        let mut all = Vec::new();
        for reference in references {
            let fits = |alias: &String| alias == reference || is_union && fits_pattern(reference, alias);
            let mut positions =
                Vec::from_iter((0..self.aliases.len()).filter(|position| fits(&self.aliases[*position])));
            if positions.is_empty() {
                let hint = names::suggest(reference, self.aliases.iter().map(String::as_str));
                return Err(Code::UnknownDataset.because(format!("No file has the stem {}. {hint}", quoted(reference))));
            }
            positions.sort_by_key(|position| &self.aliases[*position]);
            all.extend(positions);
        }
        Ok(all)
    }

    fn check_inputs(&self, inputs: &[StoredInput]) -> Result<()> {
        let mut used = Vec::new();
        for input in inputs {
            used.extend(self.files_of(input)?);
        }
        match (0..self.aliases.len()).find(|position| !used.contains(position)) {
            Some(unused) => Err(Code::InvalidJob.because(format!(
                "The job does not use the file {}. Name it as a table in --sql or as a dataset in --spec, or leave it \
                 out.",
                self.aliases[unused]
            ))),
            None => Ok(()),
        }
    }

    /// `tables` are what [`Self::read_files`] gave.
    fn source(&self, input: &StoredInput, tables: &[Vec<PinnedSnapshot>]) -> Result<Box<dyn TableSource>> {
        if let InputSource::Rows(json) = &input.source {
            return Ok(Box::new(InlineSource {
                store: self.store.clone(),
                json: json.clone(),
                pointer: input.pointer.clone(),
                durability: Durability::Transient,
            }));
        }
        let members = self.files_of(input)?.into_iter().flat_map(|position| &tables[position]);
        Ok(Box::new(UnionSource {
            members: members.cloned().collect(),
            store: self.store.clone(),
            engine: self.engine.clone(),
            datasets: None,
        }))
    }

    fn run(&self, mut out: Out) -> Result<ExitCode> {
        if self.flags.lacks_keys() {
            return self.print_likely_keys();
        }
        let spec = self.flags.job(&self.aliases)?;
        spec.output.check()?;
        let inputs = spec.stored_inputs()?;
        self.check_inputs(&inputs)?;
        let tables = self.read_files(Some(&spec))?;
        let mut pinned = PinnedInputs(Vec::new());
        for input in &inputs {
            let scan = self.source(input, &tables)?.scan(self.request());
            pinned.0.push(scan.run_blocking()?.tables);
        }
        let snapshots = pinned.snapshots();

        self.progress.set_message("joining");
        let mut buffered = BufWriter::new(&mut out);
        let memory = self.engine.pool().largest_grant();
        let outcome = crate::binder::bind(&spec, &snapshots).and_then(|plan| {
            self.engine
                .run(&plan, memory, &self.control, Targets::file(&mut buffered, u64::MAX))
        })?;
        buffered.flush()?;
        drop(buffered);
        out.finish()?;
        self.progress.finish_and_clear();
        self.warn(&outcome.warnings, None);
        let rows = outcome.delivered.rows;
        self.say(format_args!("{rows} {}", if rows == 1 { "row" } else { "rows" }));
        Ok(ExitCode::SUCCESS)
    }
}

pub async fn run(flags: JoinFlags) -> Result<ExitCode> {
    let pool = Pool::new(super::apply_memory_limit(flags.memory_limit)?, Duration::MAX);
    let store = Store::transient(&std::env::temp_dir());
    let style = ProgressStyle::with_template("{spinner} {msg} {wide_bar} {percent}%").map_err(Error::internal)?;
    let progress = ProgressBar::new(PERCENT).with_style(style);
    let control = Arc::<Control>::default();
    let expand = |argument: &PathBuf| files::expand(argument, flags.out.as_deref());
    let command = Command {
        aliases: flags.aliases()?,
        paths: flags.files.iter().map(expand).collect::<Result<_>>()?,
        engine: Arc::new(Engine::new(store.clone(), pool, None, None)),
        store,
        control: control.clone(),
        progress: progress.clone(),
        flags,
    };
    // The first poll puts the handlers in place, before there is a file that they would have to remove.
    let mut signal = std::pin::pin!(super::stop_signal());
    if let Some(early) = signal.as_mut().now_or_never() {
        return early.map(|()| ExitCode::FAILURE);
    }
    let out = Out::open(command.flags.out.as_deref())?;
    let unfinished = out.unfinished();
    let show_progress = async {
        loop {
            tokio::time::sleep(PROGRESS_INTERVAL).await;
            progress.set_position((control.progress() * PERCENT as f64) as u64);
        }
    };
    let ended = tokio::select! {
        biased;
        signal = signal => {
            unfinished.iter().for_each(|file| _ = std::fs::remove_file(file));
            signal.and(Err(Code::NoResult.because("The job was stopped.")))
        }
        ended = off_thread(move || command.run(out)) => ended,
        never = show_progress => never,
    };
    progress.finish_and_clear();
    match ended {
        // As with `| head`, which has all that it wants.
        Err(error) if error.code() == Code::RequestTimeout => Ok(ExitCode::SUCCESS),
        other => other.map_err(|error| with_flags(error, None)),
    }
}
