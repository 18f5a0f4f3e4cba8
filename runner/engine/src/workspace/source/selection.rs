//! Decides which of a directory's files a workspace gets.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use fs_err as fs;
use ignore::WalkBuilder;
use proofmark_spec::PathSet;
use proofmark_spec::suite::Answers;
use walkdir::WalkDir;

use super::{answers, grader_data};
use crate::workspace::git::{Git, Repository};
use crate::workspace::tree::{Entry, Tree, check_count, usual_mode};

/// What decides it.
pub(super) struct Rules<'a> {
    pub git: Option<&'a Git>,
    /// The ignored paths that are wanted all the same.
    pub include: &'a PathSet,
    /// The run's own answers, from the root.
    pub private: &'a BTreeSet<PathBuf>,
    /// Where the root is as the suites know it, and what they name.
    pub known_as: &'a Path,
    pub suites: &'a [(PathBuf, Answers)],
}

/// Every path is from the root.
#[derive(Default)]
pub(super) struct Selection {
    pub tree: Tree,
    /// Those whose working trees begin at the root or below it.
    pub repositories: Vec<(PathBuf, Repository)>,
    /// The one that the root is a subdirectory of.
    pub outer: Option<Repository>,
    /// The submodules that were never checked out.
    pub unfilled: Vec<PathBuf>,
    /// What git ignores, and was left out.
    pub ignored: BTreeSet<PathBuf>,
    /// What git ignores, and is there through `include`.
    pub included: HashSet<PathBuf>,
    /// What was left out for being an answer, beside the run's own.
    pub answers: BTreeSet<PathBuf>,
    /// What only `setup` may see. They are in the tree.
    pub patches: BTreeSet<PathBuf>,
}

/// The paths that a repository would have, with their directories. Outside one, there is no list.
type Listed = Option<Rc<HashSet<PathBuf>>>;

impl Selection {
    pub fn of(root: &Path, rules: &Rules<'_>) -> io::Result<Self> {
        let mut selection = Self::default();
        let mut listed = None;
        if let Some(top) = root.ancestors().find(|top| is_top(top)).filter(|top| *top != root) {
            listed = list(top, root, Path::new(""), rules.git)?;
            selection.outer = Repository::at(top).filter(|_| listed.is_some());
        }
        selection.walk(root, listed, rules)?;
        selection.drop_answers(root, rules);
        for (place, repository) in &selection.repositories {
            let submodules = rules.git.map(|git| repository.submodules(git)).transpose()?;
            let paths = submodules.into_iter().flatten().map(|path| place.join(path));
            selection.unfilled.extend(paths.filter(|path| is_hollow(&root.join(path))));
        }
        Ok(selection)
    }

    fn walk(&mut self, root: &Path, listed: Listed, rules: &Rules<'_>) -> io::Result<()> {
        let usual = usual_mode(root)?;
        let mut waiting = vec![(PathBuf::new(), listed)];
        while let Some((directory, mut listed)) = waiting.pop() {
            let place = root.join(&directory);
            if is_top(&place) {
                listed = list(&place, &place, &directory, rules.git)?;
                self.repositories
                    .extend(Repository::at(&place).map(|own| (directory.clone(), own)));
            }
            for found in fs::read_dir(&place)? {
                let (found, name) = found.map(|found| (found.path(), found.file_name()))?;
                let path = directory.join(&name);
                if name == ".git" || name == ".proofmark" || rules.private.contains(&path) {
                    continue;
                }
                let is_listed = listed.as_ref().is_none_or(|listed| listed.contains(&path));
                if !is_listed && !is_hollow(&found) {
                    self.take_included(root, path, rules)?;
                } else if let Some(entry) = Entry::of_source(&found, usual)? {
                    if entry.is_directory() {
                        waiting.push((path.clone(), listed.clone()));
                    }
                    self.tree.insert(path, entry);
                }
                check_count(self.tree.len(), root)?;
            }
        }
        Ok(())
    }

