//! A log is refused, or else it can be read and gone on with, and loses no whole line.

#![no_main]

use proofmark_evidence::{Error, Log, Payload, Redactor, Store, scan, sha256_hex};

/// Gives each line the `seq` and `prev` that it would otherwise never have.
fn chained(input: &[u8]) -> Vec<u8> {
    let (mut log, mut prev) = (Vec::new(), "0".repeat(64));
    for (seq, rest) in input.split_inclusive(|byte| *byte == b'\n').enumerate() {
        let line = [format!(r#"{{"seq":{seq},"prev":"{prev}","#).as_bytes(), rest].concat();
        prev = sha256_hex(&line[..line.len() - 1]);
        log.extend(line);
    }
    log
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let run = Store::new(folder.path()).create_run().unwrap();
    std::fs::write(run.events_path(), chained(input)).unwrap();
    let read = || {
        scan(&run, |event| {
            let _ = (event.payload(&run.blobs()), event.inflated_raw(&run.blobs()));
            Ok::<_, Error>(())
        })
    };
    let Some(before) = read().ok().filter(|scanned| scanned.events > 0) else { return };
    let log = Log::reopen(run.hold().unwrap(), &before, Redactor::new([])).unwrap();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        log.append(Payload::warning("run", "more")).await;
        log.sync().await.unwrap();
    });
    let after = read().unwrap();
    assert_eq!(
        (after.events, after.torn_bytes, after.totals),
        (before.events + 1, 0, before.totals)
    );
});
