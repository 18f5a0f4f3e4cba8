//! The Dockerfiles that need no build: a plain base image, a working directory, variables and copies.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

/// Images that hold an ordinary system, and nothing of a task's own.
const PLAIN_BASES: [&str; 6] = ["alpine", "buildpack-deps", "debian", "node", "python", "ubuntu"];

#[derive(Default)]
pub(super) struct Image {
    pub base: Option<String>,
    pub workdir: Option<PathBuf>,
    pub env: BTreeMap<String, String>,
    /// Each source, and its absolute place in the image.
    pub copies: Vec<(PathBuf, PathBuf)>,
}

/// The error says why the image would have to be built.
pub(super) fn read(text: &str, context: &Path) -> Result<Image, String> {
    let mut image = Image::default();
    let joined = text.replace("\r\n", "\n").replace("\\\n", " ");
    for line in
        joined.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        let shown = &line[..line.floor_char_boundary(80)];
        image
            .apply(line, context)
            .ok_or_else(|| format!("it needs an image built or pulled, for `{shown}`"))?;
    }
    Ok(image)
}

impl Image {
    fn apply(&mut self, line: &str, context: &Path) -> Option<()> {
        let words = shlex::split(line)?;
        let here = self.workdir.clone().unwrap_or_else(|| "/".into());
        match (&*words.first()?.to_uppercase(), &words[1..]) {
            ("LABEL" | "EXPOSE" | "CMD", _) => {}
            _ if line.contains('$') => return None,
            ("FROM", [base])
                if self.base.is_none() && PLAIN_BASES.contains(&base.split([':', '@']).next()?) =>
            {
                self.base = Some(base.clone());
            }
            ("WORKDIR", [path]) => self.workdir = Some(here.join(path).components().collect()),
            ("ENV", [name, value]) if !name.contains('=') => {
                drop(self.env.insert(name.clone(), value.clone()))
            }
            ("ENV", pairs) => {
                for pair in pairs {
                    let (name, value) = pair.split_once('=')?;
                    self.env.insert(name.into(), value.into());
                }
            }
            ("COPY", [sources @ .., target]) if !sources.is_empty() => {
                let place = here.join(target);
                let into_directory = target.ends_with(['/', '.']) || place == here;
                for source in sources {
                    let from = context
                        .join(source)
                        .canonicalize()
                        .ok()
                        .filter(|from| from.starts_with(context))?;
                    let to = if from.is_file() && into_directory {
                        place.join(from.file_name()?)
                    } else {
                        place.clone()
                    };
                    to.components().all(|part| part != Component::ParentDir).then_some(())?;
                    self.copies.push((from, to.components().collect()));
                }
            }
            _ => return None,
        }
        Some(())
    }
}
