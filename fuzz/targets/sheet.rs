//! The XML of a sheet, in a workbook that is sound otherwise. A mutated zip would seldom pass its checksums.

#![no_main]

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

const RELATIONS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";

fn zipped(parts: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for (name, content) in parts {
        zip.start_file(*name, stored).unwrap();
        zip.write_all(content).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

fn xlsx(sheet: &[u8]) -> Vec<u8> {
    let relation = |kind, target| {
        format!(r#"<Relationships><Relationship Id="r" Type="{RELATIONS}/{kind}" Target="{target}"/></Relationships>"#)
    };
    let book = format!(r#"<workbook xmlns:r="{RELATIONS}"><sheets><sheet name="a" r:id="r"/></sheets></workbook>"#);
    let styles =
        r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/><xf numFmtId="46"/></cellXfs></styleSheet>"#;
    zipped(&[
        ("[Content_Types].xml", b"<Types/>"),
        ("_rels/.rels", relation("officeDocument", "xl/workbook.xml").as_bytes()),
        ("xl/workbook.xml", book.as_bytes()),
        (
            "xl/_rels/workbook.xml.rels",
            relation("worksheet", "worksheets/sheet1.xml").as_bytes(),
        ),
        ("xl/styles.xml", styles.as_bytes()),
        (
            "xl/sharedStrings.xml",
            b"<sst><si><t>name</t></si><si><t>Total</t></si></sst>",
        ),
        ("xl/worksheets/sheet1.xml", sheet),
    ])
}

fn ods(content: &[u8]) -> Vec<u8> {
    zipped(&[
        ("mimetype", b"application/vnd.oasis.opendocument.spreadsheet"),
        ("META-INF/manifest.xml", b"<manifest:manifest/>"),
        ("content.xml", content),
    ])
}

// The library may panic on such a file, which the reader catches. libFuzzer's hook would abort first.
libfuzzer_sys::fuzz_target!(init: drop(std::panic::take_hook()), |xml: &[u8]| {
    let book = if xml.starts_with(b"<office") { ods(xml) } else { xlsx(xml) };
    joind_fuzz::read(&book, &[], 1 << 18);
});
