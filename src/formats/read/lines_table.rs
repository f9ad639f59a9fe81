//! The columns of a table that is stored as lines: their tallies while it is read, and their types at the end.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::{Sink, too_many_columns};
use crate::formats::infer::{self, Nest, Origin, Profile, Rule, Verdict};
use crate::formats::lines::{self, Grid};
use crate::model::read_options::ReadOptions;
use crate::model::{Column, Kind, Result, Type, Warning, limits};

pub struct LinesTable<'a> {
    options: &'a ReadOptions,
    pub rules: Vec<Rule>,
    pub profiles: Vec<Profile>,
    /// What the arrays and objects in each column have in common.
    pub nests: Vec<Nest>,
    /// The columns from here on had no name in the file.
    pub named: Option<usize>,
    /// Blocks were stored before the last columns were known.
    pub grew: bool,
}

impl<'a> LinesTable<'a> {
    pub fn new(options: &'a ReadOptions) -> Self {
        Self { options, rules: Vec::new(), profiles: Vec::new(), nests: Vec::new(), named: None, grew: false }
    }

    pub fn names(&self) -> Vec<String> {
        self.rules.iter().map(|rule| rule.name.clone()).collect()
    }

    pub fn add(&mut self, names: &[String], origin: Origin) -> Result<()> {
        if self.rules.len() + names.len() > limits::COLUMNS {
            return Err(too_many_columns());
        }
        self.rules.extend(names.iter().map(|name| Rule::new(name, names, self.options, origin)));
        self.profiles.resize_with(self.rules.len(), Profile::default);
        self.nests.resize_with(self.rules.len(), Nest::default);
        Ok(())
    }

    /// Decides the types, and brings the stored cells to their final form. Returns the columns and their nulls.
    pub fn finish(
        &self,
        sink: &mut dyn Sink,
        rows: u64,
        warnings: &mut Vec<Warning>,
    ) -> Result<(Vec<Column>, Vec<u64>)> {
        infer::check_names(self.options, &self.names())?;
        let columns = || self.rules.iter().zip(&self.profiles);
        let mut verdicts = columns().map(|(rule, profile)| infer::judge(rule, profile)).collect::<Result<Vec<_>>>()?;
        self.prove_floats(sink, &mut verdicts)?;
        if self.grew || verdicts.iter().any(Verdict::rewrites) {
            sink.rewrite(&|block, rows| Ok(self.rewrite(&Grid::new(block, rows)?, &verdicts)))?;
        }
        let (mut columns, mut nulls) = (Vec::new(), Vec::new());
        for ((rule, nest), verdict) in self.rules.iter().zip(&self.nests).zip(verdicts) {
            let nested = Some(nest.data_type()).filter(|data| Kind::of(data).is_nested() && !rule.text);
            columns.push(Column { name: rule.name.clone(), ty: nested.map_or(verdict.ty, Type::spelled) });
            nulls.push(verdict.nulls);
            warnings.extend(verdict.warnings);
        }
        let nameless = columns.iter_mut().zip(&nulls).skip(self.named.unwrap_or(usize::MAX).max(1));
        nameless.rev().take_while(|(_, nulls)| **nulls == rows).for_each(|(column, _)| column.name.clear());
        Ok((columns, nulls))
    }

    /// Makes text of each float column in which a float would change some number.
    fn prove_floats(&self, sink: &mut dyn Sink, verdicts: &mut [Verdict]) -> Result<()> {
        let doubted = (0..verdicts.len()).filter(|n| verdicts[*n].unproven && self.rules[*n].declared.is_none());
        let doubted: Vec<_> = doubted.map(|column| (column, AtomicBool::new(false))).collect();
        if doubted.is_empty() {
            return Ok(());
        }
        sink.review(&|block, rows| {
            let grid = Grid::new(block, rows)?;
            for (n, lossy) in doubted.iter().filter(|(n, lossy)| *n < grid.width && !lossy.load(Relaxed)) {
                lossy.fetch_or(
                    !(0..rows).all(|row| verdicts[*n].keeps_digits(&self.rules[*n], grid.cell(row, *n))),
                    Relaxed,
                );
            }
            Ok(())
        })?;
        for (n, _) in doubted.iter().filter(|(_, lossy)| lossy.load(Relaxed)) {
            verdicts[*n] = Verdict::text(&self.rules[*n], &self.profiles[*n]);
        }
        Ok(())
    }

    fn rewrite(&self, grid: &Grid, verdicts: &[Verdict]) -> Vec<u8> {
        let (mut out, mut scratch) = (Vec::with_capacity(grid.bytes.len()), Vec::new());
        for row in 0..grid.rows {
            for (column, (rule, verdict)) in self.rules.iter().zip(verdicts).enumerate() {
                if column < grid.width {
                    verdict.rewrite(rule, grid.cell(row, column), &mut scratch, &mut out);
                }
                out.push(b',');
            }
            lines::end_row(&mut out);
        }
        out
    }
}
