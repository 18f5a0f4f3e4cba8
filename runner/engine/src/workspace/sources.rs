//! The sources of a run's workspaces: each is copied and stored once, and gives a case its start.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use parking_lot::Mutex;
use proofmark_evidence::payload::SourceTaken;
use proofmark_evidence::{Log, TrialLog};
use proofmark_grade::{Fault, blocking};
use proofmark_sandbox::{HostPath, Machine, Sandbox};
use proofmark_spec::suite::{Fix, Hidden, Layers, Revision, Skill, Workspace};
use proofmark_spec::{Case, PathSet, Plan};
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::demand::Demand;
use super::git::{Git, Repository};
use super::planted::commits_late;
use super::snapshot::Snapshot;
use super::source::{Copier, Copy, FixCommit, LeftOut, may_hold_keys};
use super::start::Start;
use super::taken::{self, without_user};

pub(crate) struct Sources {
    /// What no agent may see: the store, the reports, the suites, and the sources of hidden files.
    pub private: BTreeSet<PathBuf>,
    /// The git directories of the repositories that hold any of that, and so may have it too.
    histories: Vec<PathBuf>,
    pub(super) copier: Arc<Copier>,
    git: OnceLock<Option<Git>>,
    began: SystemTime,
    /// The directory of the first suite, from which sources are named.
    base: PathBuf,
    pub(super) sources: Mutex<HashMap<SourceKey, Arc<Source>>>,
    pub(super) demand: Mutex<Demand>,
    fixes: Mutex<HashMap<Revision, SharedFix>>,
}

/// A directory or revision, what is included, and what is laid over it.
pub(super) type SourceKey = (Option<Workspace>, Vec<String>, Layers);

type SharedFix = Arc<OnceCell<Result<Arc<FixCommit>, Fault>>>;

/// Each step is taken when a trial first needs it.
#[derive(Default)]
pub(super) struct Source {
    workspace: Option<Workspace>,
    include: PathSet,
    layers: Layers,
    copy: OnceCell<Result<Arc<Copy>, Fault>>,
    pub snapshot: OnceCell<Result<Arc<Snapshot>, Fault>>,
    /// That snapshot, by the paths that are withheld from it.
    lesser: tokio::sync::Mutex<HashMap<Vec<PathBuf>, Arc<Snapshot>>>,
    /// For a revision whose copy has been removed: what the next copy is made from.
    pinned: Option<Workspace>,
    left_out: OnceCell<Arc<LeftOut>>,
    /// Of a directory's files.
    digest: OnceLock<String>,
}

impl Sources {
    pub fn new(
        plan: &Plan,
        machine: Arc<Machine>,
        also_private: impl Iterator<Item = PathBuf>,
    ) -> Self {
        let suites = plan.suites.iter().map(|planned| &planned.suite);
        let hidden = suites.clone().flat_map(|suite| &suite.cases.private).map(PathBuf::as_path);
        let files = suites.clone().map(|suite| &*suite.path);
        let paths: BTreeSet<PathBuf> =
            files.chain(hidden).map(Path::to_owned).chain(also_private).collect();
        let private: BTreeSet<PathBuf> =
            paths.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let copied = suites.filter(|suite| {
            suite.cases.shapes().any(|case| case.workspace.is_some() || case.image.is_some())
        });
        let copied = copied.map(|suite| (&*suite.path, &*suite.directory));
        let holders: BTreeSet<&Path> = private.iter().flat_map(|path| path.ancestors()).collect();
        let repositories = holders.into_iter().filter_map(Repository::at);
        let sources = Self {
            histories: repositories.map(|repository| repository.common).collect(),
            git: OnceLock::new(),
            copier: Arc::new(Copier::new(machine, private.clone(), copied)),
            private,
            began: SystemTime::now(),
            base: plan
                .suites
                .first()
                .map(|first| first.suite.directory.clone())
                .unwrap_or_default(),
            sources: Mutex::default(),
            demand: Mutex::default(),
            fixes: Mutex::default(),
        };
        sources.expect_revisions(plan);
        sources
    }

