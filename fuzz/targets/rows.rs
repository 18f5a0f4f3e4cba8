//! A dataset is refused with a message, or else each of its cases can be made.

#![no_main]

use proofmark_spec::Loader;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let name =
        if input.starts_with(b"{") || input.starts_with(b"[") { "rows.json" } else { "rows.csv" };
    let path = folder.path().join("suite.yaml");
    std::fs::write(folder.path().join(name), input).unwrap();
    std::fs::write(
        &path,
        format!("cases: [{{dataset: {name}, id: '{{{{ id }}}}', prompt: '{{{{ text }}}}'}}]"),
    )
    .unwrap();
    match Loader::new(Default::default(), proofmark_spec::HostEnv::capture()).suite(&path) {
        Ok(suite) => assert!((0..suite.cases.len()).all(|case| suite.cases.get(case).is_ok())),
        Err(problem) => assert!(problem.to_string().contains(name)),
    }
});
