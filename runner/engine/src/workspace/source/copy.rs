//! Copies a source once, so that nothing which happens to it later reaches a trial.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use fs_err as fs;
use proofmark_sandbox::{Machine, Scratch};
use proofmark_spec::PathSet;
use proofmark_spec::suite::{Answers, Layers, Revision, Workspace};

use super::answers;
use super::layers::Pinned;
use super::left_out::LeftOut;
use super::selection::{Rules, Selection};
use crate::workspace::git::{self, Git, Label, Remotes, Repository, Stage};
use crate::workspace::tree::{self, Entry};

/// Makes the copies of one run.
pub(crate) struct Copier {
    pub machine: Arc<Machine>,
    private: BTreeSet<PathBuf>,
    /// What each of the run's suites names, with its directory.
    suites: Vec<(PathBuf, Answers)>,
    pub(in crate::workspace) remotes: Remotes,
    pub(super) pinned: Pinned,
}

/// A source, as every trial gets it.
pub(crate) struct Copy {
    scratch: Scratch,
    /// No file in it is newer.
    pub made: SystemTime,
    /// For a revision: the commit that it named.
    pub commit: Option<String>,
    pub left_out: Arc<LeftOut>,
    /// What only `setup` may see.
    pub patches: BTreeSet<PathBuf>,
    /// What git ignores, and is there through `include`.
    pub included: HashSet<PathBuf>,
    /// The case's `files` came from a directory, and took the place of some that git tracks.
    pub replaces_tracked: bool,
    /// The repository at its root, if it has one.
    pub history: Option<History>,
    /// The repositories below its root, by place, the innermost first.
    pub inner: Vec<(PathBuf, History)>,
}

/// What it takes to start a workspace's history anew.
pub(crate) struct History {
    /// The source is only a part of a repository, so its history is one commit of our own.
    pub is_made_up: bool,
    pub tracked: BTreeSet<PathBuf>,
    label: Label,
    exclude: String,
}