    /// The answers that a build of this directory must not see: all that a workspace of it would lack
    /// for being one, and any `.env` that git ignores.
    pub async fn answers_in(&self, context: &Path) -> Vec<PathBuf> {
        let case =
            Case { workspace: Some(Workspace::Directory(context.to_owned())), ..Case::default() };
        self.survey(&case).await;
        let found = self.left_out(&case).unwrap_or_default();
        let all = self
            .private
            .iter()
            .chain(&self.histories)
            .chain(&found.answers)
            .chain(found.places.iter().filter(|path| may_hold_keys(path)));
        all.filter(|path| path.starts_with(context)).cloned().collect()
    }

    /// Copies the case's source, which may take a clone. Dropping this stops git. A fault is also
    /// kept for [`Self::start`].
    pub async fn fetch(&self, case: &Case) -> Option<Fault> {
        for skill in &case.skills {
            if let Err(fault) = self.skill(skill).await {
                return Some(fault);
            }
        }
        self.copy(&self.source(case)?).await.err()
    }

    /// The run's copy of the case's source, if it has one.
    pub async fn copy_of(&self, case: &Case) -> Result<Option<Arc<Copy>>, Fault> {
        let Some(source) = self.source(case) else { return Ok(None) };
        self.copy(&source).await.map(Some)
    }

    /// What is in place before `setup` runs.
    pub async fn start(&self, case: &Case, log: &Log) -> Result<Start, Fault> {
        let Some(source) = self.source(case) else {
            return Start::new(None, &case.files, self.began, self.git().cloned(), log).await;
        };
        let copy = self.copy(&source).await?;
        let take =
            || Box::pin(async { Snapshot::of(copy.root(), self.git(), log).await.map(Arc::new) });
        let mut snapshot = source.snapshot.get_or_init(take).await.clone()?;
        let mut withheld = Vec::new();
        if case.setup.is_none() {
            withheld.extend(copy.patches.iter().cloned());
        }
        if commits_late(case, &copy) {
            withheld.push(".git".into());
        }
        if !withheld.is_empty() {
            let mut known = source.lesser.lock().await;
            if !known.contains_key(&withheld) {
                known.insert(withheld.clone(), Arc::new(snapshot.without(&withheld, log).await?));
            }
            snapshot = known[&withheld].clone();
        }
        Start::new(Some(snapshot), &case.files, copy.made, self.git().cloned(), log).await
    }

    /// What the case's skills were when the run took them, if it has.
    pub fn skills_taken(&self, case: &Case) -> Vec<SourceTaken> {
        let taken = |Skill { directory, .. }: &Skill| {
            let version = self.copier.skill_digest(directory)?.to_string();
            Some(SourceTaken { name: taken::relative(directory, &self.base), version })
        };
        case.skills.iter().filter_map(taken).collect()
    }

    /// What the case's source was when the run took it, if it has.
    pub fn taken(&self, case: &Case) -> Option<Box<SourceTaken>> {
        let source = self.source(case)?;
        let copy = source.copy.get()?.as_ref().ok()?;
        let version = match &copy.commit {
            Some(commit) if source.layers.is_empty() => commit,
            _ => {
                let snapshot = source.snapshot.get()?.as_ref().ok()?;
                source.digest.get_or_init(|| taken::digest(&snapshot.tree, copy).to_string())
            }
        };
        let name =
            taken::name(source.workspace.as_ref(), &source.include, &source.layers, &self.base);
        Some(Box::new(SourceTaken { name, version: version.clone() }))
    }

