//! Our reader of delimited text against the `csv` crate and against itself, with a chunk boundary at every place.

use joind::formats::read;
use joind::model::read_options::ReadOptions;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::memory_sink::MemorySink;

/// The stored lines, or why the file is refused.
fn stored(file: &[u8], options: &ReadOptions, block_bytes: usize) -> Result<String, String> {
    let mut sink = MemorySink::default();
    sink.read(file, options, block_bytes)
        .map_err(|error| error.to_string())?;
    Ok(sink.lines())
}

#[test]
fn the_rows_that_are_no_data_do_not_depend_on_the_chunks() {
    let files = [
        "a|b|c\nx|y|z\n-|---\nu|v|w\n",
        "a,b,c\nx,y,z\n,-,---\nu,v,w\n",
        "name,n,m\nAda,1,2\n,2\nBo",
        "id,name\n1,Ada\n2,Bo\nExported on Monday\nPage 1 of 1\n",
        "name,town\nAda,Oslo\nBo,Lund\n\nExported on Monday,\n",
        "shop,sold\nA,5\nB,7\nNorth Total:,12\nC,1\nD,2\nSouth Total:,3\nE,9\n",
        "region,shop,sold\nN,A,5\nN,B,7\n ,Total,12\nS,C,1\nS,D,2\n ,Total,3\nW,E,9\n",
    ];
    let options = ReadOptions::default();
    for file in files {
        let whole = stored(file.as_bytes(), &options, read::BLOCK_BYTES);
        for block_bytes in 1..file.len() {
            assert_eq!(
                stored(file.as_bytes(), &options, block_bytes),
                whole,
                "{file:?} by {block_bytes}"
            );
        }
    }
}

#[test]
fn notes_below_a_long_table_are_found_in_two_chunks() {
    let rows = String::from_iter((10_000..20_000).map(|id| format!("{id},Ada\n")));
    let file = format!("id,name\n{rows}Exported on Monday\nPage 1 of 1\n");
    for block_bytes in [rows.len(), rows.len() + "Exported on Monday\n".len(), 5_000] {
        assert!(
            stored(file.as_bytes(), &ReadOptions::default(), block_bytes).unwrap() == rows,
            "{block_bytes}"
        );
    }
}

#[test]
fn local_spellings_are_stored_plain_wherever_a_chunk_ends() {
    let file = "\"id\";\"Ort\";\"Betrag\";\"Tag\";\"Notiz\"\r\n\
                1;\"Köln\";\"1.234,50\";31.01.2026;\"a note that is long, and has a comma\"\r\n\
                2;Halle, Saale;9.876,50;30.01.2026;\"a note that is long; it has none\"\r\n\
                3;\" Ulm\";-0,05;1.2.2026;\r\n\
                4;\"\";1.000;;\"say \"\"no\"\"\"\r\n\
                5;Bonn ;7,25-;NA;x\r\n";
    let plain = "1,Köln,1234.50,2026-01-31,\"a note that is long, and has a comma\"\n\
                 2,\"Halle, Saale\",9876.50,2026-01-30,a note that is long; it has none\n\
                 3,\" Ulm\",-0.05,2026-02-01,\n\
                 4,,1000,,\"say \"\"no\"\"\"\n\
                 5,Bonn,-7.25,,x\n";
    for block_bytes in 1..=file.len() {
        assert_eq!(
            stored(file.as_bytes(), &ReadOptions::default(), block_bytes).unwrap(),
            plain,
            "{block_bytes}"
        );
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
            let lines = stored(&file, &options, block_bytes).unwrap();
            prop_assert_eq!(parse(lines.as_bytes(), b','), parse(&file, delimiter), "in chunks of {}", block_bytes);
        }
    }
}
