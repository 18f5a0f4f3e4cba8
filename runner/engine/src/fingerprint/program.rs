//! Identifies an installed program without reading hundreds of megabytes on every run.
//!
//! An npm or Python install is known by the packages in it. Any other program is known by its
//! content, and a large one's digest is kept on disk under the file's identity.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use proofmark_evidence::{Digest, random_hex};
use proofmark_spec::HostEnv;
use serde_json::{Value, json};

/// A program of this size is a compiled one, which is worth caching and holds no secret of a run's.
const LARGE_BYTES: u64 = 8 << 20;

/// Takes programs' digests.
#[derive(Clone)]
pub(super) struct Programs {
    cache: PathBuf,
}

impl Programs {
    /// The cache is beside the managed installs.
    pub fn new(host: &HostEnv) -> Self {
        let set = |name| host.variable(name).map(PathBuf::from);
        let user_cache = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
        let cache = set("XDG_CACHE_HOME")
            .unwrap_or_else(|| host.home().unwrap_or(host.temporary()).join(user_cache));
        let home = set("PROOFMARK_HOME").unwrap_or_else(|| cache.join("proofmark"));
        Self { cache: host.directory().join(home).join("digests") }
    }

    /// `install` is the directory of a managed install, and `small` hashes an ordinary file.
    pub fn digest(
        &self,
        program: &Path,
        install: Option<&Path>,
        small: impl Fn(&Path) -> io::Result<Digest>,
    ) -> io::Result<Digest> {
        let real = program.canonicalize()?;
        // A virtual environment's interpreter is a link that leads out of it.
        let environment = [program, &real]
            .into_iter()
            .filter_map(|path| path.parent()?.parent())
            .find(|root| root.join("pyvenv.cfg").is_file());
        let (file, packages) = match environment {
            // Its scripts begin with its own path, so the interpreter stands for them.
            Some(root) => {
                let script = program.file_name().map(|name| name.to_string_lossy());
                (root.join("bin/python"), json!([script, python_packages(root)?]))
            }
            None => (real.clone(), npm_packages(&real, install)),
        };
        let content = self.content(&file, small)?;
        Ok(Digest::of(json!([content, packages]).to_string().as_bytes()))
    }

    /// The SHA-256 of one executable.
    pub fn content(
        &self,
        file: &Path,
        small: impl Fn(&Path) -> io::Result<Digest>,
    ) -> io::Result<Digest> {
        let found = fs::metadata(file)?;
        if found.len() < LARGE_BYTES { small(file) } else { self.cached(file, &found) }
    }

    /// A cache that cannot be read or written costs only time.
    fn cached(&self, file: &Path, found: &Metadata) -> io::Result<Digest> {
        let place = self.cache.join(format!("{}-{}", found.dev(), found.ino()));
        // Nobody can set the time of the last change of status, as they can that of the content.
        let state = format!("{} {}.{}", found.len(), found.ctime(), found.ctime_nsec());
        if let Ok(kept) = fs::read(&place)
            && let Ok((then, digest)) = serde_json::from_slice::<(String, Digest)>(&kept)
            && then == state
        {
            return Ok(digest);
        }
        let (digest, _) = Digest::of_file(file)?;
        let staged = place.with_extension(random_hex::<8>());
        let written = fs::create_dir_all(&self.cache)
            .and_then(|()| fs::write(&staged, json!([state, digest]).to_string()))
            .and_then(|()| fs::rename(&staged, place));
        if written.is_err() {
            let _ = fs::remove_file(staged);
        }
        Ok(digest)
    }
}

/// Each distribution in a virtual environment, as `NAME-VERSION.dist-info`.
fn python_packages(root: &Path) -> io::Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for version in fs::read_dir(root.join("lib"))? {
        let Ok(entries) = fs::read_dir(version?.path().join("site-packages")) else { continue };
        let entries = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        names.extend(entries.filter(|name| name.ends_with(".dist-info")));
    }
    Ok(names)
}

/// The lock of the install that holds a program, less the registry's addresses; or else the
/// `package.json` of its package, as a global install has no lock.
fn npm_packages(program: &Path, install: Option<&Path>) -> Value {
    let read = |file: PathBuf| serde_json::from_slice::<Value>(&fs::read(file).ok()?).ok();
    let holders: Vec<&Path> = program.ancestors().collect();
    let Some(root) = install
        .or_else(|| holders.iter().rfind(|holder| holder.ends_with("node_modules"))?.parent())
    else {
        return Value::Null;
    };
    if let Some(lock) = read(root.join("node_modules/.package-lock.json"))
        && let Some(packages) = lock["packages"].as_object()
    {
        let pinned = |(path, package): (&String, &Value)| {
            json!([path, package["version"], package["integrity"]])
        };
        return packages.iter().map(pinned).collect();
    }
    let inside = holders.iter().take_while(|holder| **holder != root);
    inside.filter_map(|holder| read(holder.join("package.json"))).collect()
}
