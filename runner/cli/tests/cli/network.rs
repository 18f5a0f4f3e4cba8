//! What a confined program can connect to, and the evidence of it.
//!
//! Each request is for a listener that its test started, or for a name that only the test's own
//! proxy is asked about.

use serde_json::{Value, json};

use crate::support::{Project, Provider, Response, Trial, agent, assert_contains, sandboxes};

/// Asks the proxy even for loopback.
const BY_PROXY: &str = "curl -sS --noproxy ''";

fn project() -> Project {
    Project::new().with_program("curl")
}

/// A service of this machine, and its `127.0.0.1:PORT`.
fn service() -> (Provider, String) {
    let service = Provider::start(|_| Response::error(200, "THE-ANSWER"));
    let address = service.url.trim_start_matches("http://").to_owned();
    (service, address)
}

/// A case that passes if the command prints the service's answer.
fn fetching(id: &str, command: &str) -> Value {
    let script = json!([{"shell": format!("{command} > got 2>&1; cat got")}, {"say": "Done."}]);
    let checks = json!([{"file_contains": {"path": "got", "text": "THE-ANSWER"}}]);
    json!({"id": id, "prompt": "Fetch it.", "script": script, "checks": checks})
}

/// The three ways to ask for a connection.
fn each_way(url: &str) -> Value {
    json!([
        fetching("direct", &format!("curl -sS {url}")),
        fetching("plain", &format!("{BY_PROXY} {url}")),
        fetching("tunnel", &format!("{BY_PROXY} --proxytunnel {url}")),
    ])
}

/// Each event, as `agent 127.0.0.1:80 refused`.
fn connections(trial: &Trial) -> Vec<String> {
    let told = |data: &Value| {
        format!("{} {}:{} {}", data["by"], data["host"], data["port"], data["outcome"])
    };
    trial.data("network.requested").into_iter().map(|data| told(data).replace('"', "")).collect()
}

#[test]
fn the_machines_own_service_is_refused_by_default_and_the_failure_says_what_to_write() {
    let (service, address) = service();
    for &sandbox in sandboxes() {
        let (project, suite) = (project().under(sandbox), json!({"cases": each_way(&service.url)}));
        let run = project.run_and_regrade(suite, &["--sandbox", sandbox]).exits(1);
        for trial in run.trials() {
            assert_eq!(connections(&trial), [format!("agent {address} refused")]);
            trial.is("fail").because(&format!("`allowed_hosts: [public, \"{address}\"]`"));
        }
        assert_contains(&run.report("report.html"), &format!("agent to {address}, refused"));
        let id = run.case("plain").summary["id"].as_str().unwrap().to_owned();
        project.proofmark(&["show", "latest", &id]).says(&format!("agent to {address}, refused"));
        let again = project.proofmark(&["regrade", "latest", "suite.yaml"]).exits(1);
        assert_eq!(again.column("reason"), run.column("reason"));
    }
    assert!(service.requests().is_empty());
}

#[test]
fn a_listed_service_is_reached_and_no_other() {
    let ((listed, address), (other, unlisted)) = (service(), service());
    let mut cases = each_way(&format!("{}/A-PATH?q=1", listed.url));
    cases.as_array_mut().unwrap().push(fetching("other", &format!("curl -sS {}", other.url)));
    let suite = json!({"allowed_hosts": ["public", address], "cases": cases});
    for &sandbox in sandboxes() {
        let run = project().under(sandbox).run_with(&suite, &["--sandbox", sandbox]).exits(1);
        for id in ["direct", "plain", "tunnel"] {
            let trial = run.case(id).is("pass");
            let port: u16 = address.rsplit(':').next().unwrap().parse().unwrap();
            let event = json!({"host": "127.0.0.1", "port": port, "by": "agent",
                "outcome": "connected", "address": "127.0.0.1"});
            assert_eq!(trial.data("network.requested"), [&event]);
        }
        run.case("other").is("fail").because(&unlisted).because("add it to `allowed_hosts`");
    }
    assert!(other.requests().is_empty());
    assert!(listed.requests().iter().all(|request| request.target == "/A-PATH?q=1"));
}

