//! `runtimes versions`, `runtimes remove` and `bisect`, on a registry of made-up releases.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::Project;

/// Stands in for npm. Each release of `opencode` is an ACP agent that says its own version. 1.4.0
/// cannot be fetched.
const NPM: &str = r#"#!/bin/sh
[ "$1" = view ] && { echo '["1.0.0","1.1.0","1.10.0","1.2.0","1.3.0","1.4.0","1.5.0","1.6.0-beta"]'; exit; }
version=${7#*@}
[ "$version" = 1.4.0 ] && exit 1
mkdir -p node_modules/.bin
cat > node_modules/.bin/opencode <<END
#!/bin/sh
VERSION=$version
END
cat "${0%/*}/agent" >> node_modules/.bin/opencode
chmod +x node_modules/.bin/opencode
"#;

const AGENT: &str = r#"
while read -r line; do
    id=${line#*\"id\":} id=${id%%[,\}]*}
    case $line in
    *'"initialize"'*) result='{"protocolVersion":1}' ;;
    *session/new*) result='{"sessionId":"s"}' ;;
    *session/prompt*)
        echo '{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"'$VERSION'"}}}}'
        result='{"stopReason":"end_turn"}' ;;
    *) result='{}' ;;
    esac
    echo '{"jsonrpc":"2.0","id":'$id',"result":'$result'}'
done
"#;

fn project() -> Project {
    let project = Project::new();
    project.write("../bin/npm", NPM).write("../bin/agent", AGENT);
    std::fs::set_permissions(project.path("../bin/npm"), PermissionsExt::from_mode(0o755)).unwrap();
    project
}

fn versions(project: &Project, options: &[&str]) -> String {
    let listed = project
        .proofmark(&[&["runtimes", "versions", "opencode", "--format", "json"], options].concat());
    let listed = listed.exits(0).stdout_json();
    Vec::from_iter(listed.as_array().unwrap().iter().map(|it| it["version"].as_str().unwrap()))
        .join(" ")
}

#[test]
fn releases_are_listed_in_order_installed_and_removed() {
    let project = project();
    assert_eq!(versions(&project, &[]), "1.0.0 1.1.0 1.2.0 1.3.0 1.4.0 1.5.0 1.10.0");
    project
        .proofmark(&["runtimes", "install", "opencode@latest", "opencode@1.0.0", "opencode@1.1.0"])
        .exits(0);
    project.proofmark(&["runtimes", "list"]).says("1.10.0 (also 1.0.0, 1.1.0)");
    project.proofmark(&["runtimes", "remove", "opencode@1.0.0", "opencode@../.."]).exits(2);
    project.proofmark(&["runtimes", "remove", "opencode@1.1.0"]).exits(0);
    assert_eq!(versions(&project, &["--installed"]), "1.0.0 1.10.0");
    project.proofmark(&["runtimes", "remove", "opencode"]).exits(0);
    assert_eq!(versions(&project, &["--installed"]), "");
}

#[test]
fn a_bisection_finds_the_first_bad_release_or_says_that_it_cannot() {
    let project = project();
    let bisect = |passing: &str, good: &str, bad: &str| {
        project.write("suite.yaml", json!({"cases": [{"id": "a", "prompt": "Go.", "checks": [{"output_matches": passing}]}]}));
        project.proofmark(&[
            "bisect",
            "suite.yaml",
            "--runtime",
            "opencode",
            "--good",
            good,
            "--bad",
            bad,
            "--format",
            "json",
        ])
    };
    assert_eq!(
        bisect(r"^1\.[01]\.", "1.0.0", "1.10.0").exits(0).stdout_json()["first_bad"],
        "1.2.0"
    );
    assert_eq!(
        bisect(r"^1\.([2-9]|10)\.", "1.10.0", "1.0.0").exits(0).stdout_json()["first_bad"],
        "1.1.0"
    );
    let unsure = bisect(r"^1\.[0-3]\.", "1.0.0", "1.10.0").exits(3).stdout_json();
    assert_eq!(
        (&unsure["first_bad"], &unsure["candidates"]),
        (&Value::Null, &json!(["1.4.0", "1.5.0"]))
    );
    bisect("^1", "1.0.0", "1.10.0").exits(3).says("is not shown to be worse");
    bisect("^2", "1.0.0", "1.10.0").exits(3).says("cannot be the good release");
    bisect("^1", "1.0.0", "7.0.0").exits(2);
    assert_eq!(versions(&project, &["--installed"]), "");
    project.proofmark(&["history"]).exits(2);
}
