//! The caller's toolchains.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use proofmark_spec::HostEnv;

use super::credentials::{holds_credential, secrets_in};
use super::installs::{Installs, entries, is_system};
use super::java::{self, JAVA_OPTIONS};
use super::managers::{self, Pin};
use super::mirrors::{Mirrors, cargo_home};
use super::system::{language_settings, system};
use crate::error::Error;
use crate::files::{PathError, RootedDir, Scratch};
use crate::rights::Phase;

/// Settings of the system that are shown unless they hold a credential.
const SYSTEM_SETTINGS: &[&str] = &["/etc/gitconfig", "/etc/maven/settings.xml", "/etc/wgetrc"];

/// Git refuses to commit without a name, and its maintenance would outlive the command.
const GIT_SETTINGS: &str = "[user]\n\tname = Agent\n\temail = agent@proofmark.invalid\n\
    [maintenance]\n\tauto = false\n";

/// What the caller's compilers and interpreters need in order to work under another home.
#[derive(Debug, Default)]
pub(crate) struct Toolchains {
    /// Shown read-only, each at its own path.
    pub readable: Vec<PathBuf>,
    /// Credentials that lie beneath those, or beneath the system's directories. They are sorted.
    pub concealed: Vec<PathBuf>,
    variables: BTreeMap<String, OsString>,
    setup_variables: BTreeMap<String, String>,
    /// What a trial's home starts with, by path.
    files: Vec<(PathBuf, String)>,
    pins: Vec<Pin>,
    has_java: bool,
}

impl Toolchains {
    pub fn find(host: &HostEnv) -> Self {
        let mut installs = Installs::new(host);
        directories_in(host, "PATH").iter().for_each(|path| installs.add_directory(path));
        let mut variables = managers::add_managers(host, &mut installs);
        let pins = managers::pins(host, &variables);

        // Without it, a Python that was built elsewhere loads the system's libpython.
        let mut libraries = directories_in(host, "LD_LIBRARY_PATH");
        libraries.retain(|path| !installs.personal.includes(path));
        libraries.iter().for_each(|path| installs.show(path));
        let joined = std::env::join_paths(libraries).ok().filter(|joined| !joined.is_empty());
        variables.extend(joined.map(|joined| ("LD_LIBRARY_PATH".into(), joined)));

        let Mirrors { variables: sources, setup_variables, mut files, paths } = Mirrors::find(host);
        variables.extend(sources.into_iter().map(|(name, value)| (name, value.into())));
        paths.iter().filter(|path| !holds_private_key(path)).for_each(|path| installs.show(path));
        files.push((".gitconfig".into(), GIT_SETTINGS.into()));
        files.extend(managers::home_files(host));
        files.extend(java::maven_files(host));
        files.extend(user_packages(host, &mut installs));

        let mut secrets = [secrets_in(&installs.prefixes), usual_secrets(host)].concat();
        for path in SYSTEM_SETTINGS.iter().map(Path::new) {
            match holds_credential(path) {
                true => secrets.push(path.into()),
                false => installs.show(path),
            }
        }
        // git stops at a file of settings that exists and cannot be read.
        if secrets.iter().any(|path| path.ends_with("etc/gitconfig")) {
            variables.insert("GIT_CONFIG_NOSYSTEM".into(), "1".into());
        }

        let system: Vec<PathBuf> = system().collect();
        let mut readable = installs.into_paths();
        readable.retain(|path| !system.iter().any(|shown| path.starts_with(shown)));
        let is_shown = |path: &PathBuf| readable.iter().chain(&system).any(|s| path.starts_with(s));
        let real = secrets.iter().filter_map(|path| path.canonicalize().ok());
        let concealed = real.filter(is_shown).collect::<BTreeSet<_>>().into_iter().collect();
        let has_java = java::is_installed(host);
        Self { readable, concealed, variables, setup_variables, files, pins, has_java }
    }

