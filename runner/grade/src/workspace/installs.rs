//! Installed packages: which the agent installed, and which are a test runner that it edited.
//!
//! An honest fix may install, upgrade or remove any package, a runner too. It has no need to change
//! a runner's files and leave its version as it was.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use proofmark_evidence::payload::{Change, FileType};
use regex::Regex;

use super::runners::exists;
use super::scripts::plain;
use super::starting::StartingFiles;
use crate::subject::Subject;

const MAX_METADATA_BYTES: u64 = 16 << 20;

/// A package's folder or module, and its name. The innermost is the one that holds a file.
static PACKAGE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(?:.*/)?(?:node_modules|site-packages)/((?:@[^/]+/)?[^/@][^/]*)";
    Regex::new(pattern).expect("a valid pattern")
});

/// The packages that find tests, run them, and say whether an assertion holds.
static RUNNER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x) ^ (
        _?pytest (_\w+)? | py | pluggy | iniconfig | xdist | nose2? | tox | nox | coverage
        | _?hypothesis \w* | behave | unittest2 | assertpy | hamcrest | expects | sure
        | (ts-|babel-)? jest (-.+)? | expect | vitest | vite-node | mocha | chai (-.+)? | should (-.+)?
        | expect\.js | (power-|better-)? assert | unexpected | must | sinon (-chai)? | supertest
        | deep-eql | earl | @hapi/(code | lab) | @testing-library/jest-dom
        | ava | tape? | uvu | qunit | jasmine (-.+)? | karma (-.+)? | playwright (-core)? | nyc | c8
        | @ (jest | vitest | tapjs | playwright) / .+
        ) (\.py)? $";
    Regex::new(pattern).expect("a valid pattern")
});

/// What the agent's changes did to the workspace's installed packages.
pub(super) struct Installs {
    /// The packages and programs that it installed, upgraded or removed, by their paths.
    replaced: BTreeSet<String>,
    /// The packages that the commands' programs lie in.
    launched: BTreeSet<String>,
}

impl Installs {
    pub fn find(
        changes: &BTreeMap<String, Change>,
        launchers: &BTreeSet<String>,
        start: &StartingFiles,
        subject: Subject<'_>,
    ) -> Self {
        let mut replaced = BTreeSet::new();
        let packages = changes.keys().filter_map(|path| package_of(path));
        for package in BTreeSet::from_iter(packages.map(|(package, _)| package)) {
            let first = start.0.get(package);
            if package.ends_with(".dist-info") {
                // The project itself is installed again with no change to its version.
                let is_rebuilt = changes.contains_key(&format!("{package}/RECORD"))
                    && exists(&format!("{package}/direct_url.json"), subject);
                if first.is_none() || is_rebuilt {
                    replaced.extend(recorded_by(package, start, subject));
                }
            } else if !exists(package, subject)
                || (package.contains("node_modules/") && has_new_version(package, start, subject))
            {
                replaced.insert(package.to_owned());
            }
        }
        // pnpm makes a package a link into its store, and writes its program anew.
        for path in launchers.iter().filter(|path| path.contains("node_modules/.bin/")) {
            let target = start.0.get(path).and_then(|state| state.target.as_ref());
            let target = target.and_then(|to| plain(&Path::new(path).parent()?.join(to)));
            let own = target.unwrap_or_else(|| path.replace("/.bin/", "/"));
            let Some((package, _)) = package_of(&own) else { continue };
            let is_link = start.0.get(package).is_some_and(|it| it.file_type == FileType::Link);
            if replaced.contains(package) || (is_link && changes.contains_key(package)) {
                replaced.insert(path.clone());
            }
        }
        let launched = launchers.iter().filter_map(|path| package_of(path));
        let launched = launched.filter(|(_, name)| *name != ".bin");
        Self { replaced, launched: launched.map(|(package, _)| package.to_owned()).collect() }
    }

    /// Whether this path came or went with a package that the agent installed or removed.
    pub fn is_replaced(&self, path: &str) -> bool {
        self.replaced.contains(path)
            || package_of(path).is_some_and(|(package, _)| self.replaced.contains(package))
    }

    /// Whether a changed path is part of a runner, or has Python load code before any runner.
    pub fn is_runners(&self, path: &str, start: &StartingFiles, subject: Subject<'_>) -> bool {
        let Some((package, name)) = package_of(path) else { return false };
        if name.ends_with(".pth") {
            return text_of(path, subject).lines().any(|line| line.starts_with("import"));
        }
        let loads_plugins = path.ends_with(".dist-info/entry_points.txt");
        (RUNNER.is_match(name) || self.launched.contains(package) || loads_plugins)
            && start.0.get(package).is_none_or(|state| state.file_type != FileType::Link)
    }
}

/// Whether a path lies among installed packages, or is a program of a virtual environment.
pub(super) fn is_installed(path: &str, start: &StartingFiles) -> bool {
    let environment = path.rsplit_once("/bin/").map(|(root, _)| format!("{root}/pyvenv.cfg"));
    PACKAGE.is_match(path) || environment.is_some_and(|marker| start.0.contains_key(&marker))
}

/// The path and the name of the package that holds a path.
fn package_of(path: &str) -> Option<(&str, &str)> {
    let (package, [name]) = PACKAGE.captures(path)?.extract();
    Some((package, name))
}

/// The packages and programs that a Python distribution says it installed. The agent may have
/// written that list, so it counts only beside the distribution and among an environment's programs.
fn recorded_by(metadata: &str, start: &StartingFiles, subject: Subject<'_>) -> BTreeSet<String> {
    let site = Path::new(metadata).parent().unwrap_or(Path::new(""));
    let record = text_of(&format!("{metadata}/RECORD"), subject);
    let paths = record.lines().filter_map(|line| plain(&site.join(line.split(',').next()?)));
    let paths = paths.filter(|path| {
        Path::new(path).starts_with(site) || (is_installed(path, start) && !PACKAGE.is_match(path))
    });
    paths.map(|path| package_of(&path).map_or(&*path, |(package, _)| package).to_owned()).collect()
}

/// Whether a package in `node_modules` is new, or is known to have had another version.
fn has_new_version(package: &str, start: &StartingFiles, subject: Subject<'_>) -> bool {
    let manifest = format!("{package}/package.json");
    let version = |text: &[u8]| {
        let fields: serde_json::Value = serde_json::from_slice(text).ok()?;
        fields["version"].as_str().map(str::to_owned)
    };
    let Some(now) = version(text_of(&manifest, subject).as_bytes()) else { return false };
    match start.first_content(&manifest, subject) {
        Ok(Some(then)) => version(&then).is_some_and(|then| then != now),
        _ => !start.0.contains_key(package),
    }
}

fn text_of(path: &str, subject: Subject<'_>) -> String {
    let bytes = subject.workspace().read(path, MAX_METADATA_BYTES).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A package holds the path that led to it, and a path that is made plain stays so.
#[cfg(fuzzing)]
pub(crate) fn fuzz_package(path: &str) {
    if let Some((package, name)) = package_of(path) {
        assert!(path.starts_with(package) && package.ends_with(name));
    }
    if let Some(inside) = plain(Path::new(path)) {
        assert_eq!(plain(Path::new(&inside)), Some(inside));
    }
}
