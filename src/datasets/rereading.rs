//! Reads a dataset's stored cells again: with the read options of a `PATCH`, or to find the readings and doubts of a
//! dataset that an earlier format stored.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::engine::Engine;
use crate::formats::infer::{self, ColumnRule, FileHabits, FileKind, Inferred, Profile, Spellings};
use crate::formats::lines::Grid;
use crate::model::conventions::Convention;
use crate::model::dataset::{Dataset, Table};
use crate::model::doubt::{Cause, Doubt};
use crate::model::error::quoted;
use crate::model::read_options::{InputFormat, ReadOptions, ReadUsed};
use crate::model::{Code, Column, Kind, Result, Type, Warning, WarningCode};
use crate::runtime::stop::Stop;
use crate::storage::FilePin;

/// One column that is read again.
struct Reread {
    position: usize,
    rule: ColumnRule,
    inferred: Inferred,
}

pub struct Rereader<'a> {
    pub engine: &'a Engine,
    pub stop: &'a Stop,
    pub dataset: Dataset,
    pub table: Table,
}

impl Rereader<'_> {
    fn rule(&self, column: &Column, options: &ReadOptions) -> ColumnRule {
        let names = Vec::from_iter(self.table.names().map(String::from));
        let has_open_mark = |doubt: &Doubt| matches!(doubt.cause, Cause::Mark { .. });
        let has_semicolons = self.dataset.read.delimiter.as_deref() == Some(";") && column.ty.kind() == Kind::Text;
        let file_kind = match self.dataset.read.format {
            Some(InputFormat::Json) => FileKind::Tagged,
            _ if has_semicolons || column.ty.doubts.iter().any(has_open_mark) => FileKind::Semicolons,
            _ => FileKind::Commas,
        };
        ColumnRule::new(&column.name, &names, options, file_kind)
    }

    fn infer(&self, rules: Vec<(usize, ColumnRule)>) -> Result<Vec<Reread>> {
        let read = &self.dataset.read;
        let next_line = AtomicU64::new(1 + read.skip_rows.unwrap_or(0) + u64::from(read.header == Some(true)));
        let tally = |grid: &Grid| {
            let first_line = next_line.fetch_add(grid.rows() as u64, Relaxed);
            let profile = |(position, rule): &(usize, ColumnRule)| {
                let is_string =
                    read.format == Some(InputFormat::Json) && self.table.columns[*position].ty.kind() == Kind::Text;
                Profile::of_column(rule, grid, *position, is_string, &|row| first_line + row as u64)
            };
            Ok(Vec::from_iter(rules.iter().map(profile)))
        };
        let mut profiles = vec![Profile::default(); rules.len()];
        if !rules.is_empty() {
            self.engine.convert_rows(&self.table, self.stop, tally, |later| {
                profiles
                    .iter_mut()
                    .zip(later)
                    .for_each(|(profile, later)| profile.merge(later));
                Ok(())
            })?;
        }
        let habits = FileHabits::of(rules.iter().map(|(_, rule)| rule).zip(&profiles));
        let reread = |((position, rule), profile): ((usize, ColumnRule), &Profile)| {
            let inferred = infer::infer_in_file(&rule, profile, &habits)?;
            Ok(Reread {
                position,
                rule,
                inferred,
            })
        };
        let mut columns = rules
            .into_iter()
            .zip(&profiles)
            .map(reread)
            .collect::<Result<Vec<_>>>()?;
        self.find_sections(&mut columns)?;
        Ok(columns)
    }

    fn find_sections(&self, columns: &mut [Reread]) -> Result<()> {
        let mut searched = Vec::from_iter(columns.iter_mut().filter(|column| column.inferred.may_respell));
        if searched.is_empty() {
            return Ok(());
        }
        let searches = parking_lot::Mutex::new(Vec::from_iter(searched.iter().map(|_| Spellings::new(searched.len()))));
        let search = |grid: &Grid| {
            for (column, spellings) in searched.iter().zip(searches.lock().iter_mut()) {
                (0..grid.rows()).for_each(|row| spellings.see(grid.cell(row, column.position)));
            }
            Ok(())
        };
        self.engine.convert_rows(&self.table, self.stop, search, Ok)?;
        for (column, spellings) in searched.iter_mut().zip(searches.into_inner()) {
            column.inferred.add_sections(&column.rule, spellings);
        }
        Ok(())
    }

    /// Gives the columns the readings and doubts of their cells, none of which changes.
    pub fn review(mut self) -> Result<(Dataset, Table)> {
        let read = &self.dataset.read;
        let was_inferred = read.other.get("infer") != Some(&false.into());
        let is_converted = |name: &String| {
            let mut warnings = self.dataset.warnings.iter();
            warnings.any(|warning| warning.code == WarningCode::Converted && warning.column.as_ref() == Some(name))
        };
        let as_stored = ReadOptions {
            keeps_cells: true,
            ..ReadOptions::default()
        };
        let rule = |(position, column): (usize, &Column)| {
            let is_typed_number = column.ty.kind().is_number() && matches!(read.format, Some(InputFormat::Csv) | None);
            let rule = match column.ty.kind() {
                _ if !was_inferred || !column.ty.spelled || column.ty.declared || column.ty.empty => return None,
                Kind::Text => self.rule(column, &as_stored),
                Kind::Decimal | Kind::Float if is_typed_number && !is_converted(&column.name) => {
                    self.rule(column, &ReadOptions::default())
                }
                _ => return None,
            };
            Some((position, rule))
        };
        let rules = self.table.columns.iter().enumerate().filter_map(rule).collect();
        let reread = self.infer(rules)?;
        for column in self.table.columns.iter_mut().filter(|column| column.ty.spelled) {
            column.ty.convention = self.dataset.conventions.of(&column.name).cloned();
        }
        for Reread { position, inferred, .. } in reread {
            let Column { name, ty } = &mut self.table.columns[position];
            if ty.kind() == Kind::Text || inferred.ty.rivalry().is_some() {
                *ty = inferred.ty;
            } else {
                ty.doubts = inferred.ty.doubts;
            }
            let stored = self.table.segments.iter_mut().flat_map(|segment| &mut segment.columns);
            stored
                .filter(|own| own.name == *name)
                .for_each(|own| own.ty.doubts.clone_from(&ty.doubts));
        }
        self.dataset.columns.clone_from(&self.table.columns);
        self.dataset.is_reviewed = true;
        self.dataset
            .warnings
            .retain(|warning| warning.code != WarningCode::AmbiguousValues);
        self.dataset.update_warnings(Vec::new());
        Ok((self.dataset, self.table))
    }

    /// A column that was converted has lost its spelling. A setting for it must agree with how it was read.
    fn without_settled(&self, mut options: ReadOptions) -> Result<ReadOptions> {
        for Column { name, ty } in self
            .table
            .columns
            .iter()
            .filter(|column| column.ty.kind() != Kind::Text)
        {
            let Some(read_as) = ty.convention.as_ref().filter(|own| **own != Convention::DecimalPoint) else {
                continue;
            };
            let is_own = |key: &String| key.to_lowercase() == name.to_lowercase();
            let marks = options.decimal.named.extract_if(.., |key, _| is_own(key));
            let marks = marks.map(|(_, mark)| {
                if mark == ',' {
                    Convention::DecimalComma
                } else {
                    Convention::DecimalPoint
                }
            });
            let patterns = options.date_format.named.extract_if(.., |key, _| is_own(key));
            let mut given = marks.chain(patterns.map(|(_, pattern)| Convention::Pattern(pattern)));
            if given.any(|given| Convention::of_both(Some(&given), Some(read_as)) == Some(Convention::Mixed)) {
                return Err(Code::BadValue.because(format!(
                    "{} was read in another way, and is stored in the plain form. Upload its file again with this option.",
                    quoted(name)
                )));
            }
        }
        Ok(options)
    }

    /// Reads the columns that `options` name as they say, and drops the cells that `null` names from all columns.
    pub fn settle(mut self, options: &ReadOptions) -> Result<(Dataset, Table, FilePin)> {
        infer::check_names(options, &Vec::from_iter(self.table.names().map(String::from)))?;
        let options = &self.without_settled(options.clone())?;
        let only_nulls = ReadOptions {
            all_text: true,
            ..options.clone()
        };
        let may_change = |doubt: &Doubt| matches!(doubt.cause, Cause::OddCells { .. } | Cause::NullWord);
        let is_named = |rule: &ColumnRule| rule.is_strict() || rule.is_declared();
        let rule = |(position, column): (usize, &Column)| {
            let is_retyped = column.ty.doubts.iter().any(may_change);
            let rule = self.rule(column, if is_retyped { options } else { &only_nulls });
            let has_cells = column.ty.spelled && !column.ty.kind().is_nested() || column.ty.kind() == Kind::Text;
            (is_named(&rule) || has_cells && !options.nulls.is_empty()).then_some((position, rule))
        };
        let rules = self.table.columns.iter().enumerate().filter_map(rule).collect();
        let mut reread = self.infer(rules)?;
        reread.retain(|column| is_named(&column.rule) || column.inferred.drops_named_nulls());

        let mut columns = self.table.columns.clone();
        let mut warnings: Vec<Warning> = Vec::new();
        for Reread {
            position,
            rule,
            inferred,
        } in &mut reread
        {
            let Column { name, ty } = &mut columns[*position];
            if !is_named(rule) && !ty.doubts.iter().any(may_change) {
                continue;
            }
            let is_of_the_file = |doubt: &Doubt| matches!(doubt.cause, Cause::Uncomputed | Cause::Lacking(_));
            let kept = ty
                .doubts
                .iter()
                .filter(|doubt| is_of_the_file(doubt) && !rule.is_declared());
            *ty = Type {
                doubts: kept.chain(&inferred.ty.doubts).cloned().collect(),
                ..inferred.ty.clone()
            };
            self.dataset.conventions.forget(name);
            ty.convention
                .iter()
                .for_each(|shown| self.dataset.conventions.note(name, shown.clone()));
            let is_outdated = |old: &Warning| {
                matches!(
                    old.code,
                    WarningCode::AmbiguousValues | WarningCode::MixedType | WarningCode::TypeWidened
                ) && old.column.as_ref() == Some(name)
            };
            self.dataset.warnings.retain(|old| !is_outdated(old));
            warnings.append(&mut inferred.warnings);
        }
        let positions = Vec::from_iter(reread.iter().map(|column| column.position));
        let rewrite = |index: usize, cell: &[u8], out: &mut Vec<u8>| {
            reread[index].inferred.rewrite_text(&reread[index].rule, cell, out)
        };
        let (table, pin) = self
            .engine
            .respelled(&self.table, &columns, &positions, &rewrite, self.stop)?;
        let mut dataset = self.dataset.refilled(&table);
        dataset.read.other.extend(ReadUsed::given(options).other);
        dataset.update_warnings(warnings);
        Ok((dataset, table, pin))
    }
}
