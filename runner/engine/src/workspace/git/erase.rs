//! Takes paths out of a history.
//!
//! A commit from before the first of them keeps its id. Later ones are made again without them, and
//! one that changed nothing else is dropped, since its message is about them too.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::command::{fields, path_of};
use super::stage::{Stage, lines};

/// Where the new commits are made.
const WORK_REF: &str = "refs/erased";
const MAX_FORMER_BYTES: &str = "--filter=blob:limit=1m";

type Contents = BTreeMap<PathBuf, Vec<u8>>;

/// The latest content of each `wanted` file that the history has ever had, if it is small.
pub(crate) fn former_files(
    stage: &Stage<'_>,
    wanted: impl Fn(&Path) -> bool,
) -> io::Result<(BTreeSet<PathBuf>, Contents)> {
    let log = ["log", "-z", "--format=", "--name-only", "--no-renames", "--diff-filter=A"];
    let added = stage.call().args(log).args([&stage.commit]).bytes()?;
    let paths: BTreeSet<PathBuf> = fields(&added).map(path_of).collect();
    let mut contents = BTreeMap::new();
    if !paths.iter().any(|path| wanted(path)) {
        return Ok((paths, contents));
    }
    let objects = ["rev-list", "--objects", MAX_FORMER_BYTES, &stage.commit];
    let objects = stage.call().args(objects).text()?;
    let mut latest = BTreeMap::new();
    for (id, path) in objects.lines().filter_map(|line| line.split_once(' ')) {
        if paths.contains(Path::new(path)) && wanted(Path::new(path)) {
            latest.entry(path).or_insert(id);
        }
    }
    let read = read_objects(stage, latest.values().copied())?;
    contents.extend(latest.into_keys().map(PathBuf::from).zip(read));
    Ok((paths, contents))
}

/// Erases these files and directories, and the names that they had before, unless `is_shown` says
/// that the workspace has something else by that name.
pub(crate) fn erase(
    stage: &mut Stage<'_>,
    mut paths: BTreeSet<PathBuf>,
    is_shown: impl Fn(&Path) -> bool,
) -> io::Result<()> {
    let touching = loop {
        let touching = commits_touching(stage, &paths)?;
        let renames = touching.values().flatten().filter(|(_, to)| is_among(to, &paths));
        let earlier = renames.map(|(from, _)| from);
        let earlier: Vec<PathBuf> =
            earlier.filter(|from| !is_among(from, &paths) && !is_shown(from)).cloned().collect();
        if earlier.is_empty() {
            break touching;
        }
        paths.extend(earlier);
    };
    if touching.is_empty() { Ok(()) } else { rewrite(stage, &paths, &touching) }
}

/// By commit, each path that it changed: the name before, and the name after.
type Touching = HashMap<String, Vec<(PathBuf, PathBuf)>>;

fn is_among(path: &Path, paths: &BTreeSet<PathBuf>) -> bool {
    path.ancestors().any(|holder| paths.contains(holder))
}

fn commits_touching(stage: &Stage<'_>, paths: &BTreeSet<PathBuf>) -> io::Result<Touching> {
    if paths.is_empty() {
        return Ok(Touching::new());
    }
    let mut input = format!("{}\n--\n", stage.commit).into_bytes();
    for path in paths.iter().map(|path| path.as_os_str().as_bytes()) {
        if path.contains(&b'\n') {
            let name = String::from_utf8_lossy(path);
            return Err(io::Error::other(format!("{name:?} has a line break in its name")));
        }
        input.extend([path, b"\n"].concat());
    }
    let log = stage
        .call()
        .args(["--literal-pathspecs", "log", "--stdin", "-z", "--format=@%H", "--full-history"])
        .args(["--full-diff", "--name-status", "-M"])
        .input(input)
        .bytes()?;
    Ok(touching_in(&log))
}

fn touching_in(log: &[u8]) -> Touching {
    let (mut fields, mut commit, mut touching) = (fields(log), String::new(), Touching::new());
    while let Some(field) = fields.next() {
        match field.trim_ascii_start() {
            [b'@', id @ ..] => {
                commit = String::from_utf8_lossy(id).into_owned();
                touching.insert(commit.clone(), Vec::new());
            }
            [status, ..] => {
                let from = fields.next().unwrap_or_default();
                let to = if *status == b'R' { fields.next().unwrap_or_default() } else { from };
                touching.entry(commit.clone()).or_default().push((path_of(from), path_of(to)));
            }
            [] => {}
        }
    }
    touching
}

