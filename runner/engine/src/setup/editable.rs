//! Finds a Python environment whose imports would reach the original source.
//!
//! An editable install writes the project's own path into `site-packages`. A check that ran in such
//! an environment would test the original, whatever the agent did to its copy.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use proofmark_evidence::Redactor;
use proofmark_grade::{Fault, blocking};
use proofmark_sandbox::{Ending, Phase, Program, Sandbox};
use proofmark_spec::Case;
use proofmark_spec::suite::Workspace;
use regex::Regex;

use crate::workspace::Start;

const MAX_PATH_BYTES: usize = 4096;
const MAX_INSTALL_BYTES: u64 = 1 << 20;
/// Where a script names its interpreter.
const SCRIPT_HEAD_BYTES: u64 = 1024;

/// How long a version manager's shim may take to start Python.
const SHIM_LIMIT: Duration = Duration::from_secs(60);

/// Where a sandbox may show a project among the system's files.
const SYSTEM: [&str; 2] = ["/usr", "/opt"];

/// A line that is a path, or a path in quotes.
static NAMED_PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^(/.+?)\s*$|'(/[^'\n]+)'|"(/[^"\n]+)""#).expect("a valid pattern")
});

/// Fails if a check in this sandbox could import the case's original source.
pub(crate) async fn refuse(case: &Case, start: Arc<Start>, sandbox: &Sandbox) -> Result<(), Fault> {
    let source = match &case.workspace {
        Some(Workspace::Directory(root)) => root.clone(),
        Some(Workspace::Revision(revision)) if revision.git.starts_with('/') => {
            PathBuf::from(&revision.git)
        }
        _ => return Ok(()),
    };
    let mounted = sandbox.layout.mounts.iter().map(|mount| &*mount.source);
    let is_in_view = !sandbox.guarantees().confines_agents
        || mounted
            .chain(SYSTEM.map(Path::new))
            .any(|shown| source.starts_with(shown) || shown.starts_with(&source));
    let (workspace, python) = (sandbox.scratch.workspace(), python_on_path(sandbox).await?);
    let find = move || {
        let own = start.possible_environments();
        let own = Vec::from_iter(own.filter(|own| workspace.join(own).join("pyvenv.cfg").exists()));
        if let Some(file) = own.iter().find_map(|own| in_copy(own, &workspace, &source)) {
            return Ok(Some(format!(
                "{} in the workspace leads to the original {}, so a check would not test the \
                 agent's code; leave the environment out of the workspace, and make it in `setup`, \
                 as with `python3 -m venv --clear .venv && .venv/bin/pip install -e .`",
                file.display(),
                source.display()
            )));
        }
        // A case with an environment of its own is taken to use it, where it can reach no other.
        let file = python
            .and_then(|python| behind(&python, &source))
            .filter(|_| own.is_empty() || is_in_view);
        Ok(file.map(|file| {
            format!(
                "the Python on PATH imports the original {} by {}, so a check would not test the \
                 agent's code; deactivate that environment, and make one in `setup`, as with \
                 `python3 -m venv .venv && .venv/bin/pip install -e .`",
                source.display(),
                file.display()
            )
        }))
    };
    match blocking("look for an editable install", find).await? {
        Some(reason) => Err(Fault::machinery(reason)),
        None => Ok(()),
    }
}

/// The file of a copied environment that leads back: an install, or a script that starts the
/// original's interpreter, which has one.
fn in_copy(environment: &Path, workspace: &Path, source: &Path) -> Option<PathBuf> {
    let (copy, original) = (workspace.join(environment), source.join(environment));
    let file = install_of(source, &copy, &original).or_else(|| {
        install_of(source, &original, &original)?;
        let name = original.to_string_lossy();
        entries(&copy.join("bin")).find(|script| head(script, SCRIPT_HEAD_BYTES).contains(&*name))
    })?;
    Some(file.strip_prefix(workspace).unwrap_or(&file).to_owned())
}

