//! The columns of a table that is stored as lines: their profiles while it is read, and their types at the end.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::errors::too_many_columns;
use super::head::SampleRow;
use super::{Sink, parts};
use crate::formats::infer::{self, ColumnRule, FileHabits, FileKind, Inferred, JsonType, Profile, Spellings};
use crate::formats::lines::{self, Grid};
use crate::model::conventions::Conventions;
use crate::model::doubt::{Cause, Doubt};
use crate::model::read_options::ReadOptions;
use crate::model::{Column, Kind, NewColumns, Result, Type, Warning, limits, names};

pub struct LinesTable<'a> {
    options: &'a ReadOptions,
    pub(super) rules: Vec<ColumnRule>,
    pub(super) profiles: Vec<Profile>,
    /// What the arrays and objects in each column have in common.
    pub(super) json_types: Vec<JsonType>,
    /// The columns from here on had no name in the file.
    first_nameless: Option<usize>,
    /// Blocks were stored before the last columns were known.
    has_narrow_blocks: bool,
    /// The rows of the delimited parts so far.
    placed_rows: u64,
    /// The first rows of the columns that no job can use. They show the file's habits too.
    witnesses: Vec<(ColumnRule, Profile)>,
    /// The line and the column on which each run of formulas without a value starts.
    uncomputed: BTreeSet<(u64, usize)>,
    pub(super) conventions: Conventions,
}

/// For each column of a part, its position in the table.
pub struct Placement(Vec<usize>);

/// The stored rows that are no data.
#[derive(Clone, Copy)]
pub struct Dropped<'a> {
    /// In order.
    pub positions: &'a [u64],
    /// The position of each block's first row.
    pub block_starts: &'a [u64],
}

impl<'a> LinesTable<'a> {
    pub fn new(options: &'a ReadOptions) -> Self {
        Self {
            options,
            rules: Vec::new(),
            profiles: Vec::new(),
            json_types: Vec::new(),
            first_nameless: None,
            has_narrow_blocks: false,
            placed_rows: 0,
            witnesses: Vec::new(),
            uncomputed: BTreeSet::new(),
            conventions: Conventions::default(),
        }
    }

    pub fn width(&self) -> usize {
        self.rules.len()
    }

    pub fn names(&self) -> Vec<String> {
        self.rules.iter().map(|rule| rule.name().to_owned()).collect()
    }

    pub fn add_columns(&mut self, names: &[String], file_kind: FileKind) -> Result<()> {
        if self.width() + names.len() > limits::COLUMNS {
            return Err(too_many_columns());
        }
        self.rules.extend(
            names
                .iter()
                .map(|name| ColumnRule::new(name, names, self.options, file_kind)),
        );
        self.profiles.resize_with(self.width(), Profile::default);
        self.json_types.resize_with(self.width(), JsonType::default);
        Ok(())
    }

    /// Meets the columns of a delimited file with those of the parts before it.
    pub fn use_part(&mut self, names: &[String], file_kind: FileKind) -> Result<Placement> {
        if self.options.new_columns == NewColumns::Fail {
            infer::check_names(self.options, names)?;
        }
        let known = self.width();
        let positions = parts::meet_columns(&self.names(), names, self.options.new_columns)?;
        let new = names.iter().zip(&positions).filter(|(_, position)| **position >= known);
        self.add_columns(&Vec::from_iter(new.map(|(name, _)| name.clone())), file_kind)?;
        for profile in &mut self.profiles[known..] {
            profile.add_nulls(self.placed_rows);
            self.has_narrow_blocks |= self.placed_rows > 0;
        }
        Ok(Placement(positions))
    }

    pub fn rules_of(&self, Placement(positions): &Placement) -> Vec<ColumnRule> {
        positions.iter().map(|position| self.rules[*position].clone()).collect()
    }

    /// Takes the tallies of a part's block, and returns the block with the table's columns.
    pub fn place(
        &mut self,
        Placement(positions): &Placement,
        block: Vec<u8>,
        rows: usize,
        profiles: Vec<Profile>,
    ) -> Result<Vec<u8>> {
        self.placed_rows += rows as u64;
        let mut sources = vec![None; self.width()];
        for (source, (position, profile)) in positions.iter().zip(profiles).enumerate() {
            self.profiles[*position].merge(profile);
            sources[*position] = Some(source);
        }
        if rows == 0 || positions.iter().copied().eq(0..self.width()) {
            return Ok(block);
        }
        for (profile, _) in self
            .profiles
            .iter_mut()
            .zip(&sources)
            .filter(|(_, source)| source.is_none())
        {
            profile.add_nulls(rows as u64);
        }
        let grid = Grid::new(&block, rows)?;
        let mut placed = Vec::with_capacity(block.len());
        for row in 0..rows {
            for source in &sources {
                if let Some(source) = source {
                    placed.extend_from_slice(grid.cell(row, *source));
                }
                placed.push(b',');
            }
            lines::end_row(&mut placed);
        }
        Ok(placed)
    }

