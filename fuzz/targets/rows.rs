//! The `rows` of a job, once the request has been found to be JSON.

#![no_main]

libfuzzer_sys::fuzz_target!(|json: &str| {
    if serde_json::from_str::<serde_json::Value>(json).is_ok() {
        joind_fuzz::read_rows(json.trim());
    }
});