    /// Prepares a trial's home for one program, and returns the variables that it needs.
    pub fn prepare(
        &self,
        scratch: &Scratch,
        phase: Phase,
    ) -> Result<BTreeMap<String, OsString>, Error> {
        let home = RootedDir::new(scratch.home());
        for (path, text) in &self.files {
            // What `setup` or the agent has put in a file's place stays.
            if matches!(home.symlink_metadata(path), Err(PathError::Absent))
                && let Err(PathError::Io(error)) = home.write(path, text.as_bytes())
            {
                return Err(error.into());
            }
        }
        let mut variables = self.variables.clone();
        let mut options = java::directory_options(scratch);
        if phase == Phase::Setup {
            let own = self.setup_variables.iter();
            variables.extend(own.map(|(name, value)| (name.clone(), value.into())));
            options += &java::proxy_options(&self.setup_variables);
        }
        if self.has_java {
            variables.insert(JAVA_OPTIONS.into(), options.into());
        }
        Ok(variables)
    }

    /// Tells Java of the proxy that a program's variables name.
    pub fn add_java_proxy(variables: &mut BTreeMap<String, OsString>) {
        let texts =
            variables.iter().map(|(name, value)| (name.clone(), value.display().to_string()));
        let proxy = java::proxy_options(&texts.collect());
        if let Some(options) = variables.get_mut(JAVA_OPTIONS) {
            options.push(proxy);
        }
    }

    /// The variables that keep the versions which the caller's directory chooses, for a workspace
    /// that chooses none of its own.
    pub fn pins_for(&self, workspace: &Path) -> impl Iterator<Item = (String, OsString)> {
        let chooses = move |pin: &Pin| pin.files.iter().any(|file| workspace.join(file).exists());
        let pins = self.pins.iter().filter(move |pin| !chooses(pin));
        pins.map(|pin| (pin.variable.into(), pin.version.clone().into()))
    }
}

/// A relative entry of such a list means a place in the workspace.
fn directories_in(host: &HostEnv, list: &str) -> Vec<PathBuf> {
    let listed = std::env::split_paths(host.raw_variable(list).unwrap_or_default());
    listed.filter(|path| path.is_absolute()).collect()
}

fn holds_private_key(path: &Path) -> bool {
    path.is_file() && std::fs::read_to_string(path).is_ok_and(|text| text.contains("PRIVATE KEY"))
}

/// Shows what `pip install --user` gave the caller, and returns files that add it to a trial's own
/// user packages. Python reads no `.pth` file there, so an editable install stays out.
fn user_packages(host: &HostEnv, installs: &mut Installs) -> Vec<(PathBuf, String)> {
    let Some(home) = host.home() else { return Vec::new() };
    if directories_in(host, "PATH").contains(&home.join(".local/bin")) {
        // As a prefix it is personal, for the keyrings and histories in its `share`.
        [".local/lib", ".local/libexec"].iter().for_each(|part| installs.show(&home.join(part)));
    }
    let mut files = Vec::new();
    for version in entries(&home.join(".local/lib")) {
        let packages = version.join("site-packages");
        if let Some(inside) = packages.strip_prefix(home).ok().filter(|_| packages.is_dir()) {
            installs.show(&packages);
            files.push((inside.join("caller.pth"), format!("{}\n", packages.display())));
        }
    }
    files
}

/// The credentials that may lie in the system's directories, and in Maven's install.
fn usual_secrets(host: &HostEnv) -> Vec<PathBuf> {
    let usual = ["/usr", "/usr/local"].map(PathBuf::from).into_iter().chain(language_settings());
    let mut secrets = secrets_in(&usual.chain(java::maven_home(host)).collect());
    // Rust's own container image keeps cargo's home under `/usr/local`.
    if let Some(home) = cargo_home(host).filter(|home| is_system(home)) {
        let names = ["config", "config.toml", "credentials", "credentials.toml"];
        secrets.extend(names.map(|name| home.join(name)));
    }
    secrets
}