    /// Adds a column that the file calls `raw_name`, and that `stored_rows` rows lack. Returns its position.
    pub fn add_late_column(&mut self, raw_name: &str, stored_rows: u64) -> Result<usize> {
        let column = self.width();
        let mut name = match raw_name.trim() {
            "" => format!("column_{}", column + 1),
            name => name.to_owned(),
        };
        if self.rules.iter().any(|rule| rule.name() == name) {
            name = names::numbered(&name, 2, &mut self.names().into_iter().collect());
        }
        self.add_columns(&[name], FileKind::Tagged)?;
        self.profiles[column].add_nulls(stored_rows);
        self.has_narrow_blocks |= stored_rows > 0;
        Ok(column)
    }

    /// Adds the tallies of a block of `rows` rows, which may lack the last columns.
    pub fn add_profiles(&mut self, profiles: Vec<Profile>, rows: u64) {
        self.has_narrow_blocks |= profiles.len() < self.width();
        let mut profiles = profiles.into_iter();
        for profile in &mut self.profiles {
            match profiles.next() {
                Some(later) => profile.merge(later),
                None => profile.add_nulls(rows),
            }
        }
    }

    /// Of the columns after the first `named`, the last ones are dropped where they hold nothing. Lines that end in
    /// a delimiter leave such a column.
    pub fn drop_if_empty_after(&mut self, named: usize) {
        self.first_nameless = Some(named.max(1));
    }

    /// Tallies those of the first file's columns that are not used, in its first rows.
    pub fn add_witnesses(&mut self, names: &[String], rows: &[SampleRow], file_kind: FileKind) {
        let options = ReadOptions {
            projection: None,
            ..self.options.clone()
        };
        for (column, name) in names.iter().enumerate().filter(|(_, name)| !self.options.may_use(name)) {
            let rule = ColumnRule::new(name, names, &options, file_kind);
            let mut profile = Profile::default();
            for row in rows {
                let cell = row.cells.get(column).map_or("", |cell| cell.text());
                if !cell.is_empty() {
                    profile.see(&rule, cell.as_bytes(), false, row.line);
                }
            }
            self.witnesses.push((rule, profile));
        }
    }

    pub fn note_uncomputed(&mut self, column: usize, line: u64) {
        self.uncomputed.insert((line, column));
    }

    /// Forgets the formulas without a value that start on a line, and says whether there were any.
    pub fn take_uncomputed(&mut self, line: u64) -> bool {
        self.uncomputed.extract_if((line, 0)..(line + 1, 0), |_| true).count() > 0
    }

    /// The columns' types, by the cells that are tallied so far.
    pub fn infer(&self) -> Result<Vec<Inferred>> {
        let profiled = || self.rules.iter().zip(&self.profiles);
        let witnesses = self.witnesses.iter().map(|(rule, profile)| (rule, profile));
        let habits = FileHabits::of(profiled().chain(witnesses));
        profiled()
            .map(|(rule, profile)| infer::infer_in_file(rule, profile, &habits))
            .collect()
    }

