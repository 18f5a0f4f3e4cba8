//! A run as an in-toto statement of a test result, and that in a DSSE envelope.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use proofmark_evidence::{Digest, Error, Run, RunDir, Signer, Status};
use serde_json::{Value, json};

use crate::render::output::{lock_directory, remove_file, write_file};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

/// Writes the statement, its bare predicate and, with a key, its envelope. Returns the last of
/// these. `is_green` is whether the run exited 0.
pub fn write(
    (directory, run): (&RunDir, &Run),
    is_green: bool,
    signer: Option<&Signer>,
    out: &Path,
) -> Result<PathBuf, Error> {
    let predicate = predicate(run, is_green);
    let statement = json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": subjects(run, Digest::of(&fs_err::read(directory.seal_path())?)),
        "predicateType": "https://in-toto.io/attestation/test-result/v0.1",
        "predicate": predicate,
    });
    let text = |value: &Value| format!("{value:#}\n");
    let _lock = lock_directory(out)?;
    let save = |name: &str, value: &Value| {
        let path = out.join(name);
        write_file(&path, |file| file.write_all(text(value).as_bytes())).map(|()| path)
    };
    // An earlier run's envelope must not stand beside this one's statement.
    remove_file(&out.join("in-toto.dsse.json"))?;
    save("in-toto.predicate.json", &predicate)?;
    let written = save("in-toto.json", &statement)?;
    signer.map_or(Ok(written), |signer| {
        save("in-toto.dsse.json", &envelope(&text(&statement), signer))
    })
}

/// The commit is a subject only if it is known to be what was tested. A regrade's checks may be of
/// another.
fn subjects(run: &Run, seal: Digest) -> Vec<Value> {
    let clean =
        run.provenance.as_ref().filter(|it| it.dirty == Some(false) && run.command != "regrade");
    let source = clean.and_then(|it| {
        let name = it.repository.as_deref().unwrap_or("source");
        Some(json!({"name": name, "digest": {"gitCommit": it.commit.as_ref()?}}))
    });
    source.into_iter().chain([json!({"name": "seal.json", "digest": {"sha256": seal}})]).collect()
}

fn predicate(run: &Run, is_green: bool) -> Value {
    let result = match (is_green, run.totals.pass == run.totals.trials()) {
        (false, _) => "FAILED",
        (true, false) => "WARNED",
        (true, true) => "PASSED",
    };
    let named = |wanted: &[Status]| {
        Vec::from_iter(
            run.trials.iter().filter(|it| wanted.contains(&it.end.status)).map(|it| &it.id),
        )
    };
    let file = |(name, digest): (String, String)| json!({"name": if name.is_empty() { "prompt" } else { &name }, "digest": {"sha256": digest}});
    let graders = run.manifest.graders.iter().flatten();
    let graders =
        graders.map(|(name, digest)| json!({"name": name, "digest": {"proofmark": digest}}));
    let repeated = run.trials.iter().filter(|trial| run.sampled_in(trial).is_some()).count();
    let own = json!({
        "name": format!("run {}", run.id),
        "digest": {"proofmark": run.scan.head},
        "annotations": {
            "command": run.command_line(), "totals": run.totals, "repeatedTrials": repeated,
            "casesLeftOut": run.left_out.values().map(Vec::len).sum::<usize>(),
        },
    });
    let configuration = run.origin().specs.into_iter().map(file).chain(graders).chain([own]);
    let mut predicate = json!({
        "result": result,
        "configuration": Vec::from_iter(configuration),
        "passedTests": named(&[Status::Pass]),
        "warnedTests": [],
        "failedTests": named(&[Status::Fail, Status::Timeout]),
    });
    if let Some(url) = run.provenance.as_ref().and_then(|it| it.ci.as_ref()?.url.as_deref()) {
        predicate["url"] = url.into();
    }
    predicate
}

fn envelope(payload: &str, signer: &Signer) -> Value {
    let signed =
        format!("DSSEv1 {} {PAYLOAD_TYPE} {} {payload}", PAYLOAD_TYPE.len(), payload.len());
    let signature = BASE64_STANDARD.encode(signer.signature_of(signed.as_bytes()));
    json!({
        "payloadType": PAYLOAD_TYPE,
        "payload": BASE64_STANDARD.encode(payload),
        "signatures": [{"keyid": signer.public_key().id(), "sig": signature}],
    })
}
