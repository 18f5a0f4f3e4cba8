//! What can be told of a project from its files. None of its code is run.

use std::path::Path;

use serde_json::Value;

/// A file that marks a language, then that language, its `setup` and its tests. The first that is there counts.
const KINDS: [(&str, &str, &str, &str); 13] = [
    ("Cargo.toml", "Rust", "cargo fetch", "cargo test --offline"),
    ("go.mod", "Go", "go mod download", "go test ./..."),
    ("uv.lock", "Python", "uv sync", "uv run --offline pytest"),
    ("pyproject.toml", "Python", INSTALL_PYTHON, PYTEST),
    ("setup.py", "Python", INSTALL_PYTHON, PYTEST),
    (
        "requirements.txt",
        "Python",
        "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt pytest",
        PYTEST,
    ),
    ("pnpm-lock.yaml", "JavaScript", "pnpm install --frozen-lockfile", "pnpm test"),
    ("yarn.lock", "JavaScript", "yarn install", "yarn test"),
    ("package-lock.json", "JavaScript", "npm ci", "npm test"),
    ("package.json", "JavaScript", "npm install", "npm test"),
    ("pom.xml", "Java", "mvn -q test-compile", "mvn -q test"),
    ("gradlew", "Java", "./gradlew testClasses", "./gradlew test"),
    ("Gemfile", "Ruby", "bundle install", "bundle exec rake test"),
];
const INSTALL_PYTHON: &str = "python3 -m venv .venv && .venv/bin/pip install -e . pytest";
const PYTEST: &str = ".venv/bin/python -m pytest";
const INSTRUCTION_FILES: [&str; 4] = ["AGENTS.md", "CLAUDE.md", "GEMINI.md", "QWEN.md"];

/// What a directory holds.
#[derive(Default)]
pub struct Project {
    pub language: Option<&'static str>,
    pub setup: Option<&'static str>,
    pub tests: Option<&'static str>,
    pub instruction_files: Vec<&'static str>,
    /// The runtimes that could run here, beside `builtin`.
    pub agents: Vec<&'static str>,
}

impl Project {
    /// All but its `agents`.
    pub fn at(directory: &Path) -> Self {
        let text = |name: &str| std::fs::read_to_string(directory.join(name)).unwrap_or_default();
        let is_own_file =
            |name: &str| directory.join(name).symlink_metadata().is_ok_and(|it| it.is_file());
        let mut project = Self::default();
        project.instruction_files.extend(
            INSTRUCTION_FILES.iter().filter(|it| is_own_file(it) && !text(it).trim().is_empty()),
        );
        if let Some((_, language, setup, tests)) =
            KINDS.into_iter().find(|kind| directory.join(kind.0).is_file())
        {
            let package: Value = serde_json::from_str(&text("package.json")).unwrap_or_default();
            let script =
                package["scripts"]["test"].as_str().filter(|it| !it.contains("no test specified"));
            let has_tests = language != "JavaScript" || script.is_some();
            (project.language, project.setup, project.tests) =
                (Some(language), Some(setup), has_tests.then_some(tests));
        }
        let has_target = text("Makefile").lines().any(|line| line.starts_with("test:"));
        project.tests = project.tests.or(has_target.then_some("make test"));
        project
    }

    /// Whether there is anything for an agent to work on.
    pub fn is_known(&self) -> bool {
        self.language.or(self.tests).is_some() || !self.instruction_files.is_empty()
    }

    /// Such as "Rust; tests by `cargo test`; AGENTS.md".
    pub fn describe(&self) -> Option<String> {
        let tests = self.tests.map(|command| format!("tests by `{command}`"));
        let lists = [&self.instruction_files, &self.agents]
            .map(|it| (!it.is_empty()).then(|| it.join(", ")));
        let parts = Vec::from_iter(
            [self.language.map(str::to_owned), tests].into_iter().chain(lists).flatten(),
        );
        (!parts.is_empty()).then(|| parts.join("; "))
    }
}
