//! The flags of `joind join`, and the job that they describe.

use std::path::{Path, PathBuf};

use clap::Args;

use super::files::{self, STANDARD_STREAM, unreadable};
use crate::cli::size;
use crate::jobs::one_call::key;
use crate::model::dataset::Table;
use crate::model::error::quoted;
use crate::model::output::{Compression, Format, OutputSpec};
use crate::model::read_options::ReadOptions;
use crate::model::spec::{EngineChoice, FuzzySpec, JobSpec, JoinSpec, OnSpec};
use crate::model::{Code, Error, Result, limits, names, request};

const EXAMPLES: &str = "\
Examples:
  joind join orders.csv customers.parquet --on customer_id=id --type left -o out.xlsx
  joind join orders.csv customers.csv                 print the likely keys
  joind join bank.csv firms.csv --fuzzy payee=name    match names that were typed differently
  joind join 'sales-*.csv' shops.csv --on shop        stack the files of a pattern in quotes
  joind join a.csv b.csv --on zip --read a.type.zip=text --read b.delimiter=tab
  joind join sales.csv --sql 'SELECT shop, sum(total) FROM sales GROUP BY 1'
  joind join sales.json --spec totals.json            any job; its datasets are the files' stems

Exit status: 0 for success, 1 for a failure, which leaves no OUT, and 2 where the keys are missing.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct JoinFlags {
    /// The inputs, in any format, from left to right; each has its stem as its alias, a pattern in quotes is one stacked input, and - is standard input, as stdin
    #[arg(required_unless_present = "sql", value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The keys: id, k1,k2 or left_name=right_name
    #[arg(long, value_name = "KEYS", value_delimiter = ',')]
    on: Vec<String>,
    /// inner, left, right, full, semi, anti or cross [default: inner]
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<String>,
    /// How text keys are made alike before they are compared, such as trim,case
    #[arg(long, value_name = "STEPS", value_delimiter = ',')]
    normalize: Vec<String>,
    /// Keys to match by likeness, spelled as --on
    #[arg(long, value_name = "KEYS", value_delimiter = ',')]
    fuzzy: Vec<String>,
    /// One SELECT, in the place of the four flags above; its tables are the files' stems
    #[arg(long, value_name = "SELECT", allow_hyphen_values = true)]
    sql: Option<String>,
    /// A file with a whole job body, in the place of the same four; beside --sql, with its other fields, such as params
    #[arg(long, value_name = "JOB.json")]
    spec: Option<PathBuf>,
    /// Where the result goes; its ending gives the format, such as .parquet or .csv.gz [default: standard output, as CSV]
    #[arg(short, long, value_name = "OUT")]
    pub out: Option<PathBuf>,
    /// A read option for one file, such as orders.delimiter=tab; may repeat
    #[arg(long, value_name = "ALIAS.OPTION=VALUE")]
    read: Vec<String>,
    /// An output option, such as format=jsonl or header=false; may repeat
    #[arg(long, value_name = "OPTION=VALUE")]
    write: Vec<String>,
    /// Past this, rows go to TMPDIR [default: half of the machine's or container's memory]
    #[arg(long, env = "JOIND_MEMORY_LIMIT", value_name = "SIZE", value_parser = size)]
    pub memory_limit: Option<u64>,
}

fn invalid(detail: impl Into<String>) -> Error {
    Code::InvalidRequest.because(detail)
}

/// Sets what a file's ending says. Returns false where it says nothing.
fn set_by_ending(output: &mut OutputSpec, out: &Path) -> bool {
    let name = out.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut endings = name.rsplit('.');
    let mut ending = endings.next();
    if let Some(compressed @ ("gz" | "zst")) = ending {
        output.compression = Some(if compressed == "gz" {
            Compression::Gzip
        } else {
            Compression::Zstd
        });
        ending = endings.next();
    }
    output.format = match ending.filter(|_| name.contains('.')) {
        Some("ndjson") => Format::Jsonl,
        Some("feather" | "ipc") => Format::Arrow,
        Some("pq") => Format::Parquet,
        Some("txt" | "dat") | None => return true,
        Some("zip") => return !output.partition_by.is_empty(),
        Some(word) => match request::choice("", word) {
            Ok(Format::None) | Err(_) => return false,
            Ok(format) => format,
        },
    };
    true
}

/// Whether a zip may be written there. Standard output, a pipe and a device have no name that could mislead.
fn takes_a_zip(out: &Path) -> bool {
    out.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("zip"))
        || out == Path::new(STANDARD_STREAM)
        || out == Path::new("/dev/stdout")
        || out.metadata().is_ok_and(|file| !file.is_file())
}

impl JoinFlags {
    /// One for each file. A repeated stem gets a number.
    pub fn aliases(&self) -> Result<Vec<String>> {
        if self.files.len() > limits::INPUTS {
            return Err(Code::TooLarge
                .because("A job has at most 64 inputs. Join some first, or stack files with a pattern in quotes."));
        }
        if self
            .files
            .iter()
            .filter(|file| *file == Path::new(STANDARD_STREAM))
            .count()
            > 1
        {
            return Err(invalid("Standard input can be read once. Give - once."));
        }
        let stems = self.files.iter().map(|file| files::alias(file));
        Ok(names::unique(&Vec::from_iter(stems)))
    }

