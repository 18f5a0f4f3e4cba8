//! The digests of what each of a plan's runtimes is started from, for its provenance.

use std::collections::BTreeSet;
use std::path::PathBuf;

use proofmark_evidence::{Digest, Program, Redactor};
use proofmark_runtimes::Binding;
use proofmark_spec::Suite;
use proofmark_spec::suite::paths_in;

use super::files::{Content, Input};
use super::sheet::Scope;
use super::trial::Fingerprints;

impl Fingerprints {
    /// `None` for a runtime that is not installed.
    pub async fn of_program(
        &self,
        suite: &Suite,
        agent: &Binding,
        private: &BTreeSet<PathBuf>,
        redactor: &Redactor,
    ) -> Option<Program> {
        let scope = Scope { suite, private, redactor, hashes: &self.hashes };
        let install = agent.install.as_ref().ok()?;
        let mut program = Program { version: install.version.clone(), ..Program::default() };
        let Some((name, arguments)) = install.argv.split_first() else { return Some(program) };
        let mut named = paths_in(&[arguments, &agent.cell.runtime.config.args].concat(), suite);
        if let Some(path) = agent.host.find_program(name) {
            program.sha256 = digest(scope, Input::Executable(path.clone())).await;
            if path.starts_with(&suite.directory) && agent.descriptor.opaque {
                named.insert(0, path.clone());
            }
            program.install =
                digest(scope, Input::Program { path, install: install.root.clone() }).await;
        }
        // What an agent can write is its output, and not its code. Unconfined, that is any file.
        let writable = Vec::from_iter(suite.mounts.iter().filter(|mount| mount.writable));
        let is_code = |path: &PathBuf| {
            path.is_file() && writable.iter().all(|mount| !path.starts_with(&mount.path))
        };
        named.retain(is_code);
        if !agent.is_sandboxed() {
            named.truncate(1);
        } else if agent.descriptor.opaque {
            for script in named.clone() {
                named
                    .extend(self.hashes.beside.of(&script, None).await.into_iter().filter(is_code));
            }
        }
        for path in named.into_iter().filter(|path| *path != *suite.path) {
            let label = scope.label(&path);
            program.files.extend(digest(scope, Input::Whole(path)).await.map(|it| (label, it)));
        }
        Some(program)
    }
}

async fn digest(scope: Scope<'_>, input: Input) -> Option<Digest> {
    match scope.read(input).await {
        Content::Read { digest, .. } => Some(digest),
        Content::Absent | Content::Unknown => None,
    }
}
