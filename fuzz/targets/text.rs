//! Delimited text and JSON give the same rows, wherever they are cut into chunks.

#![no_main]

const OPTIONS: [&[(&str, &str)]; 8] = [
    &[],
    &[("on_bad_row", "skip")],
    &[("delimiter", "::"), ("quote", "'")],
    &[("trim", "false"), ("skip_footer", "1")],
    &[("columns", "a,b"), ("type.a", "decimal"), ("type.b", "date")],
    &[("decimal", ","), ("date_format", "%d/%m/%y"), ("null", "-")],
    &[("format", "json")],
    &[("format", "json"), ("on_bad_row", "skip")],
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, file @ ..] = data else { return };
    let read = |block_bytes| joind_fuzz::read(file, OPTIONS[usize::from(choice % 8)], block_bytes);
    assert_eq!(read(usize::from(choice / 8) + 1), read(1 << 18));
});