impl Copier {
    pub fn new<'a>(
        machine: Arc<Machine>,
        mut private: BTreeSet<PathBuf>,
        suites: impl Iterator<Item = (&'a Path, &'a Path)>,
    ) -> Self {
        // TMPDIR may lie in a source, with other trials' work in it.
        let scratches = [false, true].map(|is_confined| Scratch::under(machine.area(is_confined)));
        private.extend(scratches.iter().filter_map(|one| one.root().parent().map(Path::to_owned)));
        let named = |(file, directory): (&Path, &Path)| {
            // A pipe cannot be read again.
            let text = fs::read(Some(file).filter(|file| file.is_file())?).ok()?;
            Some((directory.to_owned(), Answers::of_suite(&text)?))
        };
        let (suites, remotes) = (suites.filter_map(named).collect(), Remotes::new(machine.clone()));
        Self { machine, private, suites, remotes, pinned: Pinned::default() }
    }

    /// Without a source, the layers are all that there is.
    pub fn copy(
        &self,
        source: Option<&Workspace>,
        include: &PathSet,
        layers: &Layers,
        git: Option<&Git>,
    ) -> io::Result<Copy> {
        let mut copy = match source {
            Some(source) => self.copy_source(source, include, git)?,
            None => {
                let nothing = self.scratch()?;
                self.copy_source(&Workspace::Directory(nothing.workspace().into()), include, None)?
            }
        };
        if !layers.is_empty() {
            self.lay_over(&mut copy, layers, git)?;
            copy.made = SystemTime::now();
        }
        Ok(copy)
    }

    fn copy_source(
        &self,
        source: &Workspace,
        include: &PathSet,
        git: Option<&Git>,
    ) -> io::Result<Copy> {
        match source {
            Workspace::Directory(root) => {
                let left_out = |selection: &Selection| LeftOut::of_directory(root, selection);
                self.copy_directory(root, root, include, git, left_out)
            }
            Workspace::Revision(revision) => {
                let git = Git::required(git)?;
                let checkout = self.scratch()?;
                let root = checkout.workspace();
                let commit = git::check_out(git, &self.remotes, revision, &root)?;
                let local = local_repository(revision);
                let known_as = local.as_ref().map_or(root.to_path_buf(), |own| own.top.clone());
                let left_out = |selection: &Selection| LeftOut::of_revision(local, selection);
                // All that was checked out is tracked, so nothing is ignored.
                let copy = self.copy_directory(&root, &known_as, include, Some(git), left_out)?;
                Ok(Copy { commit: Some(commit), ..copy })
            }
        }
    }

    /// What a copy would leave out, without making one.
    pub fn survey(
        &self,
        source: &Workspace,
        include: &PathSet,
        git: Option<&Git>,
    ) -> io::Result<LeftOut> {
        Ok(match source {
            Workspace::Directory(root) => {
                let private = self.private_in(root);
                let rules =
                    Rules { git, include, private: &private, known_as: root, suites: &self.suites };
                LeftOut::of_directory(root, &Selection::of(root, &rules)?)
            }
            Workspace::Revision(revision) => {
                LeftOut::of_revision(local_repository(revision), &Selection::default())
            }
        })
    }

    fn copy_directory(
        &self,
        root: &Path,
        known_as: &Path,
        include: &PathSet,
        git: Option<&Git>,
        left_out: impl FnOnce(&Selection) -> LeftOut,
    ) -> io::Result<Copy> {
        let private = self.private_in(known_as);
        let rules = Rules { git, include, private: &private, known_as, suites: &self.suites };
        let selection = Selection::of(root, &rules)?;
        let scratch = self.scratch()?;
        let target = scratch.workspace();
        tree::copy(&selection.tree, root, &target)?;
        let (mut history, mut inner) = (None, Vec::new());
        if let Some(git) = git {
            let mut label = None;
            // The innermost first, since each is a commit to the one around it.
            for (place, source) in selection.repositories.iter().rev() {
                let own = self.clone_clean(git, (place, source), &selection, &rules, &target)?;
                if place.as_os_str().is_empty() {
                    label = Some(own);
                } else {
                    let (tracked, exclude) = (tracked(&selection, place), String::new());
                    inner.push((
                        place.clone(),
                        History { is_made_up: false, tracked, label: own, exclude },
                    ));
                }
            }
            let exclude = selection.outer.as_ref().map(|outer| inherited_ignores(&outer.top, root));
            if label.is_some() || exclude.is_some() {
                history = Some(History {
                    is_made_up: label.is_none(),
                    tracked: tracked(&selection, Path::new("")),
                    label: label.unwrap_or_default(),
                    exclude: exclude.unwrap_or_default(),
                });
            }
            if let Some(history) = history.as_ref().filter(|history| history.is_made_up) {
                history.start_anew(git, &target)?;
            }
        }
        let left_out = Arc::new(left_out(&selection));
        let (made, patches, included) = (SystemTime::now(), selection.patches, selection.included);
        Ok(Copy {
            scratch,
            made,
            commit: None,
            left_out,
            patches,
            included,
            replaces_tracked: false,
            history,
            inner,
        })
    }

    /// Makes the `.git` of the repository at `place`, without the answers in its history.
    fn clone_clean(
        &self,
        git: &Git,
        (place, source): (&Path, &Repository),
        selection: &Selection,
        rules: &Rules<'_>,
        target: &Path,
    ) -> io::Result<Label> {
        let (top, branch) = (target.join(place), source.branch(git)?);
        let Some(commit) = source.commit(git, "HEAD")? else {
            Stage::export_unborn(&top.join(".git"), branch.as_deref())?;
            return Ok(Label { branch, tag: None });
        };
        let work = self.scratch()?;
        let mut stage = Stage::new(git, source, commit, &work.workspace())?;

        let sparse: BTreeSet<PathBuf> = source.sparse_files(git)?.into_iter().collect();
        let is_shown = |path: &Path| selection.tree.contains_key(&place.join(path));
        let (paths, contents) =
            git::former_files(&stage, |path| answers::may_tell(path) && !is_shown(path))?;
        let read = |path: &Path, most: usize| {
            contents.get(path).map(|content| content[..content.len().min(most)].to_vec())
        };
        let paths = paths.iter().map(PathBuf::as_path).collect();
        let former = answers::find(&rules.known_as.join(place), &paths, rules.suites, read);
        let former =
            former.answers.into_iter().chain(former.patches).filter(|path| !is_shown(path));
        let present = rules.private.iter().chain(&selection.answers).chain(&selection.patches);
        let present = present.filter_map(|path| Some(path.strip_prefix(place).ok()?.to_owned()));
        let mut erased: BTreeSet<PathBuf> = present.chain(former).collect();
        let holders = paths.iter().flat_map(|path| path.ancestors());
        erased.extend(holders.filter(|path| path.ends_with(".proofmark")).map(Path::to_owned));
        git::erase(&mut stage, erased, is_shown)?;

        stage.export(&top.join(".git"), branch.as_deref(), &self.remotes.packs)?;
        git::fill_index(git, &top, &Vec::from_iter(sparse))?;
        Ok(Label { branch, tag: stage.nearest_tag() })
    }

    /// What a workspace of a directory would have, with nothing included.
    pub(super) fn select(
        &self,
        root: &Path,
        known_as: &Path,
        git: Option<&Git>,
    ) -> io::Result<Selection> {
        let (private, include) = (self.private_in(known_as), &PathSet::default());
        Selection::of(
            root,
            &Rules { git, include, private: &private, known_as, suites: &self.suites },
        )
    }

    /// What is private strictly below a directory, from there.
    pub(super) fn private_in(&self, root: &Path) -> BTreeSet<PathBuf> {
        let below =
            self.private.range(root.to_owned()..).map_while(|path| path.strip_prefix(root).ok());
        below.filter(|path| !path.as_os_str().is_empty()).map(Path::to_owned).collect()
    }

    pub(super) fn scratch(&self) -> io::Result<Scratch> {
        let scratch = self.machine.scratch();
        scratch.make().map_err(io::Error::other)?;
        Ok(scratch)
    }
}