fn rewrite(
    stage: &mut Stage<'_>,
    paths: &BTreeSet<PathBuf>,
    touching: &Touching,
) -> io::Result<()> {
    let order = ["rev-list", "--topo-order", "--reverse", "--parents", &stage.commit];
    let order = stage.call().args(order).text()?;
    let mut affected: Vec<(&str, Vec<&str>)> = Vec::new();
    let mut is_affected = BTreeSet::new();
    for mut ids in order.lines().map(|line| line.split(' ')) {
        let (id, parents) = (ids.next().unwrap_or_default(), Vec::from_iter(ids));
        if touching.contains_key(id) || parents.iter().any(|parent| is_affected.contains(parent)) {
            is_affected.insert(id);
            affected.push((id, parents));
        }
    }
    let deletions: Vec<u8> = paths.iter().flat_map(|path| deletion(path)).collect();
    let commits = read_objects(stage, affected.iter().map(|(id, _)| *id))?;
    // What stands for each commit in the stream: a mark, or the id of one that is kept.
    let (mut stream, mut renamed) = (Vec::new(), HashMap::<&str, String>::new());
    for (mark, ((id, parents), commit)) in (1..).zip(affected.iter().zip(commits)) {
        let new = |id: &&str| renamed.get(id).cloned().unwrap_or_else(|| (*id).to_owned());
        let mut parents: Vec<String> = parents.iter().map(new).collect();
        // A merge of a branch that has been dropped is no merge any more.
        parents.dedup();
        let is_only_answers = touching.get(*id).is_some_and(|changes| {
            changes.iter().all(|(from, to)| is_among(from, paths) && is_among(to, paths))
        });
        if let ([parent], true) = (&parents[..], is_only_answers) {
            renamed.insert(id, parent.clone());
            continue;
        }
        let commit = Object::parse(&commit);
        writeln!(stream, "reset {WORK_REF}\ncommit {WORK_REF}\nmark :{mark}")?;
        commit.copy(&["author", "committer", "encoding"], &mut stream)?;
        for (place, parent) in parents.iter().enumerate() {
            writeln!(stream, "{} {parent}", if place == 0 { "from" } else { "merge" })?;
        }
        writeln!(stream, "M 040000 {} \"\"", commit.header("tree"))?;
        stream.extend(&deletions);
        stream.push(b'\n');
        renamed.insert(id, format!(":{mark}"));
    }
    move_tags(stage, &renamed, &mut stream)?;
    let tip = renamed.get(&*stage.commit).unwrap_or(&stage.commit);
    writeln!(stream, "reset {WORK_REF}\nfrom {tip}\n")?;
    let import = ["fast-import", "--quiet", "--force", "--date-format=raw-permissive"];
    stage.call().args(import).input(stream).run()?;

    let names = stage.tags.iter().map(|tag| &*tag.name).chain([WORK_REF]);
    let look_up = stage.call().args(["cat-file", "--batch-check=%(objectname)"]);
    let ids = look_up.input(lines(names)).text()?;
    let places = stage.tags.iter_mut().map(|tag| &mut tag.object).chain([&mut stage.commit]);
    places.zip(ids.lines()).for_each(|(place, id)| id.clone_into(place));
    Ok(())
}

fn move_tags(
    stage: &Stage<'_>,
    renamed: &HashMap<&str, String>,
    stream: &mut Vec<u8>,
) -> io::Result<()> {
    let peeled = lines(stage.tags.iter().map(|tag| format!("{}^{{commit}}", tag.object)));
    let peeled =
        stage.call().args(["cat-file", "--batch-check=%(objectname)"]).input(peeled).text()?;
    let objects = read_objects(stage, stage.tags.iter().map(|tag| &*tag.object))?;
    for ((tag, commit), object) in stage.tags.iter().zip(peeled.lines()).zip(objects) {
        let Some(new) = renamed.get(commit) else { continue };
        if tag.object == commit {
            writeln!(stream, "reset {}\nfrom {new}\n", tag.name)?;
        } else {
            let name = tag.name.strip_prefix("refs/tags/").unwrap_or(&tag.name);
            writeln!(stream, "tag {name}\nfrom {new}")?;
            Object::parse(&object).copy(&["tagger"], stream)?;
        }
    }
    Ok(())
}

