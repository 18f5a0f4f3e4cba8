//! Runs in a real S3 server: SeaweedFS, on loopback.

use std::process::Command;

use serde_json::json;

use crate::project;
use crate::support::{Project, Server, free_port, http, wait_until};

/// One server at a time, since two at once can lose their connections.
static ONE_SERVER: std::sync::Mutex<()> = std::sync::Mutex::new(());

/// Returns the ports of S3 and of the filer behind it, which takes no signature.
fn start_s3(project: &Project) -> (Server, u16, u16) {
    let identity = json!({"name": "ci", "credentials": [{"accessKey": "key", "secretKey": "secret"}], "actions": ["Admin", "Read", "Write", "List"]});
    project.write("s3/users.json", json!({"identities": [identity]}));
    let mut command = Command::new("weed");
    command.args([
        "server",
        "-s3",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-dir=.",
        "-s3.config=users.json",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=32",
    ]);
    let [_, _, filer, s3] = ["master", "volume", "filer", "s3"].map(|service| {
        let port = free_port();
        command.args([
            format!("-{service}.port={port}"),
            format!("-{service}.port.grpc={}", free_port()),
        ]);
        port
    });
    let server = Server::start(command.current_dir(project.path("s3")));
    wait_until("the bucket is made", || {
        let response = http(filer, "POST /buckets/runs/");
        response.starts_with("HTTP/1.1 201") || response.starts_with("HTTP/1.1 409")
    });
    wait_until("S3 answers", || !http(s3, "GET /").is_empty());
    (server, s3, filer)
}

#[test]
fn three_shards_pushed_to_s3_and_merged_equal_the_unsharded_run() {
    let _alone = ONE_SERVER.lock();
    let host = project();
    let (_server, s3, filer) = start_s3(&host);
    let machine = || {
        let project = project().env("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{s3}"));
        project.env("AWS_ACCESS_KEY_ID", "key").env("AWS_SECRET_ACCESS_KEY", "secret")
    };
    // The last case's file is large enough to go up in parts.
    let case = |index: usize| {
        json!({
            "id": format!("c{index}"), "prompt": "Go.", "checks": [{"not": {"output_equals": "3"}}],
            "script": [{"shell": format!("head -c {} /dev/zero > made", 10usize.pow(index as u32) * 12)}, {"say": index.to_string()}],
        })
    };
    let suite = json!({"cases": (0..7).map(case).collect::<Vec<_>>()});
    let main = machine();
    let whole = main.run(&suite).exits(1);
    main.proofmark(&["push", "latest", "s3://runs/main"]).exits(0);
    let pushed = ["1/3", "2/3", "3/3"].map(|shard| {
        let worker = machine();
        worker.run_with(&suite, &["--shard", shard]);
        worker.proofmark(&["push", "latest", "s3://runs/job/"]).exits(0).stdout.trim().to_owned()
    });
    let merger = machine();
    let merged = merger
        .proofmark(&["merge", "s3://runs/job", "--baseline", "s3://runs/main/latest"])
        .exits(0);
    ["id", "status", "output", "reason"]
        .iter()
        .for_each(|field| assert_eq!(merged.column(field), whole.column(field)));
    merger.proofmark(&["verify", "latest"]).exits(0);

    // An upload that was cut short has no seal.
    let remove = |address: &str, file: &str| {
        http(filer, &format!("DELETE /buckets/{}/{file}?recursive=true", &address["s3://".len()..]))
    };
    remove(&pushed[2], "seal.json");
    merger
        .proofmark(&["merge", "s3://runs/job"])
        .exits(2)
        .says("shard 3/3 is missing")
        .says("did not finish");
    let reader = machine();
    reader.proofmark(&["pull", &pushed[2]]).exits(2);
    remove(&pushed[0], "blobs");
    reader.proofmark(&["pull", &pushed[0]]).exits(4);
    assert_eq!(reader.proofmark(&["runs", "--format", "json"]).stdout_json(), json!([]));
    reader
        .proofmark(&["pull", "s3://runs/job/latest"])
        .exits(0)
        .says(pushed[1].rsplit('/').next().unwrap());
    reader.proofmark(&["verify", "latest"]).exits(0);
    main.env("AWS_SECRET_ACCESS_KEY", "wrong")
        .proofmark(&["push", "latest", "s3://runs/other"])
        .exits(4);
}

#[test]
fn latest_is_the_last_run_to_arrive_and_as_a_baseline_passes_over_a_red_one() {
    let _alone = ONE_SERVER.lock();
    let host = project();
    let (_server, s3, _) = start_s3(&host);
    let machine = || {
        let project = project().env("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{s3}"));
        project.env("AWS_ACCESS_KEY_ID", "key").env("AWS_SECRET_ACCESS_KEY", "secret")
    };
    let saying = |text: &str| json!({"cases": [{"id": "a", "prompt": "Go.", "script": [{"say": text}], "checks": [{"output_equals": "yes"}]}]});
    let push = |project: &Project| {
        // S3 keeps times in whole seconds.
        std::thread::sleep(std::time::Duration::from_millis(1100));
        let address = project.proofmark(&["push", "latest", "s3://runs/main"]).exits(0).stdout;
        address.trim().rsplit('/').next().unwrap().to_owned()
    };
    // A run's id sorts after all that its store has, so this machine's are as from a fast clock.
    let ahead = machine();
    ahead.write(".proofmark/runs/20990101T000000000Z-aaaaaa/note", "");
    ahead.run(saying("no")).exits(1);
    assert!(push(&ahead).starts_with("2099"));
    let main = machine();
    main.run_with(saying("yes"), &["--label", "branch=a/b"]).exits(0);
    let green = push(&main);
    push(&ahead);
    machine().proofmark(&["pull", "s3://runs/main/latest"]).exits(0).says(&green);

    let gated = ["--baseline", "s3://runs/main/latest"];
    main.run_with(saying("no"), &gated).exits(1).says(&green);
    let red = push(&main);
    let again = machine().run_with(saying("no"), &gated).exits(1);
    again.says(&format!("passes over run {red}")).says(&format!("Against {green}"));

    let reader = machine();
    for _ in 0..2 {
        let history = reader.proofmark(&["history", "s3://runs/main", "--format", "json"]).exits(0);
        assert_eq!(history.stdout_json()["cases"][0]["strip"], "F.F");
    }
    reader.proofmark(&["export", "--all", "s3://runs/main"]).exits(0).says("3 runs");
    for name in ["s3://runs/main/latest~1", "s3://runs/main/label:branch=a/b"] {
        reader.proofmark(&["audit", name]).exits(0).says(&green);
        reader.proofmark(&["pull", name]).exits(0).says(&green);
    }
    let reused =
        machine().run_with(saying("yes"), &["--reuse", "s3://runs/main/latest~1"]).exits(0);
    assert_eq!(reused.column("reused_from"), [&*green]);
    let pooled =
        machine().run_with(saying("no"), &["--baseline", "s3://runs/main/last:5"]).exits(1);
    pooled.says(&format!("Against {green} and 1 run before it"));
}
