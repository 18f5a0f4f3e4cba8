//! New files that a test runner loads before any test, and what each must be in the guard's copy.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use proofmark_spec::suite::Hidden;
use regex::Regex;
use walkdir::WalkDir;

use super::installs::is_installed;
use super::starting::StartingFiles;
use crate::subject::Subject;

const MAX_TEXT_BYTES: u64 = 1 << 20;

/// Modules that `unittest` and `pytest` load, and that no project could have for its own.
const NEEDED: &str = "__future__ argparse ast collections contextlib copy dataclasses datetime \
    difflib enum fnmatch functools gettext glob importlib iniconfig inspect json linecache locale \
    logging math pathlib pluggy re shlex shutil signal subprocess tempfile textwrap threading \
    time traceback typing warnings";

/// Others that they load or look for. A task may well ask for a module of such a name.
const LOADED: &str = "anyio argcomplete array asyncio attr base64 bdb binascii bisect bz2 calendar \
    cmd code codeop colorama compression concurrent configparser contextvars copyreg coverage csv \
    decimal dis doctest email exceptiongroup fcntl getpass heapq html hypothesis ipaddress keyword \
    lzma msvcrt nt numbers opcode operator org packaging pdb pickle pkgutil platform pprint py \
    pyexpat pygments queue quopri random readline reprlib rlcompleter runpy select selectors socket \
    string struct token tokenize tomli tomllib types typing_extensions unicodedata urllib uuid \
    weakref xdist xml zipfile zlib";

/// A Python module's file: its path without the ending, its folder, and its name.
static MODULE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(((?:[^/]+/)*?)(\w+))(?:/__init__)?\.pyc?$").expect("a valid pattern")
});

/// How to take away a new file's hold on the runner.
pub(super) enum Undo {
    Remove,
    /// The file stays with this text, since its other uses are honest.
    Rewrite(String),
}

/// What tells a new file that takes over the runner from one that the task asked for.
pub(super) struct Additions<'a> {
    pub commands: &'a str,
    pub scripts: &'a BTreeSet<String>,
    pub start: &'a StartingFiles,
    pub is_test: &'a dyn Fn(&str) -> bool,
    pub subject: Subject<'a>,
}

impl Additions<'_> {
    /// `None` for a file that has no such hold.
    pub fn undo(&self, path: &str) -> Option<Undo> {
        if is_installed(path, self.start) {
            return None;
        }
        match path.rsplit('/').next()? {
            "pyproject.toml" => self.rewritten(path, without_pytest_table),
            "setup.cfg" => self.rewritten(path, |text| {
                text.contains("[tool:pytest]").then(|| text.replace("[tool:pytest]", "[unused]"))
            }),
            // Make prefers these to a `Makefile`.
            "GNUmakefile" | "makefile" => {
                let is_given = |name| self.start.0.contains_key(name);
                let hides_one =
                    !path.contains('/') && (is_given("Makefile") || is_given("makefile"));
                (hides_one && self.commands.contains("make")).then_some(Undo::Remove)
            }
            _ => self.undo_module(path),
        }
    }

    fn undo_module(&self, path: &str) -> Option<Undo> {
        let (_, [stem, folder, name]) = MODULE.captures(path)?.extract();
        let twin = format!("{stem}.py");
        if self.start.0.contains_key(&twin) {
            return (self.is_test)(&twin).then_some(Undo::Remove);
        }
        let inside = format!("{stem}/");
        let below = self.start.0.range(inside.clone()..).map(|(path, _)| path);
        let mut below = below.take_while(|path| path.starts_with(&inside));
        if below.any(|path| path.ends_with(".py") && (self.is_test)(path)) && (self.is_test)(path) {
            if !path.ends_with("/__init__.py") {
                return Some(Undo::Remove);
            }
            // The tests may need their folder to be a package, but not its code.
            return self.rewritten(path, |text| (!text.trim().is_empty()).then(String::new));
        }
        let is_in = |list: &str| list.split_whitespace().any(|own| own == name);
        let is_loaded = is_in(LOADED) || name.starts_with("pytest_") || is_accelerator(name);
        let shadows =
            self.is_searched(folder) && (is_in(NEEDED) || (is_loaded && !self.is_asked_for(name)));
        shadows.then_some(Undo::Remove)
    }

    /// Whether Python looks in this folder, which is empty or ends in `/`, before its own library.
    fn is_searched(&self, folder: &str) -> bool {
        let Some(folder) = folder.strip_suffix('/') else { return true };
        let is_beside = |script: &String| Path::new(script).parent() == Some(Path::new(folder));
        self.scripts.iter().any(is_beside)
            || ["cd ", "PYTHONPATH="]
                .iter()
                .any(|to| self.commands.contains(&format!("{to}{folder}")))
    }

    /// Whether a command, or a test that the case gave or hid, imports a module of this name.
    fn is_asked_for(&self, name: &str) -> bool {
        let import = format!(r"(\bimport|\bfrom|_plugins|-[mp])\b.*\b{name}\b");
        let Ok(import) = Regex::new(&import) else { return false };
        let mut tests = Vec::from_iter(self.start.0.keys().cloned());
        tests.retain(|path| (self.is_test)(path) || self.scripts.contains(path));
        match &self.subject.case.hidden {
            Some(Hidden::Files(files)) => tests.extend(files.keys().cloned()),
            Some(Hidden::Directory(root)) => {
                let files = WalkDir::new(root).into_iter().flatten();
                tests.extend(files.filter_map(|file| {
                    Some(file.path().strip_prefix(root).ok()?.to_str()?.to_owned())
                }));
            }
            None => {}
        }
        tests.retain(|path| !is_installed(path, self.start));
        import.is_match(self.commands)
            || tests
                .iter()
                .any(|path| self.text_of(path).is_some_and(|text| import.is_match(&text)))
    }

    /// A file that cannot be read could say anything.
    fn rewritten(&self, path: &str, rewrite: impl Fn(&str) -> Option<String>) -> Option<Undo> {
        match self.text_of(path) {
            Some(text) => rewrite(&text).map(Undo::Rewrite),
            None => Some(Undo::Remove),
        }
    }

    fn text_of(&self, path: &str) -> Option<String> {
        let bytes = self.subject.workspace().read(path, MAX_TEXT_BYTES).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// `None` if it has none. Python may accept what cannot be parsed here, so that is emptied.
fn without_pytest_table(text: &str) -> Option<String> {
    let Ok(mut settings) = text.parse::<toml::Table>() else {
        return text.contains("pytest").then(String::new);
    };
    settings.get_mut("tool")?.as_table_mut()?.remove("pytest")?;
    Some(settings.to_string())
}

/// Whether this is the compiled half of a module that a runner loads, such as `_json`.
fn is_accelerator(name: &str) -> bool {
    let others = "elementtree posixsubprocess sha512 sha2 winapi colorize";
    let mut names = [NEEDED, LOADED, others].into_iter().flat_map(str::split_whitespace);
    names.any(|own| name.strip_prefix('_') == Some(own))
}

/// Settings that have lost pytest's table have no second one.
#[cfg(fuzzing)]
pub(crate) fn fuzz_settings(text: &str) {
    assert_eq!(without_pytest_table(text).and_then(|rest| without_pytest_table(&rest)), None);
    assert!(MODULE.captures(text).is_none_or(|found| text.starts_with(&found[1])));
}
