//! Evidence as an outsider checks it, and the replay of real agents.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::readers::read_with_others;
use crate::support::{Project, Provider, Response, Wire, assert_contains, repository};
use crate::{blocks, clean_path, project};

fn sh(project: &Project, script: &str) -> Result<String, String> {
    let output = Command::new("sh")
        .args(["-ec", script])
        .current_dir(project.path(""))
        .env("PATH", clean_path())
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() { Ok(said) } else { Err(said) }
}

/// Writes `prev` anew all down the log, and the seal to match, as a forger would.
fn rechain(project: &Project, run: &str, from: &str, to: &str) {
    let mut head = "0".repeat(64);
    let relinked: String = project
        .read(&format!("{run}/events.jsonl"))
        .replace(from, to)
        .lines()
        .map(|line| {
            let at = line.find("\"prev\":\"").unwrap() + 8;
            let line = format!("{}{head}{}", &line[..at], &line[at + 64..]);
            head = proofmark_evidence::sha256_hex(line.as_bytes());
            line + "\n"
        })
        .collect();
    let mut seal: Value = serde_json::from_str(&project.read(&format!("{run}/seal.json"))).unwrap();
    seal["head"] = head.into();
    project
        .write(&format!("{run}/events.jsonl"), relinked)
        .write(&format!("{run}/seal.json"), seal);
}

#[test]
fn openssl_and_the_manuals_recipe_accept_a_signed_run_and_no_forgery() {
    let project = project();
    sh(&project, "for k in key other; do openssl genpkey -algorithm ed25519 -out $k.pem; openssl pkey -in $k.pem -pubout -out $k.pub; done").unwrap();
    let suite = repository("specs/quickstart.yaml");
    project.proofmark(&["run", &suite, "--sign-key", "key.pub"]).exits(2);
    let run = project
        .proofmark(&["run", &suite, "--sign-key", "key.pem"])
        .exits(0)
        .run_directory()
        .display()
        .to_string();
    let recipe = blocks("docs/evidence.md", "sh")
        .into_iter()
        .find(|block| block.contains("pkeyutl"))
        .unwrap();
    let by_hand = || sh(&project, &format!("cp key.pub {run}/public.pem; cd {run}\n{recipe}"));
    let verify = |key: &str| project.proofmark(&["verify", "latest", "--public-key", key]);
    assert_contains(&by_hand().unwrap(), "Signature Verified Successfully");
    verify("key.pub").exits(0);
    verify("other.pub").exits(4);

    let log = project.read(&format!("{run}/events.jsonl"));
    project.write(&format!("{run}/events.jsonl"), log.replace("Fixed it.", "Broke it."));
    assert!(!by_hand().unwrap_err().contains("Signature"));
    rechain(&project, &run, "Broke it.", "Mended it.");
    project.proofmark(&["verify", "latest"]).exits(0);
    verify("key.pub").exits(4);
    assert_contains(&by_hand().unwrap_err(), "Signature Verification Failure");
    fs::remove_file(format!("{run}/seal.sig")).unwrap();
    assert_contains(&verify("key.pub").exits(4).stderr, "not signed");
}

#[test]
fn the_manuals_test_vector_verifies() {
    let (project, vector) = (project(), blocks("docs/evidence.md", "json"));
    project.write("vector/events.jsonl", &vector[0]).write("vector/seal.json", &vector[1]);
    project.proofmark(&["verify", "vector"]).exits(0);
}

#[test]
fn outside_readers_take_the_exports_and_queries_of_real_trials() {
    let project = project();
    let suite = repository("specs/repair.yaml");
    let outcome = project.proofmark(&["run", &suite, "--runtime", "claude-code,codex"]).exits(0);
    for format in ["atif", "otlp"] {
        project.proofmark(&["export", "latest", "--format", format]).exits(0);
    }
    let read = read_with_others(&project, &["exports", ".proofmark/reports"]);
    let tokens = |runtime: &str| outcome.runtime(runtime).summary["usage"]["input_tokens"].clone();
    let trajectory = |runtime: &str| json!({"agent": runtime, "calls": 5, "results": 5, "prompt_tokens": tokens(runtime)});
    assert_eq!(read["atif"], json!([trajectory("claude-code"), trajectory("codex")]));
    assert_eq!(
        read["otlp"]["operations"],
        json!({"invoke_agent": 2, "chat": 12, "execute_tool": 10})
    );
    assert_eq!(
        read["otlp"]["input_tokens"],
        tokens("claude-code").as_u64().unwrap() + tokens("codex").as_u64().unwrap()
    );

    let queries = blocks("docs/reports.md", "sql");
    assert!(queries.len() >= 4);
    let failing = json!({"cases": [{"id": "a", "prompt": "Go.", "script": [{"say": "No."}], "checks": [{"output_contains": "Yes"}]}]});
    project.run_with(failing, &["--out", "reports/second"]).exits(1);
    project
        .proofmark(&["report", outcome.summary["run"].as_str().unwrap(), "--out", "reports/first"])
        .exits(0);
    for query in queries {
        assert!(read_with_others(&project, &["query", &query]).as_u64() > Some(0), "{query}");
    }
}