    /// Takes what `include` names at or below an ignored path.
    fn take_included(
        &mut self,
        root: &Path,
        ignored: PathBuf,
        rules: &Rules<'_>,
    ) -> io::Result<()> {
        let is_named = |path: &Path| rules.include.matches(&path.to_string_lossy());
        if !rules.include.written().is_empty() {
            let usual = usual_mode(root)?;
            let inside = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
            let walk = WalkDir::new(root.join(&ignored)).follow_root_links(false).into_iter();
            for found in walk.filter_entry(|found| {
                found.file_name() != ".git" && !rules.private.contains(&inside(found.path()))
            }) {
                let path = match found {
                    Ok(found) => inside(found.path()),
                    Err(error) if error.path().is_some_and(|path| is_named(&inside(path))) => {
                        return Err(error.into());
                    }
                    Err(_) => continue,
                };
                let holders = path.ancestors().take_while(|holder| holder.starts_with(&ignored));
                for holder in holders.take(if is_named(&path) { usize::MAX } else { 0 }) {
                    if !self.included.insert(holder.to_owned()) {
                        break;
                    }
                    let entry = Entry::of_source(&root.join(holder), usual)?;
                    self.tree.extend(entry.map(|entry| (holder.to_owned(), entry)));
                }
                check_count(self.tree.len(), root)?;
            }
        }
        if !is_named(&ignored) {
            self.ignored.insert(ignored);
        }
        Ok(())
    }

    fn drop_answers(&mut self, root: &Path, rules: &Rules<'_>) {
        let files = self.tree.iter().filter(|(_, entry)| !entry.is_directory());
        let files = files.map(|(path, _)| path.as_path()).collect();
        let read = |path: &Path, most: usize| {
            let Entry::File { .. } = self.tree.get(path)? else { return None };
            let mut start = Vec::new();
            fs::File::open(root.join(path)).ok()?.take(most as u64).read_to_end(&mut start).ok()?;
            Some(start)
        };
        let found = answers::find(rules.known_as, &files, rules.suites, read);
        // A wildcard was not meant for an answer, but its whole path was.
        let is_wanted = |path: &PathBuf| {
            let mut globs = rules.include.written().iter();
            globs.any(|glob| {
                Path::new(glob.trim_start_matches("./").trim_start_matches('/')) == path
            })
        };
        let is_answer = |path: &PathBuf| self.tree.contains_key(path) && !is_wanted(path);
        let mut answers: BTreeSet<_> = found.answers.into_iter().filter(is_answer).collect();
        let scripts = found.scripts.intersection(&answers).map(PathBuf::as_path).collect();
        let data = grader_data::find(&scripts, &found.tasks, &files, &answers, read);
        answers.extend(data.into_iter().filter(is_answer));
        self.answers = answers;
        self.patches = found.patches.into_iter().filter(is_answer).collect();
        let is_kept = |path: &Path| !path.ancestors().any(|holder| self.answers.contains(holder));
        let topmost = self.answers.iter().filter(|path| path.parent().is_none_or(is_kept));
        let topmost = topmost.cloned().collect();
        self.tree.retain(|path, _| is_kept(path));
        self.repositories.retain(|(path, _)| is_kept(path));
        self.answers = topmost;
    }
}

/// Whether a file's name is one under which people keep their keys.
pub(crate) fn may_hold_keys(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name == ".env" || name.as_encoded_bytes().starts_with(b".env."))
}

fn is_top(directory: &Path) -> bool {
    directory.join(".git").symlink_metadata().is_ok()
}

/// Whether it is a directory with no file in it, of which git knows nothing either way.
fn is_hollow(path: &Path) -> bool {
    let mut walk = WalkDir::new(path).follow_root_links(false).into_iter();
    walk.all(|found| found.is_ok_and(|found| found.file_type().is_dir()))
}

/// Lists `directory`, in the working tree at `top`. It stands at `place` in the workspace.
fn list(top: &Path, directory: &Path, place: &Path, git: Option<&Git>) -> io::Result<Listed> {
    let inside = directory.strip_prefix(top).map_err(io::Error::other)?;
    let files = match (git, Repository::at(top)) {
        (Some(git), Some(repository)) => repository.files(git, inside)?,
        _ => unignored(top, directory)?,
    };
    Ok(files.map(|files| {
        let files = files.iter().map(|file| place.join(file));
        Rc::new(
            files.flat_map(|file| Vec::from_iter(file.ancestors().map(Path::to_owned))).collect(),
        )
    }))
}

/// Where git cannot be asked, the ignore files decide by themselves.
fn unignored(top: &Path, directory: &Path) -> io::Result<Option<Vec<PathBuf>>> {
    let own = directory.to_owned();
    let mut walk = WalkBuilder::new(top);
    walk.standard_filters(false).git_ignore(true).git_exclude(true).require_git(false);
    walk.filter_entry(move |found| {
        let path = found.path();
        found.file_name() != ".git" && (own.starts_with(path) || path.starts_with(&own))
    });
    let mut files = Vec::new();
    for found in walk.build() {
        let found = found.map_err(io::Error::other)?;
        files.extend(found.path().strip_prefix(directory).map(Path::to_owned));
    }
    Ok(Some(files).filter(|files| !files.is_empty()))
}