/// The command that deletes a path. Every byte is escaped, so that no name needs thought.
fn deletion(path: &Path) -> Vec<u8> {
    let bytes = path.as_os_str().as_bytes().iter();
    let quoted = bytes.fold(String::new(), |text, byte| text + &format!("\\{byte:03o}"));
    format!("D \"{quoted}\"\n").into_bytes()
}

/// A commit or a tag, as git stores it.
struct Object<'a> {
    headers: &'a [u8],
    message: &'a [u8],
}

impl<'a> Object<'a> {
    fn parse(bytes: &'a [u8]) -> Self {
        match bytes.windows(2).position(|pair| pair == b"\n\n") {
            Some(end) => Self { headers: &bytes[..end], message: &bytes[end + 2..] },
            None => Self { headers: bytes, message: &[] },
        }
    }

    fn line(&self, name: &str) -> Option<&'a [u8]> {
        let start = format!("{name} ");
        self.headers.split(|byte| *byte == b'\n').find(|line| line.starts_with(start.as_bytes()))
    }

    fn header(&self, name: &str) -> String {
        let value = self.line(name).map_or(&[][..], |line| &line[name.len() + 1..]);
        String::from_utf8_lossy(value).into_owned()
    }

    /// Writes these headers and the message, as `git fast-import` reads them.
    fn copy(&self, names: &[&str], stream: &mut Vec<u8>) -> io::Result<()> {
        for line in names.iter().filter_map(|name| self.line(name)) {
            stream.extend([line, b"\n"].concat());
        }
        writeln!(stream, "data {}", self.message.len())?;
        stream.extend([self.message, b"\n"].concat());
        Ok(())
    }
}

fn read_objects<'a>(
    stage: &Stage<'_>,
    ids: impl Iterator<Item = &'a str>,
) -> io::Result<Vec<Vec<u8>>> {
    let output =
        stage.call().args(["cat-file", "--batch=%(objectsize)"]).input(lines(ids)).bytes()?;
    objects_in(&output)
}

fn objects_in(output: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    let (mut rest, mut objects) = (output, Vec::new());
    while let Some(end) = rest.iter().position(|byte| *byte == b'\n') {
        let header = String::from_utf8_lossy(&rest[..end]);
        let content = header.parse().ok().and_then(|size: usize| rest[end + 1..].get(..size));
        let content = content.ok_or_else(|| io::Error::other(format!("git says `{header}`")))?;
        objects.push(content.to_vec());
        rest = rest.get(end + content.len() + 2..).unwrap_or_default();
    }
    Ok(objects)
}

/// A commit that is copied keeps its message, and gains no header.
#[cfg(fuzzing)]
pub(crate) fn fuzz_object(bytes: &[u8]) {
    let (object, mut stream) = (Object::parse(bytes), Vec::new());
    assert!(bytes.starts_with(object.headers) && bytes.ends_with(object.message));
    assert!(!object.header("author").contains('\n'));
    object.copy(&["author"], &mut stream).unwrap();
    let headers = usize::from(object.line("author").is_some());
    let rest = stream.splitn(headers + 2, |byte| *byte == b'\n').last().unwrap();
    assert_eq!(rest, [object.message, b"\n"].concat());
}

/// No object's content is taken for a header, and no file's name for a commit or a status.
#[cfg(fuzzing)]
pub(super) fn fuzz_history(bytes: &[u8]) {
    let _ = (objects_in(bytes), touching_in(bytes));
    let objects = Vec::from_iter(bytes.split(|byte| *byte == 0));
    let framed =
        |object: &&[u8]| [format!("{}\n", object.len()).as_bytes(), object, b"\n"].concat();
    assert_eq!(objects_in(&Vec::from_iter(objects.iter().flat_map(framed))).unwrap(), objects);

    let renames = fields(bytes).map(|name| [b"R100\0", name, b"\0", name, b"\0"].concat());
    let log = [b"@a\0\n".to_vec(), Vec::from_iter(renames).concat()].concat();
    let names = fields(bytes).map(|name| (path_of(name), path_of(name)));
    assert_eq!(touching_in(&log), Touching::from([("a".to_owned(), names.collect())]));
}
