//! Finds the changed files that git ignores, of which the evidence keeps only so much.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::compare::Difference;
use super::tree::{Entry, Tree};

const MAX_KEPT_IGNORED_BYTES: u64 = 4 << 20;

/// The files whose content is not kept. Each ignored directory is kept whole or not at all, the
/// smallest first. Only an ignore file that the agent left as it was has a say.
pub(super) fn unkept(before: &Tree, differences: &[Difference], root: &Path) -> BTreeSet<PathBuf> {
    let files = differences.iter().filter_map(|one| match one.after {
        Some(Entry::File { bytes, .. }) => Some((&*one.path, bytes)),
        _ => None,
    });
    if files.clone().map(|(_, bytes)| bytes).fold(0, u64::saturating_add) <= MAX_KEPT_IGNORED_BYTES
    {
        return BTreeSet::new();
    }
    let ignores = ignore_files(before, differences, root);
    let is_ignored = |path: &Path, is_directory| {
        let nearest_first = path.ancestors().skip(1).filter_map(|holder| ignores.get(holder));
        let mut rulings = nearest_first.map(|file| file.matched(root.join(path), is_directory));
        rulings.find(|ruling| !ruling.is_none()).is_some_and(|ruling| ruling.is_ignore())
    };
    let mut groups: BTreeMap<&Path, (u64, Vec<&Path>)> = BTreeMap::new();
    for (path, bytes) in files {
        let holders = path.ancestors().filter(|holder| !holder.as_os_str().is_empty());
        if let Some(topmost) = holders.filter(|holder| is_ignored(holder, *holder != path)).last() {
            let (total, paths) = groups.entry(topmost).or_default();
            *total = total.saturating_add(bytes);
            paths.push(path);
        }
    }
    let (mut groups, mut sum) = (Vec::from_iter(groups.into_values()), 0_u64);
    groups.sort();
    let past_limit = groups.into_iter().skip_while(|(total, _)| {
        sum = sum.saturating_add(*total);
        sum <= MAX_KEPT_IGNORED_BYTES
    });
    past_limit.flat_map(|(_, paths)| paths).map(Path::to_owned).collect()
}

/// By the directory in which they hold.
fn ignore_files<'a>(
    before: &'a Tree,
    differences: &[Difference],
    root: &Path,
) -> BTreeMap<&'a Path, Gitignore> {
    let mut builders = BTreeMap::new();
    for (path, entry) in before {
        let levels = match entry {
            Entry::File { .. } if path.ends_with(".gitignore") => 1,
            Entry::File { .. } if path.ends_with(".git/info/exclude") => 3,
            _ => continue,
        };
        if let Some(directory) = path.ancestors().nth(levels)
            && differences.binary_search_by(|one| one.path.cmp(path)).is_err()
        {
            let new = || GitignoreBuilder::new(root.join(directory));
            builders.entry(directory).or_insert_with(new).add(root.join(path));
        }
    }
    builders
        .into_iter()
        .filter_map(|(place, builder)| Some((place, builder.build().ok()?)))
        .collect()
}
