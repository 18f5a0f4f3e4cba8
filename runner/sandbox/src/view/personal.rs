//! Directories that hold more than software, and so are never shown whole.

use std::path::{Path, PathBuf};

use proofmark_spec::HostEnv;

const OF_THE_MACHINE: &[&str] =
    &["/dev", "/etc", "/media", "/mnt", "/opt", "/proc", "/run", "/srv", "/tmp", "/var/tmp"];
const IN_THE_HOME: &[&str] = &[".cache", ".cargo", ".config", ".gradle", ".local/share", ".m2"];
const NAMED_BY: &[&str] = &["CARGO_HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"];

/// The home, the project, the temporary directories, and whatever holds one of them.
pub(super) struct Personal(Vec<PathBuf>);

impl Personal {
    pub fn of(host: &HostEnv) -> Self {
        let mut places: Vec<PathBuf> = OF_THE_MACHINE.iter().map(PathBuf::from).collect();
        places.extend([host.directory().into(), host.temporary().into()]);
        places.extend(NAMED_BY.iter().filter_map(|name| host.variable(name)).map(PathBuf::from));
        if let Some(home) = host.home() {
            let home = home.canonicalize().unwrap_or_else(|_| home.into());
            places.extend(IN_THE_HOME.iter().map(|name| home.join(name)));
        }
        Self(places.into_iter().map(|place| place.canonicalize().unwrap_or(place)).collect())
    }

    /// A checkout counts too, since it may be the project of a suite that is run from elsewhere.
    pub fn includes(&self, directory: &Path) -> bool {
        let Ok(real) = directory.canonicalize() else { return true };
        self.0.iter().any(|place| place.starts_with(&real))
            || real.join(".git").exists()
            || real.join(".env").exists()
    }
}
