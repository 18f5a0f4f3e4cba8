//! Copies of the files of `/etc` in one directory, which takes one mount where they took twenty.
//!
//! Bubblewrap reads the whole table of mounts after each one, so that is most of a command's cost.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err as fs;

use super::shown::{Part, Shown};
use crate::files::Scratch;

/// These change while a trial runs, or are read as links.
const NEVER_COPIED: [&str; 3] = ["/etc/hosts", "/etc/resolv.conf", "/etc/localtime"];

/// The copies for one sandbox.
pub(super) struct Settings {
    pub directory: PathBuf,
    /// Each copy's name, by the path that it stands for.
    pub names: BTreeMap<PathBuf, String>,
}

impl Settings {
    /// Makes those that no earlier program of the sandbox has.
    pub fn write(shown: &Shown, scratch: &Scratch) -> io::Result<Self> {
        let directory = scratch.root().join("etc").to_path_buf();
        fs::create_dir_all(&directory)?;
        let mut settings = Self { directory, names: BTreeMap::new() };
        let user = format!("agent:x:1000:1000::{}:/bin/sh\n", scratch.home().display());
        settings.add(Path::new("/etc/passwd"), || Ok(user.into()))?;
        settings.add(Path::new("/etc/group"), || Ok(b"agent:x:1000:\n".into()))?;
        let is_plain = |part: &&Part| {
            part.path.starts_with("/etc")
                && !NEVER_COPIED.iter().any(|path| part.path == Path::new(path))
                && !shown.hidden.contains(&part.real)
                && !shown.callers.iter().any(|own| own.path == part.path)
                && part.real.is_file()
        };
        for part in shown.system.iter().filter(is_plain) {
            settings.add(&part.path, || fs::read(&part.real))?;
        }
        Ok(settings)
    }

    fn add(
        &mut self,
        path: &Path,
        content: impl FnOnce() -> io::Result<Vec<u8>>,
    ) -> io::Result<()> {
        let name = path.to_string_lossy().trim_start_matches("/etc/").replace('/', "-");
        let copy = self.directory.join(&name);
        if !copy.exists() {
            // Another program of the sandbox may be starting too.
            let mut draft = tempfile::NamedTempFile::new_in(&self.directory)?;
            draft.write_all(&content()?)?;
            draft.as_file().set_permissions(Permissions::from_mode(0o644))?;
            draft.persist(copy)?;
        }
        self.names.insert(path.to_owned(), name);
        Ok(())
    }
}