    /// The case, with its source as the run took it: a directory is the run's own copy, and a
    /// revision is the commit that it named then.
    pub async fn pinned<'a>(&self, case: &'a Case) -> Cow<'a, Case> {
        let source = self.source(case);
        if source.is_none() && case.skills.is_empty() {
            return Cow::Borrowed(case);
        }
        let mut pinned = Case { include: None, ..case.clone() };
        match (&mut pinned.workspace, source) {
            (Some(Workspace::Directory(root)), Some(source)) => {
                self.copy(&source).await.into_iter().for_each(|copy| *root = copy.root());
            }
            (Some(Workspace::Revision(Revision { rev, .. })), Some(source)) => {
                let commit = source.copy.get().and_then(|copy| copy.as_ref().ok()?.commit.clone());
                commit.into_iter().for_each(|commit| *rev = commit);
            }
            _ => {}
        }
        for overlay in pinned.layers.files.iter_mut().chain(&mut pinned.layers.overlays) {
            let own = overlay.clone();
            let copy = self.with_git("", move |copier, git| copier.overlay(&own, git)).await;
            copy.into_iter().for_each(|root| overlay.source = Workspace::Directory(root));
        }
        for skill in &mut pinned.skills {
            self.skill(skill).await.into_iter().for_each(|root| skill.directory = root);
        }
        Cow::Owned(pinned)
    }

    /// The run's copy of a skill, as it is to be installed.
    pub async fn skill(&self, skill: &Skill) -> Result<PathBuf, Fault> {
        let (what, root) = (format!("read the skill `{}`", skill.name), skill.directory.clone());
        self.with_git(&what, move |copier, git| copier.skill(&root, git)).await
    }

    /// A task from history, with its commit's tests as its hidden files unless it has its own.
    pub async fn with_fix_read(&self, mut case: Arc<Case>) -> Result<Arc<Case>, Fault> {
        let Some(fix) = &case.fix else { return Ok(case) };
        let (commit, name) = (self.fix(&fix.commit).await?, fix.commit.rev.clone());
        let Case { hidden, fix: Some(fix), .. } = Arc::make_mut(&mut case) else {
            unreachable!("it has one")
        };
        fix.commit.rev.clone_from(&commit.id);
        if hidden.is_none() {
            if commit.tests.written.is_empty() {
                return Err(Fault::machinery(format!(
                    "the fix {name} adds or changes no file with a test's name; give the case `hidden` tests"
                )));
            }
            *hidden = Some(Hidden::Directory(commit.tests.root()));
            fix.deleted_tests = commit
                .tests
                .deleted
                .iter()
                .map(|path| path.to_string_lossy().into_owned())
                .collect();
        }
        let pinned = fix.commit.clone();
        self.fixes.lock().entry(pinned).or_insert_with(|| Arc::new(Ok(commit).into()));
        Ok(case)
    }

    /// Makes the changes of a fix, but for its tests.
    pub async fn apply_fix(&self, fix: &Fix, workspace: PathBuf) -> Result<(), Fault> {
        let commit = self.fix(&fix.commit).await?;
        blocking("apply the fix", move || commit.solution.apply(&workspace)).await
    }

    async fn fix(&self, revision: &Revision) -> Result<Arc<FixCommit>, Fault> {
        let (shared, own) =
            (self.fixes.lock().entry(revision.clone()).or_default().clone(), revision.clone());
        let what = format!("read the fix {} of {}", own.rev, without_user(&own.git));
        shared
            .get_or_init(|| {
                self.with_git(&what, move |copier, git| copier.fix(&own, git).map(Arc::new))
            })
            .await
            .clone()
    }

    /// Finds what a case's workspace leaves out, for a run that copies none.
    pub async fn survey(&self, case: &Case) {
        let Some(source) = self.source(case) else { return };
        let own = source.clone();
        let survey = move |copier: &Copier, git: Option<&Git>| {
            own.workspace
                .as_ref()
                .map_or(Ok(LeftOut::default()), |it| copier.survey(it, &own.include, git))
        };
        // What cannot be read here cannot be read in a sandbox either.
        let found = async || Arc::new(self.with_git("", survey).await.unwrap_or_default());
        source.left_out.get_or_init(found).await;
    }

    /// Has a sandbox conceal what was left out of the case's workspace, where it lies, and the
    /// history of what is private. What the caller runs programs from, or the suite mounts by name,
    /// stays in view.
    pub fn conceal(&self, case: &Case, sandbox: &mut Sandbox) {
        let left_out = self.left_out(case).unwrap_or_default();
        if left_out.places.is_empty() && self.histories.is_empty() {
            return;
        }
        let host = &self.copier.machine.env;
        // No program is run from a git directory.
        let path = host.raw_variable("PATH").filter(|_| !left_out.places.is_empty());
        let on_path = path.into_iter().flat_map(std::env::split_paths);
        let mounted = sandbox.layout.mounts.iter().map(|mount| mount.source.to_path_buf());
        let wanted: Vec<PathBuf> =
            on_path.chain(mounted).filter_map(|path| path.canonicalize().ok()).collect();
        let is_wanted = |place: &Path| {
            wanted.iter().any(|path| path.starts_with(place))
                || place.ends_with("node_modules")
                || place.join("pyvenv.cfg").exists()
                // A link that is covered would cover what it leads to.
                || place.is_symlink()
        };
        let more = left_out
            .places
            .iter()
            .chain(&self.histories)
            .filter(|place| !is_wanted(place))
            .map(HostPath::new);
        let all: BTreeSet<HostPath> =
            sandbox.layout.concealed.iter().cloned().chain(more).collect();
        sandbox.layout.concealed = all.into_iter().collect();
    }

    /// Says what the workspace lacked, for a trial that may have failed for want of it.
    pub async fn mention_left_out(&self, case: &Case, log: &TrialLog) {
        for note in self.left_out(case).map(|left_out| left_out.notes.clone()).unwrap_or_default() {
            log.warn("left_out", note).await;
        }
    }

    fn left_out(&self, case: &Case) -> Option<Arc<LeftOut>> {
        self.source(case)?.left_out.get().cloned()
    }

    pub(super) fn source(&self, case: &Case) -> Option<Arc<Source>> {
        let key = key_of(case)?;
        let new = || {
            let (workspace, layers) = (case.workspace.clone(), case.layers.clone());
            let include = case.include.clone().unwrap_or_default();
            Arc::new(Source { workspace, include, layers, ..Source::default() })
        };
        Some(self.sources.lock().entry(key).or_insert_with(new).clone())
    }

    /// Gives up the copy of a revision, which is removed when the result is dropped. If it is wanted
    /// again, it is made from the same commit. A directory may have changed by then, so its copy stays.
    pub(super) fn release(&self, key: &SourceKey) -> Option<Arc<Source>> {
        let mut sources = self.sources.lock();
        let source = sources.get_mut(key)?;
        let rev = source.copy.get()?.as_ref().ok()?.commit.clone()?;
        let Some(Workspace::Revision(Revision { git, .. })) = &source.workspace else {
            return None;
        };
        let uncopied = Source {
            pinned: Some(Workspace::Revision(Revision { git: git.clone(), rev })),
            workspace: source.workspace.clone(),
            include: source.include.clone(),
            layers: source.layers.clone(),
            ..Source::default()
        };
        Some(std::mem::replace(source, Arc::new(uncopied)))
    }

    pub(super) async fn copy(&self, source: &Arc<Source>) -> Result<Arc<Copy>, Fault> {
        let make = async || {
            let what = match &source.workspace {
                None | Some(Workspace::Directory(_)) => "read the workspace".to_owned(),
                Some(Workspace::Revision(Revision { git, rev })) => {
                    format!("check out {rev} of {}", without_user(git))
                }
            };
            let own = source.clone();
            let copy = self
                .with_git(&what, move |copier, git| {
                    copier.copy(
                        own.pinned.as_ref().or(own.workspace.as_ref()),
                        &own.include,
                        &own.layers,
                        git,
                    )
                })
                .await?;
            let _ = source.left_out.set(copy.left_out.clone());
            Ok(Arc::new(copy))
        };
        source.copy.get_or_init(|| Box::pin(make())).await.clone()
    }

    /// The caller's git, which nothing stops until it is [`Git::guarded`].
    pub(super) fn git(&self) -> Option<&Git> {
        let find = || Git::find(&self.copier.machine.env, CancellationToken::new());
        self.git.get_or_init(find).as_ref()
    }

    /// Does blocking work with the caller's git, which is killed if nobody waits for it any more.
    pub(super) async fn with_git<T: Send + 'static>(
        &self,
        what: &str,
        work: impl FnOnce(&Copier, Option<&Git>) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Fault> {
        let (copier, (git, _stops)) = (self.copier.clone(), Git::guarded(self.git()));
        blocking(what, move || work(&copier, git.as_ref())).await
    }
}

/// `None` for a case that starts from no source.
pub(super) fn key_of(case: &Case) -> Option<SourceKey> {
    let included = || case.include.iter().flat_map(PathSet::written).cloned().collect();
    case.has_source().then(|| (case.workspace.clone(), included(), case.layers.clone()))
}
