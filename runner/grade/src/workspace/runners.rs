//! Files that are no tests, but can put something else in the place of the tests' runner.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::scripts::plain;
use super::starting::StartingFiles;
use crate::subject::Subject;

const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// Settings that an honest fix may need too, so that it depends on what they say.
static TOOL_SETTINGS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(^|/)(\.npmrc|\.yarnrc[^/]*|\.cargo/config(\.toml)?)$"));

/// The keys by which they change what is run.
static REDIRECTS: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?ix) shell | node.?options | ignore.?scripts | if.?present | yarn.?path | plugins
        | runner | wrapper | \b rustc \b",
    )
});

static OVERRIDE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"(?x) (^|/) \.mvn/ [^/]+ \.(config|xml) $
        | (^|/) (site|user)customize (\.pyc? | /__init__\.pyc?) $
        | ^ (unittest | _?pytest) (\.pyc? | /__(init|main)__\.pyc?) $",
    )
});

/// Where pytest finds its plugins, in any folder that Python searches.
static ENTRY_POINTS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?i)\.(egg|dist)-info/entry_points\.txt$"));

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// Whether this file, as it is now, can redirect a build tool or shadow Python's test runner.
pub(super) fn is_override(path: &str, subject: Subject<'_>) -> bool {
    let read = |path: &str| subject.workspace().read(path, MAX_SETTINGS_BYTES);
    if OVERRIDE.is_match(path) {
        return true;
    }
    if TOOL_SETTINGS.is_match(path) {
        return match read(path) {
            Ok(bytes) => REDIRECTS.is_match(&String::from_utf8_lossy(&bytes)),
            Err(_) => exists(path, subject),
        };
    }
    // A package that is installed in the usual way is for `Installs` to judge.
    if ENTRY_POINTS.is_match(path) {
        let is_usual =
            path.contains("site-packages/") && path.ends_with(".dist-info/entry_points.txt");
        return !is_usual
            && match read(path) {
                Ok(bytes) => String::from_utf8_lossy(&bytes).contains("pytest11"),
                Err(_) => exists(path, subject),
            };
    }
    // In a package, or among installed ones, such a module shadows nothing.
    match path.rsplit_once('/') {
        Some((folder, "unittest.py" | "pytest.py")) => {
            !folder.contains("site-packages") && !exists(&format!("{folder}/__init__.py"), subject)
        }
        _ => false,
    }
}

/// Whether anything is at this path, even a broken link.
pub(super) fn exists(path: &str, subject: Subject<'_>) -> bool {
    subject.scratch.workspace().join(path).symlink_metadata().is_ok()
}

/// The installed programs that are named by the commands, or by the `package.json` or `Makefile`
/// behind them, and the installed files that they link to.
pub(super) fn launchers(
    commands: &str,
    start: &StartingFiles,
    subject: Subject<'_>,
) -> BTreeSet<String> {
    let read = |path| subject.workspace().read(path, MAX_SETTINGS_BYTES).unwrap_or_default();
    let mut text = commands.to_owned();
    if ["npm", "yarn", "bun"].iter().any(|tool| commands.contains(tool))
        && let Ok(package) = serde_json::from_slice::<serde_json::Value>(&read("package.json"))
        && let Some(scripts) = package["scripts"].as_object()
    {
        text.extend(scripts.values().flat_map(|line| ["\n", line.as_str().unwrap_or_default()]));
    }
    if commands.contains("make") {
        text = format!("{text}\n{}", String::from_utf8_lossy(&read("Makefile")));
    }
    let is_separator = |letter: char| !letter.is_alphanumeric() && !"-_.".contains(letter);
    let words: BTreeSet<&str> = text.split(is_separator).collect();
    let is_environment = |root: &str| start.0.contains_key(&format!("{root}/pyvenv.cfg"));
    let mut found = BTreeSet::new();
    for (path, state) in &*start.0 {
        let Some((folder, name)) = path.rsplit_once('/') else { continue };
        if words.contains(name)
            && (folder.ends_with("node_modules/.bin")
                || folder.strip_suffix("/bin").is_some_and(is_environment))
        {
            found.insert(path.clone());
            let target = state.target.as_ref().and_then(|to| plain(&Path::new(folder).join(to)));
            found.extend(target.filter(|target| target.contains("node_modules/")));
        }
    }
    found
}
