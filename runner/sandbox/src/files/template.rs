//! A workspace and a home that were made once, and are copied to other trials' paths.
//!
//! Every trial's root has a name of one length. So a path in a virtual environment, or even in a
//! compiled program, is moved by writing one name over the other.
//!
//! What the program left untouched is also in the directory that its workspace was copied from. So
//! the first trial takes that part itself, and later ones copy it from there.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memchr::memmem::Finder;
use rayon::prelude::*;

use super::copy::{Listed, Listing, open_unfollowed};
use super::scratch::Scratch;
use super::sparse::each_block;
use super::stamps::{Stamps, Subtrees};
use super::unlocked::Unlocked;

const WORKSPACE: &[u8] = b"/workspace";
const HOME: &[u8] = b"/home";

/// What some program left in its workspace and its home.
pub struct Template {
    scratch: Arc<Scratch>,
    workspace: Part,
    home: Part,
}

struct Part {
    listing: Listing,
    /// One for each entry of the listing.
    scans: Vec<Scan>,
    origin: Option<Origin>,
}

/// The directory that a part was copied from, which is the same outside what was touched.
struct Origin {
    root: PathBuf,
    touched: Subtrees,
}

#[derive(Default)]
struct Scan {
    mentions: Vec<Mention>,
    /// Of a touched file. The kernel moves it with every change, and no program can put it back.
    changed_at: Option<(i64, i64)>,
}

/// One place where the root's name is written.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Mention {
    offset: u64,
    of: Folder,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Folder {
    Workspace,
    Home,
    Other,
}

impl Template {
    /// Takes over directories in which nothing runs any more. They are moved aside, so that a path
    /// which no copy could rewrite leads nowhere, and not to code that the agent never touched.
    /// `copied` is the directory that the workspace came from, which must outlast the template, and
    /// the stamps of that copy. What is untouched cannot hold the path, and is not searched for it.
    pub fn of(scratch: Arc<Scratch>, copied: Option<(PathBuf, &Stamps)>) -> io::Result<Self> {
        let (name, folder) = (Finder::new(scratch.name()), scratch.workspace());
        let origin = copied.map(|(root, stamps)| Origin { root, touched: stamps.touched(&folder) });
        let workspace = Part::read(&folder, &name, origin)?;
        let home = Part::read(&scratch.home(), &name, None)?;
        Ok(Self { workspace, home, scratch: scratch.clone() })
    }

    /// The directory below which a path of its workspace can be read.
    pub fn holder_of(&self, path: &Path) -> &Path {
        self.workspace.holder_of(path)
    }

    /// Whether there is anything in its home.
    pub fn has_home(&self) -> bool {
        !self.home.listing.entries.is_empty()
    }

    /// Whether some file or link of it holds the path of its home.
    pub fn names_home(&self) -> bool {
        let scans = self.workspace.scans.iter().chain(&self.home.scans);
        scans.flat_map(|scan| &scan.mentions).any(|mention| mention.of == Folder::Home)
    }

    /// The files and links of the workspace that differ from copy to copy.
    pub fn relocated(&self) -> impl Iterator<Item = &Path> {
        let Part { listing, scans, .. } = &self.workspace;
        let entries = listing.entries.iter().enumerate();
        entries
            .filter(|(place, entry)| !scans[entry.same_as.unwrap_or(*place)].mentions.is_empty())
            .map(|(_, entry)| &*entry.path)
    }

    /// Copies these parts of the workspace into a directory, with the paths of this trial.
    pub fn copy_workspace_to(
        &self,
        directory: &Path,
        parts: &Subtrees,
        trial: &Scratch,
    ) -> io::Result<()> {
        self.workspace.copy_to(directory, parts, self.scratch.name(), |_| trial.name())
    }

    /// Removes its directories now, which ends any copy of them.
    pub fn remove(&self) {
        self.scratch.remove();
    }

    /// Fills the home of `own`, for programs that work in the workspace of `trial`.
    pub fn copy_home_to(&self, own: &Scratch, trial: &Scratch) -> io::Result<()> {
        let name = |folder| if folder == Folder::Workspace { trial.name() } else { own.name() };
        self.home.copy_to(&own.home(), &Subtrees::whole(), self.scratch.name(), name)
    }
}

impl Part {
    fn read(folder: &Path, name: &Finder<'_>, origin: Option<Origin>) -> io::Result<Self> {
        let root = folder.with_extension("shared");
        fs_err::rename(folder, &root)?;
        if !fs_err::symlink_metadata(&root)?.is_dir() {
            return Err(io::Error::other(format!("{} is not a directory", folder.display())));
        }
        let mut unlocked = Unlocked::default();
        let listing = Listing::read(&root, |_| false, &mut unlocked)?;
        unlocked.keep_open();
        let is_touched = |path| origin.as_ref().is_none_or(|it| it.touched.covers(path));
        let scans = listing.entries.par_iter().map(|entry| match is_touched(&entry.path) {
            true => Scan::of(&root, entry, name),
            false => Ok(Scan::default()),
        });
        Ok(Self { scans: scans.collect::<io::Result<_>>()?, listing, origin })
    }

