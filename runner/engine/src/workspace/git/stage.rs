//! One commit of a repository, with its history and its tags, in a repository of our own.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use fs_err as fs;

use super::command::{Call, Git};
use super::fresh::{self, PACK_LIMIT};
use super::packs::Packs;
use super::repository::Repository;

/// A clone without trees learns of its missing blobs only once it has the trees.
const FETCH_ROUNDS: usize = 3;

/// A repository that borrows another's objects, so that the other is never written to.
pub(crate) struct Stage<'a> {
    git: &'a Git,
    directory: PathBuf,
    pub(super) commit: String,
    /// Those of the commit and its ancestors.
    pub(super) tags: Vec<Tag>,
}

pub(super) struct Tag {
    /// With `refs/tags/`.
    pub name: String,
    /// The commit, or the annotation that leads to it.
    pub object: String,
}

impl<'a> Stage<'a> {
    /// Makes one in `directory`, with `commit` checked out but for its files.
    pub fn new(
        git: &'a Git,
        source: &Repository,
        commit: String,
        directory: &Path,
    ) -> io::Result<Self> {
        fresh::create(directory, None, Some(&commit))?;
        let objects = source.common.join("objects");
        let line = [objects.as_os_str().as_bytes(), b"\n"].concat();
        fs::write(directory.join("objects/info/alternates"), line)?;
        if source.common.join("shallow").exists() {
            fs::write(directory.join("shallow"), fs::read(source.common.join("shallow"))?)?;
        }
        let mut stage = Self { git, directory: directory.to_owned(), commit, tags: Vec::new() };
        let is_whole = !is_partial(&objects) || stage.complete(source)?;
        let which = if is_whole { "--merged" } else { "--points-at" };
        let listed = source
            .read(git)
            .args(["for-each-ref", "--format=%(objectname) %(refname)", which, &stage.commit])
            .args(["refs/tags"])
            .text()?;
        let tags = listed.lines().filter_map(|line| line.split_once(' '));
        stage.tags =
            tags.map(|(object, name)| Tag { name: name.into(), object: object.into() }).collect();
        stage.write_tags(directory)?;
        Ok(stage)
    }

    pub(super) fn call(&self) -> Call<'a> {
        self.git.within(&self.directory)
    }

    /// The nearest tag.
    pub fn nearest_tag(&self) -> Option<String> {
        self.tags.first()?;
        let describe = self.call().args(["describe", "--tags", "--abbrev=0", &self.commit]);
        describe.text().ok()
    }

    /// Makes a repository that stands by itself, and has only what the commit and the tags reach.
    pub fn export(&self, directory: &Path, branch: Option<&str>, shared: &Packs) -> io::Result<()> {
        fresh::create(directory, branch, Some(&self.commit))?;
        let tips = self.tags.iter().map(|tag| &*tag.object).chain([&*self.commit]);
        let packs = directory.join("objects/pack");
        self.pack(tips, shared.supply(self, &packs)?.as_deref(), &packs)?;
        if let Ok(cut) = fs::read_to_string(self.directory.join("shallow")) {
            let cut: BTreeSet<&str> = cut.lines().collect();
            let roots = self.call().args(["rev-list", "--max-parents=0", &self.commit]).text()?;
            let own = lines(roots.lines().filter(|root| cut.contains(root)));
            if !own.is_empty() {
                fs::write(directory.join("shallow"), own)?;
            }
        }
        self.write_tags(directory)
    }

    /// Packs what the tips reach, less what `base` does.
    pub(super) fn pack<'t>(
        &self,
        tips: impl IntoIterator<Item = &'t str>,
        base: Option<&str>,
        directory: &Path,
    ) -> io::Result<()> {
        self.call()
            .args([
                "pack-objects",
                "-q",
                "--revs",
                "--non-empty",
                "--delta-base-offset",
                PACK_LIMIT,
            ])
            .args([directory.join("pack")])
            .input(lines(tips) + &lines(base.map(|base| format!("^{base}"))))
            .run()
    }

    pub(super) fn is_shallow(&self) -> bool {
        self.directory.join("shallow").exists()
    }

    /// Makes a repository that has no commit yet.
    pub fn export_unborn(directory: &Path, branch: Option<&str>) -> io::Result<()> {
        fresh::create(directory, branch, None)
    }

    fn write_tags(&self, directory: &Path) -> io::Result<()> {
        let refs = lines(self.tags.iter().map(|tag| format!("{} {}", tag.object, tag.name)));
        if refs.is_empty() { Ok(()) } else { fs::write(directory.join("packed-refs"), refs) }
    }

    /// Fetches what a partial clone lacks. Where its remote cannot be reached, the history is cut
    /// off at the commit, as in a shallow clone. Returns whether the history is whole.
    fn complete(&self, source: &Repository) -> io::Result<bool> {
        let fetched = (0..FETCH_ROUNDS).try_for_each(|_| match self.missing()? {
            missing if missing.is_empty() => Ok(()),
            missing => self.fetch(source, missing),
        });
        let Err(cause) = fetched else { return Ok(true) };
        fs::write(self.directory.join("shallow"), lines([&self.commit]))?;
        if self.missing()?.is_empty() {
            return Ok(false);
        }
        let top = source.top.display();
        Err(io::Error::other(format!(
            "{top} is a partial clone, and cannot fetch the rest: {cause}"
        )))
    }

    fn missing(&self) -> io::Result<String> {
        let list = ["rev-list", "--objects", "--quiet", "--missing=print", &self.commit];
        let listed = self.call().args(list).text()?;
        Ok(lines(listed.lines().filter_map(|line| line.strip_prefix('?'))))
    }

    /// With the source's remote and credentials, but into our own objects.
    fn fetch(&self, source: &Repository, objects: String) -> io::Result<()> {
        if !source.is_callers() {
            return Err(io::Error::other("it belongs to another user"));
        }
        let promisors = ["config", "--get-regexp", r"^remote\..*\.promisor$"];
        let promisors = source.read(self.git).args(promisors).answer()?.unwrap_or_default();
        let remote =
            promisors.strip_prefix("remote.").and_then(|rest| rest.split_once(".promisor"));
        self.git
            .as_caller(&source.top)
            .env("GIT_DIR", &source.own)
            .env("GIT_OBJECT_DIRECTORY", self.directory.join("objects"))
            .args(["-c", "fetch.negotiationAlgorithm=noop", "fetch", "--quiet", "--no-tags"])
            .args(["--no-write-fetch-head", "--recurse-submodules=no", "--filter=blob:none"])
            .args(["--stdin", "--", remote.map_or("origin", |(name, _)| name)])
            .input(objects)
            .run()
    }
}

fn is_partial(objects: &Path) -> bool {
    let mut packs = fs::read_dir(objects.join("pack")).into_iter().flatten().flatten();
    packs.any(|pack| pack.path().extension().is_some_and(|kind| kind == "promisor"))
}

pub(super) fn lines(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    items.into_iter().fold(String::new(), |text, item| text + item.as_ref() + "\n")
}
