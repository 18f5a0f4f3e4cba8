#![no_main]

libfuzzer_sys::fuzz_target!(|line: &str| {
    proofmark_evidence::assert_skimmed_as_parsed(line);
});