#[test]
fn a_suite_cannot_widen_its_harness() {
    let (service, address) = service();
    let under = |policy: Value| {
        let harness = json!({"inherits": "permissive", "execution_policy": policy});
        json!({"harness": harness, "allowed_hosts": [address], "cases": each_way(&service.url)})
    };
    let policies = [
        (json!({"allow_network": false}), "`execution_policy.allow_network: true`"),
        (json!({"allowed_hosts": []}), "add it to `execution_policy.allowed_hosts`"),
    ];
    for &sandbox in sandboxes() {
        for (policy, fix) in &policies {
            let run =
                project().under(sandbox).run_with(under(policy.clone()), &["--sandbox", sandbox]);
            for trial in run.exits(1).trials() {
                assert_eq!(connections(&trial), [format!("agent {address} refused")]);
                trial.is("fail").because(fix);
            }
        }
    }
    assert!(service.requests().is_empty());
}

#[test]
fn a_check_is_held_to_the_list_in_a_regrade_too() {
    let (service, address) = service();
    let check = json!({"command": format!("curl -fsS {}", service.url)});
    let cases = json!([{"id": "a", "prompt": "x", "script": [{"say": "a"}], "checks": [check]}]);
    for &sandbox in sandboxes() {
        let project = project().under(sandbox);
        let live = project.run_with(json!({"cases": cases}), &["--sandbox", sandbox]).exits(1);
        let again = project.proofmark(&["regrade", "latest", "suite.yaml"]).exits(1);
        for trial in [live.only(), again.only()] {
            assert_eq!(connections(&trial), [format!("check {address} refused")]);
            trial.is("fail").because("connections were refused");
        }

        project.write("suite.yaml", json!({"allowed_hosts": [address], "cases": cases}));
        let opened = project.proofmark(&["regrade", "latest", "suite.yaml"]).exits(0).only();
        assert_eq!(connections(&opened), [format!("check {address} connected")]);
    }
    assert_eq!(service.requests().len(), sandboxes().len());
}

#[test]
fn a_workflows_connection_belongs_to_its_step() {
    let (service, address) = service();
    let mut case = fetching("a", &format!("curl -sS {}", service.url));
    let script = case.as_object_mut().unwrap().remove("script");
    case["scripts"] = json!({"first": [{"say": "Go on."}], "second": script});
    let harness = json!({"inherits": "permissive", "workflow": {"mode": "chain"},
        "agents": [{"id": "first"}, {"id": "second"}]});
    let trial = project().run(json!({"harness": harness, "cases": [case]})).exits(1).only();
    let events = trial.events.iter().filter(|event| event["kind"] == "network.requested");
    assert_eq!(events.map(|event| &event["step"]).collect::<Vec<_>>(), ["second"]);
    trial.because(&address);
}

#[test]
fn the_callers_proxy_carries_what_is_allowed_and_its_password_stays_outside() {
    let outer = Provider::start(|request| match request.target.as_str() {
        "registry.test:443" => Response::error(407, "Who is that?"),
        _ => Response::error(200, "THE-ANSWER"),
    });
    let url = outer.url.replace("://", "://me:made-up-4711@");
    let project = project().env("HTTP_PROXY", &url).env("HTTPS_PROXY", &url);
    let cases = json!([
        fetching("listed", "{ curl -sS http://registry.test/a; env | grep -c 4711@; }"),
        fetching("turned-away", "curl -sS https://registry.test/a"),
        fetching("unlisted", "curl -sS http://other.test/a"),
    ]);
    let suite = json!({"allowed_hosts": ["registry.test"], "cases": cases});
    let run = project.with_program("grep").run(suite).exits(1);

    assert_contains(&run.case("listed").is("pass").text("tool.finished", "output"), "}0\n");
    let turned_away = run.case("turned-away").is("fail");
    assert_eq!(connections(&turned_away), ["agent registry.test:443 failed"]);
    assert_contains(&turned_away.text("network.requested", "reason"), "answered 407");
    run.case("unlisted").is("fail").because("other.test:80 (not an allowed host");
    let mut targets: Vec<String> = Vec::new();
    for request in outer.requests() {
        assert_eq!(request.headers["proxy-authorization"], "Basic bWU6bWFkZS11cC00NzEx");
        targets.push(request.target);
    }
    targets.sort();
    assert_eq!(targets, ["http://registry.test:80/a", "registry.test:443"]);
    run.assert_nowhere("made-up-4711");
}