    pub fn read_options(&self, aliases: &[String]) -> Result<Vec<ReadOptions>> {
        let mut all = vec![ReadOptions::default(); aliases.len()];
        for given in &self.read {
            let parts = given
                .split_once('=')
                .and_then(|(name, value)| Some((name.split_once('.')?, value)));
            let ((alias, option), value) =
                parts.ok_or_else(|| request::wrong_value("--read", given, "ALIAS.OPTION=VALUE"))?;
            let Some(position) = aliases.iter().position(|known| known == alias) else {
                let hint = names::suggest(alias, aliases.iter().map(String::as_str));
                return Err(invalid(format!(
                    "--read names {}, which is no file's stem. {hint}",
                    quoted(alias)
                )));
            };
            if !all[position]
                .set(option, value)
                .map_err(|error| error.within("--read"))?
            {
                let hint = names::suggest(option, ReadOptions::KNOWN.map(|(name, _)| name));
                return Err(invalid(format!("--read has no option {}. {hint}", quoted(option))));
            }
        }
        Ok(all)
    }

    fn describes_a_join(&self) -> bool {
        !self.on.is_empty() || !self.fuzzy.is_empty() || !self.normalize.is_empty() || self.kind.is_some()
    }

    fn has_written_job(&self) -> bool {
        self.spec.is_some() || self.sql.is_some()
    }

    /// `tables` has the first of each input.
    pub fn check_stacking(&self, tables: &[&Table]) -> Result<()> {
        if self.has_written_job() {
            return Ok(());
        }
        files::refuse_unstacked(&self.files, tables, self.kind.as_deref() == Some("anti"))
    }

    pub fn lacks_keys(&self) -> bool {
        let has_keys = !self.on.is_empty() || !self.fuzzy.is_empty() || self.kind.as_deref() == Some("cross");
        self.files.len() > 1 && !self.has_written_job() && !has_keys
    }

    fn job_of_flags(&self, aliases: &[String]) -> Result<JobSpec> {
        if aliases.len() == 1 && self.describes_a_join() {
            return Err(invalid("A join needs two files. Name another."));
        }
        let keys =
            |given: &[String]| (!given.is_empty()).then(|| OnSpec::Full(given.iter().map(|text| key(text)).collect()));
        let join = JoinSpec {
            kind: self
                .kind
                .as_ref()
                .map_or(Ok(Default::default()), |kind| request::choice("--type", kind))?,
            on: keys(&self.on),
            normalize: self
                .normalize
                .iter()
                .map(|step| request::choice("--normalize", step))
                .collect::<Result<_>>()?,
            fuzzy: keys(&self.fuzzy).map(FuzzySpec::on),
            ..JoinSpec::default()
        };
        let join_with = |alias: &String| JoinSpec {
            dataset: Some(alias.clone()),
            ..join.clone()
        };
        Ok(JobSpec {
            joins: aliases[1..].iter().map(join_with).collect(),
            ..JobSpec::reading(&aliases[0])
        })
    }

    pub fn job(&self, aliases: &[String]) -> Result<JobSpec> {
        if self.has_written_job() && self.describes_a_join() {
            let flag = if self.sql.is_some() { "--sql" } else { "--spec" };
            return Err(invalid(format!(
                "{flag} holds the whole job. Leave out --on, --type, --normalize and --fuzzy."
            )));
        }
        let mut spec = match &self.spec {
            None if self.sql.is_some() => JobSpec::default(),
            None => self.job_of_flags(aliases)?,
            Some(path) => {
                let text = std::fs::read(path).map_err(unreadable(path))?;
                request::json(&text)
                    .and_then(|_| request::typed_text(&text))
                    .map_err(|error| error.within(path.display()))?
            }
        };
        if let Some(sql) = self.sql.clone() {
            spec = spec.with_sql(sql.into())?;
        }
        let keeps = spec.save_as.is_some() || spec.send_to.is_some() || spec.webhook.is_some() || spec.report;
        if keeps || spec.engine == EngineChoice::Cluster {
            return Err(invalid(
                "save_as, send_to, webhook, report and the cluster need joind serve. Leave them out of --spec.",
            ));
        }
        let is_known = self.out.as_ref().is_none_or(|out| set_by_ending(&mut spec.output, out));
        let mut names_format = false;
        for given in &self.write {
            let (option, value) = given
                .split_once('=')
                .ok_or_else(|| request::wrong_value("--write", given, "OPTION=VALUE"))?;
            if !spec
                .output
                .set(option, value)
                .map_err(|error| error.within("--write"))?
            {
                let hint = names::suggest(option, OutputSpec::KNOWN.map(|(name, _)| name));
                return Err(invalid(format!("--write has no option {}. {hint}", quoted(option))));
            }
            names_format |= option == "format" || option == "partition_by";
        }
        if !spec.output.partition_by.is_empty() && !self.out.as_deref().is_none_or(takes_a_zip) {
            return Err(invalid(
                "With partition_by the result is a zip of folders. End OUT in .zip, and name the format of its files \
                 as in --write format=parquet. Or leave partition_by out.",
            ));
        }
        if !is_known && !names_format || spec.output.format == Format::None {
            return Err(invalid(
                "The result has no known format. End OUT in .csv, .tsv, .json, .jsonl, .parquet, .avro, .arrow or .xlsx, \
                 or give --write format=csv.",
            ));
        }
        Ok(spec)
    }
}
