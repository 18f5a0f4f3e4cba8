//! Finds the data that a check's script names beside itself, such as its expected output.
//!
//! A script also names what it tests. So code is never taken for a grader's data, and nor is data
//! that the project's own code names, or that a script or a task names as the workspace's.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use proofmark_spec::suite::{MAX_SCRIPT_BYTES, named_beside};
use rayon::prelude::*;

const DATA: [&str; 25] = [
    "ans", "bin", "csv", "dat", "db", "expected", "gold", "golden", "in", "json", "jsonl",
    "ndjson", "npy", "npz", "out", "parquet", "pkl", "png", "snap", "sqlite", "tsv", "txt", "xml",
    "yaml", "yml",
];

/// These are written like data, but a build reads them without naming them.
const MANIFESTS: [&str; 9] = [
    "CMakeLists.txt",
    "MANIFEST.in",
    "Makefile.in",
    "composer.json",
    "package-lock.json",
    "package.json",
    "pom.xml",
    "requirements.txt",
    "tsconfig.json",
];

/// A file whose name begins so is an answer whoever else names it, such as the script that made it.
const TELLING: [&str; 2] = ["expected", "golden"];

/// A script with none of these does not know where it lies, and so reads in the workspace.
const OWN_PLACE: [&str; 9] = [
    "$0",
    "${0",
    "BASH_SOURCE",
    "FindBin",
    "__FILE__",
    "__dir",
    "__file",
    "argv[0]",
    "import.meta",
];

/// The files and directories of data that `scripts` name. `files` are all that the source has, of
/// which the agent gets all but `answers`. `tasks` are the suites' prompts and the paths of their
/// checks on files. `read` gives the start of a file, up to a length.
pub(super) fn find(
    scripts: &BTreeSet<&Path>,
    tasks: &BTreeSet<String>,
    files: &BTreeSet<&Path>,
    answers: &BTreeSet<PathBuf>,
    read: impl Fn(&Path, usize) -> Option<Vec<u8>> + Sync,
) -> BTreeSet<PathBuf> {
    let text = |path: &Path| {
        String::from_utf8_lossy(&read(path, MAX_SCRIPT_BYTES).unwrap_or_default()).into_owned()
    };
    let (mut data, mut agents) = (BTreeSet::new(), BTreeSet::new());
    // At the root, a name means the agent's own file.
    for script in scripts.iter().filter(|script| script.parent() != Some(Path::new(""))) {
        if script.extension().is_some() && is_data(script, &read) {
            continue;
        }
        let own = text(script);
        let names = named_beside(script, &own);
        let is_named = |file: &Path| {
            file.file_name().is_some_and(|name| names.contains(&script.with_file_name(name)))
        };
        for path in &names {
            let is_wanted = |file: &&Path| {
                tasks.iter().any(|task| has_path(task, file))
                    || !is_telling(file)
                        && [file, &**path].iter().any(|at| is_in_workspace(&own, at))
            };
            let (wanted, others): (Vec<_>, Vec<_>) = held_by(files, path).partition(is_wanted);
            let (held, rest): (Vec<_>, Vec<_>) =
                others.into_iter().partition(|file| is_data(file, &read));
            if wanted.is_empty() && !held.is_empty() && rest.iter().all(|file| is_readme(file)) {
                data.insert(path.clone());
            } else {
                let is_read = |file: &&Path| file.parent() == Some(path) && is_named(file);
                data.extend(held.into_iter().filter(is_read).map(Path::to_owned));
            }
            agents.extend(wanted.into_iter().map(Path::to_owned));
        }
        // A module that it imports may be what it tests, so only a telling name counts there.
        let modules = names.iter().map(|name| name.with_extension("py"));
        let modules = modules.filter(|module| files.contains(module.as_path()));
        let further = modules.flat_map(|module| named_beside(&module, &text(&module)));
        data.extend(further.chain(named_above(script, &own)).filter(|file| {
            files.contains(file.as_path())
                && is_telling(file)
                && is_data(file, &read)
                && !tasks.iter().any(|task| has_path(task, file))
        }));
    }
    data.retain(|path| !agents.iter().any(|file| file.starts_with(path)));
    let shareable =
        data.iter().filter(|path| !(files.contains(path.as_path()) && is_telling(path)));
    let shareable = Vec::from_iter(shareable.cloned());
    if shareable.is_empty() {
        return data;
    }
    let is_own_code = |file: &&&Path| {
        !file.ancestors().any(|holder| answers.contains(holder))
            && !file.extension().is_some_and(|kind| kind == "md" || kind == "rst")
            && !is_data(file, &read)
    };
    let named_by = |file: &&Path| {
        let text = text(file);
        let beside = shareable.iter().any(|path| path.parent() == file.parent());
        let beside = if beside { named_beside(file, &text) } else { BTreeSet::new() };
        let is_named =
            |path: &&PathBuf| beside.contains(*path) || text.contains(&*path.to_string_lossy());
        Vec::from_iter(shareable.iter().filter(is_named).cloned())
    };
    let shared: BTreeSet<PathBuf> =
        files.par_iter().filter(is_own_code).flat_map_iter(named_by).collect();
    &data - &shared
}