    /// Decides the types, and brings the stored cells to their final form. Returns the columns and their nulls.
    pub fn finish(
        &mut self,
        sink: &mut dyn Sink,
        rows: u64,
        dropped: Dropped,
        warnings: &mut Vec<Warning>,
    ) -> Result<(Vec<Column>, Vec<u64>)> {
        infer::check_names(self.options, &self.names())?;
        let mut inferred = self.infer()?;
        self.prove_floats(sink, &mut inferred)?;
        if self.has_narrow_blocks || !dropped.positions.is_empty() || inferred.iter().any(Inferred::rewrites) {
            sink.replace(&|position, block, rows| {
                let is_kept = |row: &usize| {
                    dropped
                        .positions
                        .binary_search(&(dropped.block_starts[position] + *row as u64))
                        .is_err()
                };
                let kept = Vec::from_iter((0..rows).filter(is_kept));
                Ok((self.rewrite(&Grid::new(block, rows)?, &kept, &inferred), kept.len()))
            })?;
        }
        self.find_sections(sink, &mut inferred)?;
        let mut doubted = BTreeSet::new();
        for (line, column) in self.uncomputed.iter().filter(|(_, column)| doubted.insert(*column)) {
            if let Some(rule) = self.rules.get(*column).filter(|rule| !rule.is_declared()) {
                inferred[*column].add_doubt(rule, (Doubt::new(Cause::Uncomputed, ""), *line));
            }
        }

        let mut columns = Vec::new();
        let mut nulls = Vec::new();
        for ((rule, json_type), inferred) in self.rules.iter().zip(&self.json_types).zip(inferred) {
            let data = json_type.data_type();
            let is_nested = Kind::of(&data).is_nested() && !rule.is_text();
            let ty = if is_nested { Type::spelled(data) } else { inferred.ty };
            if let Some(convention) = &ty.convention {
                self.conventions.note(rule.name(), convention.clone());
            }
            columns.push(Column {
                name: rule.name().to_owned(),
                ty,
            });
            nulls.push(inferred.nulls);
            warnings.extend(inferred.warnings);
        }
        let nameless = self.first_nameless.unwrap_or(columns.len())..columns.len();
        for column in nameless.rev().take_while(|column| nulls[*column] == rows) {
            columns[column].name.clear();
        }
        Ok((columns, nulls))
    }

    /// Makes text of each float column in which a float would change some number.
    fn prove_floats(&self, sink: &mut dyn Sink, inferred: &mut [Inferred]) -> Result<()> {
        let is_unproven = |column: &usize| inferred[*column].is_unproven_float && !self.rules[*column].is_declared();
        let unproven: Vec<_> = (0..self.width())
            .filter(is_unproven)
            .map(|column| (column, AtomicBool::new(false)))
            .collect();
        if unproven.is_empty() {
            return Ok(());
        }
        sink.review(&|_, block, rows| {
            let grid = Grid::new(block, rows)?;
            for (column, is_lossy) in unproven.iter().filter(|(column, _)| *column < grid.width()) {
                let keeps_digits = |row| inferred[*column].keeps_digits(&self.rules[*column], grid.cell(row, *column));
                if !is_lossy.load(Relaxed) && !(0..rows).all(keeps_digits) {
                    is_lossy.store(true, Relaxed);
                }
            }
            Ok(())
        })?;
        for (column, is_lossy) in unproven {
            if is_lossy.into_inner() {
                inferred[column].keep_as_typed(&self.rules[column], &self.profiles[column]);
            }
        }
        Ok(())
    }

    /// Puts each column in doubt that has one number in two spellings.
    fn find_sections(&self, sink: &mut dyn Sink, inferred: &mut [Inferred]) -> Result<()> {
        let columns = Vec::from_iter((0..self.width()).filter(|column| inferred[*column].may_respell));
        let mut searches = Vec::from_iter(columns.iter().map(|column| (*column, Spellings::new(columns.len()))));
        if !searches.is_empty() {
            sink.each(&mut |block, rows| {
                let grid = Grid::new(block, rows)?;
                for (column, spellings) in searches.iter_mut().filter(|(_, spellings)| spellings.is_open()) {
                    (0..rows).for_each(|row| spellings.see(grid.cell(row, *column)));
                }
                Ok(searches.iter().any(|(_, spellings)| spellings.is_open()))
            })?;
        }
        for (column, spellings) in searches {
            inferred[column].add_sections(&self.rules[column], spellings);
        }
        Ok(())
    }

    fn rewrite(&self, grid: &Grid, rows: &[usize], inferred: &[Inferred]) -> Vec<u8> {
        let bytes = grid.bytes();
        let mut block = Vec::with_capacity(bytes.len());
        let mut scratch = Vec::new();
        let stored = self.rules.iter().zip(inferred).take(grid.width()).enumerate();
        let changing = Vec::from_iter(stored.filter(|(_, (_, inferred))| inferred.rewrites()));
        let missing_cells = self.width().saturating_sub(grid.width());
        for &row in rows {
            // What stands between two cells that change is copied as one piece.
            let mut unchanged = grid.span(row, 0, grid.width());
            for &(column, (rule, inferred)) in &changing {
                let cell = grid.span(row, column, 1);
                lines::push_first(&mut block, &bytes[unchanged.start..], cell.start - unchanged.start);
                unchanged.start = cell.end;
                inferred.rewrite(rule, &bytes[cell], &mut scratch, &mut block);
            }
            lines::push_first(&mut block, &bytes[unchanged.start..], unchanged.len());
            block.resize(block.len() + missing_cells, b',');
            block.push(b'\n');
        }
        block
    }
}