#[test]
fn polling_is_bounded_in_the_evidence_and_spoils_no_pass() {
    let (service, _) = service();
    let poll = format!("{BY_PROXY} '{}/[1-30]'", service.url);
    let case = json!({"id": "a", "prompt": "x", "script": [{"shell": poll}, {"say": "a"}]});
    let trial = project().run(json!({"cases": [case]})).exits(0).only().is("pass");
    assert_eq!((connections(&trial).len(), &trial.summary["reason"]), (20, &Value::Null));
    assert_contains(&trial.text("warning", "message"), "10 more requests for a connection");
}

#[test]
fn a_narrowed_network_is_offered_none_of_the_providers_own_search() {
    for (hosts, is_offered) in [(json!(["public", "a.test"]), true), (json!(["a.test"]), false)] {
        let provider = Provider::saying("Done.");
        let mut suite = provider.suite(json!([{"id": "a", "prompt": "x"}]));
        suite["runtimes"] = json!([agent("asks-for-hosted-search")]);
        suite["allowed_hosts"] = hosts;
        Project::new().run(suite).exits(0);
        assert_eq!(provider.requests()[0].body.get("web_search_options").is_some(), is_offered);
    }
}

#[test]
fn a_runtime_with_a_login_reaches_only_its_vendor_with_the_network_off() {
    let ((vendor, address), (other, closed)) = (service(), service());
    let mut runtime = agent(&format!("calls-its-vendor {} {}", vendor.url, other.url));
    runtime["name"] = json!("own");
    runtime["config"]["login"] = json!("exposed_to_agent");
    runtime["config"]["row"] = json!({"login": {"variables": ["OWN_LOGIN"], "hosts": [address]}});
    let suite = json!({
        "harness": {"inherits": "permissive", "execution_policy": {"allow_network": false}},
        "runtimes": [runtime], "models": ["openai/m"], "cases": [{"id": "a", "prompt": "x"}],
    });
    for &sandbox in sandboxes() {
        let project = project().under(sandbox).env("OWN_LOGIN", "made-up-login");
        let trial = project.run_with(&suite, &["--sandbox", sandbox]).exits(0).only();
        let expected = [format!("agent {address} connected"), format!("agent {closed} refused")];
        assert_eq!(connections(&trial), expected);
    }
    assert_eq!((vendor.requests().len(), other.requests().len()), (sandboxes().len(), 0));
}

#[test]
fn a_replay_connects_anew() {
    let (service, address) = service();
    let cases = [fetching("a", &format!("curl -sS {}", service.url))];
    let project = project();
    project.run(json!({"allowed_hosts": [address], "cases": cases})).exits(0);
    let again = project.proofmark(&["run", "suite.yaml", "--replay", "latest"]).exits(0).only();
    assert_eq!(connections(&again), [format!("agent {address} connected")]);
    assert_eq!(service.requests().len(), 2);
}

#[test]
fn a_list_is_explained_and_fingerprinted_and_needs_a_sandbox() {
    let project = Project::new();
    let suite = |hosts: &str| {
        format!("allowed_hosts: {hosts}\ncases: [{{id: a, prompt: x, script: [{{say: a}}]}}]")
    };
    let fingerprint = |hosts: &str| {
        let trial = project.run(suite(hosts)).exits(0).only();
        trial.data("trial.started")[0]["fingerprint"]["execution"].clone()
    };
    assert_ne!(fingerprint("[a.test]"), fingerprint("[a.test, '*.b.test:443']"));
    project.proofmark(&["explain", "suite.yaml"]).says("only these: a.test, *.b.test:443");
    let bare = project.run_with(suite("[a.test]"), &["--sandbox", "none"]);
    bare.only().is("unsupported").because("allowed_hosts: with no sandbox");
    let misspelled = project.run(suite("\n  - a.test\n  - https://b.test/")).exits(2);
    misspelled.says("suite.yaml:3").says("no scheme or path");
}