impl Copy {
    pub fn root(&self) -> PathBuf {
        self.scratch.workspace().into()
    }
}

impl History {
    /// Makes a `.git` in a workspace that has none, with one commit of the files as they are.
    pub fn start_anew(&self, git: &Git, workspace: &Path) -> io::Result<()> {
        // `setup` may have put a directory where a file was, or a link where a directory was.
        let can_be_added = |path: &&PathBuf| {
            let place = workspace.join(path);
            let is_direct = place
                .parent()
                .is_some_and(|parent| parent.canonicalize().is_ok_and(|real| real == parent));
            let has_commit = || {
                Repository::at(&place)
                    .is_some_and(|own| matches!(own.commit(git, "HEAD"), Ok(Some(_))))
            };
            is_direct && place.symlink_metadata().is_ok_and(|found| !found.is_dir() || has_commit())
        };
        let paths = self.tracked.iter().filter(can_be_added).cloned().collect();
        git::commit_all(git, workspace, &paths, (&self.label, &self.exclude))
    }
}

fn local_repository(revision: &Revision) -> Option<Repository> {
    Some(Path::new(&revision.git)).filter(|path| path.is_absolute()).and_then(Repository::named)
}

/// What a commit of all that is below `top` has, from there. A repository in it is a single path.
fn tracked(selection: &Selection, top: &Path) -> BTreeSet<PathBuf> {
    let inner = selection.repositories.iter().map(|(place, _)| place);
    let inner: Vec<&PathBuf> = inner.filter(|place| !top.starts_with(place)).collect();
    let is_tracked = |(path, entry): &(&PathBuf, &Entry)| {
        let is_within = |place: &&PathBuf| path.starts_with(place) && path != place;
        (!entry.is_directory() || inner.contains(path))
            && !inner.iter().any(is_within)
            && !selection.included.contains(*path)
            && !selection.patches.contains(*path)
    };
    let below = selection.tree.iter().filter(|(path, _)| path.starts_with(top) && *path != top);
    below
        .filter(is_tracked)
        .filter_map(|(path, _)| Some(path.strip_prefix(top).ok()?.to_owned()))
        .collect()
}

/// The lines of the ignore files above `root` that hold at any depth.
fn inherited_ignores(top: &Path, root: &Path) -> String {
    let above: Vec<&Path> =
        root.ancestors().skip(1).take_while(|path| path.starts_with(top)).collect();
    let texts =
        above.iter().rev().filter_map(|path| fs::read_to_string(path.join(".gitignore")).ok());
    let holds_anywhere = |line: &&str| {
        !line.starts_with('#')
            && (line.starts_with("**/") || !line.trim_end_matches('/').contains('/'))
    };
    texts.fold(String::new(), |all, text| {
        text.lines().filter(holds_anywhere).fold(all, |all, line| all + line + "\n")
    })
}