#[test]
fn real_agents_replay_to_the_same_verdicts_with_the_provider_gone() {
    let runtimes = "builtin,claude-code,codex";
    let statuses = |outcome: &crate::support::Outcome| {
        outcome.trials().iter().map(|trial| trial.summary["status"].clone()).collect::<Vec<_>>()
    };
    // A script makes the tool calls, with paths into a workspace that the replay does not have.
    let project = project();
    project.proofmark(&["run", &repository("specs/repair.yaml"), "--runtime", runtimes]).exits(0);
    for trial in project.proofmark(&["run", "--replay", "latest"]).exits(0).trials() {
        assert_eq!(trial.changes(), ["added CHANGES.txt", "modified calc.sh"]);
    }

    let gone = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let closed = gone.clone();
    let provider =
        Provider::start(move |request| match closed.load(std::sync::atomic::Ordering::SeqCst) {
            true => Response::error(401, "shut down"),
            false => Response::text(
                request.wire(),
                if matches!(request.wire(), Wire::Chat) {
                    &["Forty-one."]
                } else {
                    &["Forty-", "two."]
                },
            ),
        });
    let declared = json!({"wire": ["chat", "responses", "anthropic"], "base_url": provider.url, "key_env": "LOCAL_KEY"});
    let case = json!({"id": "a", "prompt": "What is the answer?", "checks": [{"output_contains": "Forty-two."}]});
    let project = project.env("LOCAL_KEY", "a-paid-for-key");
    let recorded = project
        .run_with(
            json!({"providers": {"local": declared}, "cases": [case]}),
            &["--runtime", runtimes, "--model", "local/m"],
        )
        .exits(1);
    gone.store(true, std::sync::atomic::Ordering::SeqCst);
    let served = provider.requests().len();
    let replayed = project
        .env("LOCAL_KEY", "")
        .proofmark(&["run", "suite.yaml", "--replay", "latest"])
        .exits(1);
    assert_eq!(statuses(&recorded), ["fail", "pass", "pass"]);
    assert_eq!((statuses(&replayed), provider.requests().len()), (statuses(&recorded), served));
}

#[test]
fn a_full_disk_is_exit_4_and_what_was_written_is_still_readable() {
    let project = project();
    project.write("suite.yaml", json!({"repeats": 2000, "cases": [{"id": "a", "prompt": "Go.", "script": [{"say": "Done."}]}]}));
    let script = format!(
        "mkdir small; bwrap --dev-bind / / --size 300000 --tmpfs \"$PWD/small\" sh -c \
         '{} run suite.yaml --store small; echo \"exit $?\"; cp -r small kept'",
        env!("CARGO_BIN_EXE_proofmark")
    );
    let said = sh(&project, &script).unwrap();
    assert_contains(&said, "No space left on device");
    assert_contains(&said, "exit 4");
    let reported = said.lines().filter(|line| line.contains("] pass")).count() as u64;
    assert!(project.proofmark(&["report", "latest", "--store", "kept"]).exits(0).summary["totals"]["pass"].as_u64() >= Some(reported.max(1)));
}

fn peak_memory_is_flat(trials: u32) {
    let project = project();
    let peaks = |repeats: u32| {
        let (store, output) = (format!("store-{repeats}"), "0123456789 ".repeat(18_200));
        project.write("suite.yaml", json!({"repeats": repeats, "cases": [{"id": "a", "prompt": "Go.", "script": [{"say": output}]}]}));
        let commands = [
            "run suite.yaml",
            "report latest",
            "export latest --format atif",
            "export latest --format parquet",
        ];
        commands.map(|command| {
            read_with_others(
                &project,
                &[
                    "peak",
                    &format!("{} {command} --store {store}", env!("CARGO_BIN_EXE_proofmark")),
                ],
            )
            .as_u64()
            .unwrap()
        })
    };
    let (few, many) = (peaks(trials / 10), peaks(trials));
    // Each trial may keep its 4 KiB of summary a few times over, but never its 200 KB of output.
    for (few, many) in few.into_iter().zip(many) {
        assert!(
            many < few + 30_000 + u64::from(trials) * 25,
            "{few} KiB for a tenth of the trials, and {many} KiB for all"
        );
    }
}

#[test]
#[ignore = "a sweep for .ci/full"]
fn memory_does_not_grow_with_the_output_of_5000_trials() {
    peak_memory_is_flat(5000);
}
