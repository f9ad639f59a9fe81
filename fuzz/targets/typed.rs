//! A damaged Avro, Arrow, Parquet or zip file is refused, in bounded time and memory.

#![no_main]

// The libraries may panic on such a file, which the reader catches. libFuzzer's hook would abort first.
libfuzzer_sys::fuzz_target!(init: drop(std::panic::take_hook()), |file: &[u8]| {
    joind_fuzz::read(file, &[], 1 << 18);
});
