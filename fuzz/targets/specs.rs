//! A spec is refused with its file, or else each of its cases can be made. No task reaches out of
//! its directory.

#![no_main]

mod hook;
mod root;

use std::sync::LazyLock;

use proofmark_spec::{Loader, Offered, Spec};
use root::Root;

const SKILL: &str = "---\nname: a\ndescription: b\n---\nc\n";
const FILES: [(&str, &str); 13] = [
    ("/served.yaml", "runtime: {config: {pydanticai: {mcp_config_path: input}}}"),
    ("/rows.csv", "id,x\na,b\n"),
    ("/task/instruction.md", "a"),
    ("/task/tests/test.sh", ""),
    ("/task/environment/Dockerfile", "FROM a"),
    ("/composed/task.toml", ""),
    ("/composed/tests/test.sh", ""),
    ("/composed/environment/Dockerfile", "FROM a"),
    ("/composed/environment/data/a", ""),
    ("/skill/SKILL.md", SKILL),
    ("/triggered/SKILL.md", SKILL),
    ("/described/evals/evals.json", r#"{"evals": [{"prompt": "a", "expected_output": "b"}]}"#),
    ("/task/steps/a/instruction.md", "a"),
];
const INPUTS: [&str; 7] = [
    "/spec.yaml",
    "/task/task.toml",
    "/composed/instruction.md",
    "/composed/environment/docker-compose.yaml",
    "/skill/evals/evals.json",
    "/triggered/evals/triggers.json",
    "/described/SKILL.md",
];
const SPECS: [&str; 7] =
    ["/spec.yaml", "/served.yaml", "/task", "/composed", "/skill", "/triggered", "/described"];
const RUNTIMES: [&str; 7] =
    ["builtin", "claude-code", "codex", "command", "http", "acp", "pydanticai"];

static ROOT: LazyLock<Root> = LazyLock::new(|| Root::new(&FILES, &INPUTS));

fn check(path: &str) {
    let runtimes = RUNTIMES.map(|name| (name.to_owned(), name.to_owned())).to_vec();
    let mut loader = Loader::new(Offered { runtimes, ..Offered::default() }, ROOT.host.clone());
    let suite = match loader.spec(path.as_ref()) {
        Ok(Spec::Suite(suite)) => suite,
        Ok(Spec::Harness(_)) => return,
        Err(problem) => {
            let shown = problem.to_string();
            let place = problem.place.unwrap_or_else(|| panic!("no file is named: {shown}"));
            return assert!(shown.starts_with(&*place.file.to_string_lossy()));
        }
    };
    for index in 0..suite.cases.len() {
        let case = suite.cases.get(index).unwrap();
        let Some(task) = &case.task else { continue };
        let mut copied = task.environments().flat_map(|environment| environment.copied());
        assert!(copied.all(|path| path.starts_with(&task.directory)));
    }
}

libfuzzer_sys::fuzz_target!(init: hook::let_panics_unwind(), |input: &[u8]| {
    ROOT.enter(input, || SPECS.into_iter().for_each(check));
});