/// The first Python on PATH. A shim is asked, since only its manager knows which version it chooses.
async fn python_on_path(sandbox: &Sandbox) -> Result<Option<PathBuf>, Fault> {
    let path = sandbox.variables.get("PATH").cloned().unwrap_or_default();
    let bins = std::env::split_paths(&path).filter(|bin| bin.is_absolute());
    let mut pythons = bins.flat_map(|bin| ["python3", "python"].map(|name| bin.join(name)));
    let python = pythons.find(|python| python.exists());
    let is_shim = |python: &&PathBuf| python.parent().is_some_and(|bin| bin.ends_with("shims"));
    let Some(shim) = python.as_ref().filter(is_shim) else { return Ok(python) };

    // Nothing of the workspace is imported, and the agent's home is left as it is.
    let words = [&*shim.to_string_lossy(), "-E", "-S", "-c", "import sys; print(sys.executable)"];
    let mut program = Program::new(words.map(str::to_owned).to_vec(), Phase::Check);
    sandbox.scratch.make()?;
    program.workspace = Some(sandbox.scratch.workspace());
    let mut apart = sandbox.clone();
    (apart.scratch, apart.egress) = (Arc::new(sandbox.scratch.sibling()), None);
    let finished = Box::pin(apart.run(&program, SHIM_LIMIT)).await?;
    match finished.ending {
        Some(Ending::Exited(0)) => {
            let output = finished.tail(&Redactor::default(), MAX_PATH_BYTES);
            Ok(output.lines().rfind(|line| line.starts_with('/')).map(PathBuf::from))
        }
        // It starts no Python for a check either.
        Some(_) => Ok(None),
        None => Err(Fault::machinery(format!("{} did not answer in time", shim.display()))),
    }
}

/// The install in this Python's environment.
fn behind(python: &Path, source: &Path) -> Option<PathBuf> {
    let bin = python.parent()?.canonicalize().ok()?;
    let prefix = bin.parent()?;
    // Debian's pip installs beside the system's own packages.
    [prefix.to_owned(), prefix.join("local")]
        .iter()
        .find_map(|prefix| install_of(source, prefix, &prefix.join("lib")))
}

/// The file by which the environment at `prefix` imports from `source`. What lies in `own` is the
/// environment's, and not the project's.
fn install_of(source: &Path, prefix: &Path, own: &Path) -> Option<PathBuf> {
    let is_project = |named: &str| {
        let named = Path::new(named).canonicalize().unwrap_or_else(|_| named.into());
        let holds_package = source.parent() == Some(&named) && source.join("__init__.py").exists();
        holds_package || (named.starts_with(source) && !named.starts_with(own))
    };
    let versions = entries(&prefix.join("lib")).filter(|version| {
        version.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"py"))
    });
    let sites = versions
        .flat_map(|version| ["site-packages", "dist-packages"].map(|end| version.join(end)));
    sites.flat_map(|site| entries(&site)).filter(|file| is_install(file)).find(|file| {
        let text = head(file, MAX_INSTALL_BYTES);
        let mut named = NAMED_PATH.captures_iter(&text);
        named.any(|found| found.iter().skip(1).flatten().any(|path| is_project(path.as_str())))
    })
}

fn is_install(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.ends_with(".pth")
        || name.ends_with(".egg-link")
        || (name.ends_with(".py") && name.contains("editable"))
}

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
    paths.sort();
    paths.into_iter()
}

fn head(file: &Path, limit: u64) -> String {
    let mut bytes = Vec::new();
    if file.is_file() {
        let _ = File::open(file).and_then(|file| file.take(limit).read_to_end(&mut bytes));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// An install leads to the source only if it names a path.
#[cfg(fuzzing)]
pub(crate) fn fuzz_install(python: &Path, source: &Path) {
    assert!(behind(python, source).is_none_or(|file| head(&file, MAX_INSTALL_BYTES).contains('/')));
}
