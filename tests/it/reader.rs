//! Our reader of delimited text against the `csv` crate, with a chunk boundary at every place.

use std::fs::File;
use std::io::Read;

use joind::formats::packed::Packing;
use joind::formats::read::{self, Limits, Reject, Revisit, Sink};
use joind::model::Result;
use joind::model::read_options::ReadOptions;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[derive(Default)]
struct Lines(Vec<u8>);

impl Sink for Lines {
    fn push(&mut self, block: &[u8], _: usize) -> Result<()> {
        self.0.extend_from_slice(block);
        Ok(())
    }

    fn reject(&mut self, row: Reject) -> Result<()> {
        panic!("line {} was skipped", row.line)
    }

    fn review(&mut self, _: Revisit<()>) -> Result<()> {
        unreachable!("text needs no second look")
    }

    fn each(&mut self, _: &mut dyn FnMut(&[u8], usize) -> Result<bool>) -> Result<()> {
        unreachable!("text needs no second look")
    }

    fn replace(&mut self, _: Revisit<(Vec<u8>, usize)>) -> Result<()> {
        unreachable!("text is never converted")
    }

    fn spool(&mut self, _: &mut dyn Read) -> Result<File> {
        unreachable!("text is read in one pass")
    }
}

fn parse(bytes: &[u8], delimiter: u8) -> Vec<csv::StringRecord> {
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .delimiter(delimiter)
        .from_reader(bytes);
    reader.into_records().map(|record| record.unwrap()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 120, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Default::default() })]

    #[test]
    fn reads_what_the_csv_crate_reads(
        rows in prop::collection::vec(["x[ab]?", "[a-c,;\t\"\r\n é€]{0,9}", "[a-c1]{0,30}"], 1..9),
        delimiter in prop::sample::select(vec![b',', b';', b'\t']),
        ending in prop::sample::select(vec![csv::Terminator::CRLF, csv::Terminator::Any(b'\n'), csv::Terminator::Any(b'\r')]),
        style in prop::sample::select(vec![csv::QuoteStyle::Necessary, csv::QuoteStyle::Always]),
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).terminator(ending).quote_style(style).from_writer(Vec::new());
        rows.iter().for_each(|row| writer.write_record(row).unwrap());
        let file = writer.into_inner().unwrap();
        let mut options = ReadOptions::default();
        for (name, value) in [("delimiter", &*char::from(delimiter).to_string()), ("columns", "a,b,c"), ("trim", "false"), ("infer", "false")] {
            options.set(name, value).unwrap();
        }
        for block_bytes in 1..=file.len() {
            let (limits, mut lines) = (Limits { upload: u64::MAX, memory: u64::MAX, threads: 2, block_bytes, packing: Packing::Quick }, Lines::default());
            read::read(&mut &file[..], &options, limits, &mut lines).unwrap();
            prop_assert_eq!(parse(&lines.0, b','), parse(&file, delimiter), "in chunks of {}", block_bytes);
        }
    }
}