/// The files at or below a path.
fn held_by<'a>(files: &'a BTreeSet<&'a Path>, path: &'a Path) -> impl Iterator<Item = &'a Path> {
    files.range::<&Path, _>(path..).copied().take_while(move |file| file.starts_with(path))
}

/// Whether a script reads this path in the workspace, and not from where it lies itself.
fn is_in_workspace(script: &str, path: &Path) -> bool {
    let is_comment =
        |line: &&str| ["#", "//"].iter().any(|mark| line.trim_start().starts_with(mark));
    let mut lines = script.lines().filter(|line| !is_comment(line));
    if OWN_PLACE.iter().any(|word| script.contains(word)) {
        return lines.any(|line| has_path(line, path));
    }
    // As in `cd scripts`, or `Path("scripts") / "deploy.yaml"`.
    path.iter().all(|part| lines.clone().any(|line| line.contains(&*part.to_string_lossy())))
}

/// Whether a text has this path from the workspace's root, and not as the end of another path.
fn has_path(text: &str, path: &Path) -> bool {
    let is_in_name = |c: char| c.is_alphanumeric() || "_-".contains(c);
    text.match_indices(&*path.to_string_lossy()).any(|(start, found)| {
        let before = text[..start].strip_suffix("./").unwrap_or(&text[..start]);
        let is_here = ["$PWD/", "${PWD}/", "$(pwd)/"].iter().any(|here| before.ends_with(here));
        (is_here || !before.ends_with(|c| is_in_name(c) || "./".contains(c)))
            && !text[start + found.len()..].starts_with(is_in_name)
    })
}

/// The paths that a script names by going up from its own directory.
fn named_above(script: &Path, text: &str) -> Vec<PathBuf> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"_-./".contains(c));
    let resolved = words.filter_map(|word| {
        let (mut place, mut rest) = (script.parent()?, &word[word.find("../")?..]);
        while let Some(below) = rest.strip_prefix("../") {
            (place, rest) = (place.parent()?, below);
        }
        Some(place.join(rest))
    });
    resolved.collect()
}

fn is_readme(file: &Path) -> bool {
    file.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("readme"))
}

fn is_data(file: &Path, read: impl Fn(&Path, usize) -> Option<Vec<u8>>) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    match file.extension() {
        _ if MANIFESTS.contains(&&*name) => false,
        Some(kind) => {
            DATA.iter().any(|data| kind == *data)
                || file.file_stem().is_some_and(|stem| stem == "expected")
        }
        // Not a `Makefile`, and not a script.
        None => !name.ends_with("file") && read(file, 2).is_some_and(|start| start != b"#!"),
    }
}

fn is_telling(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_first_word =
        |word: &&str| name.split(|c: char| !c.is_alphabetic()).next() == Some(*word);
    TELLING.iter().any(is_first_word)
}

/// A path that a script names on a line of its own is found, whatever stands before it.
#[cfg(fuzzing)]
pub fn fuzz_script(text: &str) {
    let (script, data) = (Path::new("evals/a/check.py"), Path::new("evals/data.csv"));
    let text = format!("{text}\nevals/data.csv ../data.csv");
    assert!(is_in_workspace(&text, data));
    assert!(named_above(script, &text).iter().any(|path| path == data));
    assert!(named_beside(script, &text).iter().all(|path| path.parent() == script.parent()));
}
