#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| proofmark_model::fuzz_stream(input));