    fn holder_of(&self, path: &Path) -> &Path {
        let origin = self.origin.as_ref().filter(|it| !it.touched.covers(path));
        origin.map_or(&self.listing.root, |it| &it.root)
    }

    /// Moves into an empty directory what is untouched, unless another has taken it.
    fn give_away(&self, to: &Path) -> io::Result<Subtrees> {
        let Some(Origin { touched, .. }) = &self.origin else { return Ok(Subtrees::default()) };
        let above: HashSet<&Path> = touched.tops().flat_map(Path::ancestors).collect();
        let mut moved = Vec::new();
        for Listed { path, .. } in &self.listing.entries {
            let folder = path.parent().unwrap_or(path);
            let is_top = folder.as_os_str().is_empty() || above.contains(folder);
            if is_top && !above.contains(&**path) && !touched.covers(path) {
                fs_err::create_dir_all(to.join(folder))?;
                let renamed = std::fs::rename(self.listing.root.join(path), to.join(path));
                moved.extend(renamed.is_ok().then(|| path.clone()));
            }
        }
        Ok(moved.into_iter().collect())
    }

    fn copy_to<'a>(
        &self,
        to: &Path,
        parts: &Subtrees,
        old_name: &str,
        new_name: impl Fn(Folder) -> &'a str + Sync,
    ) -> io::Result<()> {
        let amend = |place: usize, source: &File, copy: &File| {
            let scan = &self.scans[place];
            if let Some(then) = scan.changed_at
                && changed_at(&source.metadata()?) != then
            {
                let path = self.listing.entries[place].path.display();
                return Err(io::Error::other(format!("something changed the shared {path}")));
            }
            scan.mentions.iter().try_for_each(|mention| {
                copy.write_all_at(new_name(mention.of).as_bytes(), mention.offset)
            })
        };
        let finder = Finder::new(old_name);
        let redirect = |target: &Path| {
            let old = target.as_os_str().as_bytes();
            let mut new = old.to_vec();
            for Mention { offset, of } in mentions(old, 0, &finder) {
                new[offset as usize..][..old_name.len()].copy_from_slice(new_name(of).as_bytes());
            }
            PathBuf::from(OsString::from_vec(new))
        };
        let moved = if parts.is_whole() { self.give_away(to)? } else { Subtrees::default() };
        let is_wanted = |path: &Path| parts.covers(path) && !moved.covers(path);
        let holder = |path: &Path| is_wanted(path).then(|| self.holder_of(path));
        self.listing.copy_to(to, holder, amend, redirect)
    }
}

impl Scan {
    fn of(root: &Path, entry: &Listed, name: &Finder<'_>) -> io::Result<Self> {
        let mut scan = Self::default();
        if let Some(target) = &entry.target {
            scan.mentions = mentions(target.as_os_str().as_bytes(), 0, name);
        } else if entry.found.is_file() && entry.same_as.is_none() {
            let file = open_unfollowed(&root.join(&entry.path))?;
            scan.changed_at = Some(changed_at(&file.metadata()?));
            let overlap = (name.needle().len() + WORKSPACE.len()) as u64;
            each_block(&file, overlap, |offset, block| {
                scan.mentions.extend(mentions(block, offset, name));
            })?;
            // One in an overlap is found twice, and the first time may be cut short.
            scan.mentions.sort();
            scan.mentions.dedup_by_key(|mention| mention.offset);
        }
        Ok(scan)
    }
}

fn mentions(bytes: &[u8], offset: u64, name: &Finder<'_>) -> Vec<Mention> {
    let each = name.find_iter(bytes).map(|start| {
        let of = match &bytes[start + name.needle().len()..] {
            rest if rest.starts_with(WORKSPACE) => Folder::Workspace,
            rest if rest.starts_with(HOME) => Folder::Home,
            _ => Folder::Other,
        };
        Mention { offset: offset + start as u64, of }
    });
    each.collect()
}

fn changed_at(found: &Metadata) -> (i64, i64) {
    (found.ctime(), found.ctime_nsec())
}

#[cfg(test)]
mod tests {
    use proofmark_spec::HostEnv;

    use super::*;
    use crate::files::ScratchArea;

    #[test]
    fn a_path_is_moved_wherever_it_lies_across_a_block() {
        let area = ScratchArea::choose(&HostEnv::capture(), true);
        let [first, trial, check] = [(); 3].map(|()| Arc::new(Scratch::under(&area)));
        [&first, &trial, &check].iter().for_each(|scratch| scratch.make().unwrap());
        let content = |before: usize, workspace: &Scratch, home: &Scratch| {
            let paths = format!("{}/workspace\0{}/home", workspace.name(), home.name());
            [vec![b'.'; (1 << 20) - before], paths.into_bytes()].concat()
        };
        for before in 0..64 {
            let file = first.home().join(before.to_string());
            std::fs::write(file, content(before, &first, &first)).unwrap();
        }
        Template::of(first, None).unwrap().copy_home_to(&check, &trial).unwrap();
        for before in 0..64 {
            let copy = std::fs::read(check.home().join(before.to_string())).unwrap();
            assert!(copy == content(before, &trial, &check), "{before}");
        }
    }
}
