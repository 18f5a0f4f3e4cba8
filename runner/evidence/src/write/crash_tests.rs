//! Whatever the moment at which a write is cut short or fails, no acknowledged event is lost.

use std::fs;
use std::sync::{Arc, Mutex};

use super::disk::Disk;
use crate::format::chain::Tip;
use crate::payload::{Host, Message, RunStarted};
use crate::*;

fn opening() -> RunStarted {
    let host = Host { os: "os".into(), arch: "arch".into(), kernel: None };
    let (run, command, runner_version) = ("run".into(), "run".into(), "0".into());
    RunStarted {
        format: FORMAT,
        run,
        command,
        runner_version,
        host,
        trials: 0,
        options: Default::default(),
        specs: Vec::new(),
        left_out: Default::default(),
        provenance: None,
        policies: Default::default(),
    }
}

/// Every third goes to a blob. The lengths come from a fixed seed.
fn message(index: usize) -> Payload {
    let length = if index % 3 == 1 { 9000 } else { index * 7919 % 40 };
    Payload::MessageCompleted(Message { text: format!("{index}é{}", "x".repeat(length)) })
}

fn stored(run: &RunDir) -> (Vec<Payload>, Scan) {
    let mut payloads = Vec::new();
    let scanned =
        scan(run, |event| event.payload(&run.blobs()).map(|payload| payloads.extend(payload)))
            .unwrap();
    (payloads, scanned)
}

#[tokio::test]
async fn a_log_cut_at_any_byte_keeps_its_whole_lines_and_goes_on() {
    let store = tempfile::tempdir().unwrap();
    let run = Store::new(store.path()).create_run().unwrap();
    let log = Log::create(run.clone(), Redactor::default(), opening()).await.unwrap();
    for index in 0..3 {
        log.append(message(index)).await;
    }
    log.sync().await.unwrap();
    let (whole, (written, _)) = (fs::read(run.events_path()).unwrap(), stored(&run));
    let first_line = whole.iter().position(|byte| *byte == b'\n').unwrap() + 1;
    for cut in first_line..=whole.len() {
        // A new file, so that no earlier writer's lock is in the way.
        fs::remove_file(run.events_path()).unwrap();
        fs::write(run.events_path(), &whole[..cut]).unwrap();
        let kept = whole[..cut].iter().rposition(|byte| *byte == b'\n').unwrap() + 1;
        let lines = whole[..cut].iter().filter(|byte| **byte == b'\n').count();

        let log = Log::reopen(run.hold().unwrap(), &stored(&run).1, Redactor::default()).unwrap();
        log.append(message(0)).await;
        log.sync().await.unwrap();
        assert_eq!(stored(&run).0, [&written[..lines], &[message(0)]].concat(), "cut at {cut}");
        let aside = run
            .path()
            .join(format!("torn-{lines}-{}", sha256_hex(&whole[kept..cut]).split_at(8).0));
        assert_eq!(fs::read(aside).unwrap_or_default(), &whole[kept..cut], "cut at {cut}");
    }
}

/// What a power cut would leave, and what it would not.
#[derive(Default)]
struct Platter {
    operations_left: usize,
    lines: Vec<u8>,
    synced_bytes: usize,
    blobs: Vec<(Digest, Vec<u8>)>,
    synced_blobs: usize,
}

struct FailingDisk(Arc<Mutex<Platter>>);

impl FailingDisk {
    fn operate(
        &self,
        work: impl FnOnce(&mut Platter),
        half_done: impl FnOnce(&mut Platter),
    ) -> Result<(), Error> {
        let mut platter = self.0.lock().unwrap();
        // Only the one operation fails, so that a writer which carried on would be caught.
        let fails = platter.operations_left == 0;
        platter.operations_left = platter.operations_left.wrapping_sub(1);
        if fails {
            half_done(&mut platter);
            return Err(Error::io("disk".as_ref())(std::io::ErrorKind::StorageFull.into()));
        }
        work(&mut platter);
        Ok(())
    }
}

impl Disk for FailingDisk {
    fn put_blob(&mut self, name: Digest, bytes: &[u8]) -> Result<(), Error> {
        self.operate(|platter| platter.blobs.push((name, bytes.to_vec())), |_| {})
    }

    fn sync_blobs(&mut self) -> Result<(), Error> {
        self.operate(|platter| platter.synced_blobs = platter.blobs.len(), |_| {})
    }

    fn append(&mut self, lines: &[u8]) -> Result<(), Error> {
        self.operate(
            |platter| platter.lines.extend(lines),
            |platter| platter.lines.extend(&lines[..lines.len() / 2]),
        )
    }

    fn sync_lines(&mut self) -> Result<(), Error> {
        self.operate(|platter| platter.synced_bytes = platter.lines.len(), |_| {})
    }
}

#[tokio::test]
async fn each_write_and_sync_can_fail_without_losing_an_acknowledged_event() {
    let events: Vec<Payload> =
        [Payload::RunStarted(opening())].into_iter().chain((0..6).map(message)).collect();
    for failing in 0.. {
        let store = tempfile::tempdir().unwrap();
        let run = Store::new(store.path()).create_run().unwrap();
        let platter =
            Arc::new(Mutex::new(Platter { operations_left: failing, ..Platter::default() }));
        let log = Log::start(
            run.clone(),
            FailingDisk(platter.clone()),
            Tip::default(),
            Redactor::default(),
        )
        .unwrap();
        let mut answers = Vec::new();
        for event in &events {
            log.append(event.clone()).await;
            answers.push(log.sync().await.is_ok());
        }
        let acknowledged = answers.iter().take_while(|ok| **ok).count();
        assert!(
            !answers[acknowledged..].contains(&true),
            "operation {failing}: a failure is final"
        );

        let platter = platter.lock().unwrap();
        for (name, bytes) in &platter.blobs[..platter.synced_blobs] {
            fs::write(run.blobs().path(*name), bytes).unwrap();
        }
        // A power cut may keep none of the unsynced lines, or all.
        for length in [platter.synced_bytes, platter.lines.len()] {
            fs::write(run.events_path(), &platter.lines[..length]).unwrap();
            assert!(stored(&run).0.starts_with(&events[..acknowledged]), "operation {failing}");
        }
        if acknowledged == events.len() {
            return assert!(failing > 3 * events.len());
        }
    }
}
