//! Finds a runtime: through its config, then among the managed installs, then on PATH.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use proofmark_evidence::words;
use proofmark_sandbox::{Machine, Phase, Program};
use proofmark_spec::HostEnv;
use regex::Regex;
use tokio::sync::OnceCell;

use super::descriptor::{Descriptor, ProtocolName};

const VERSION_TIMEOUT: Duration = Duration::from_secs(60);

words! {
    /// Where a runtime was found.
    pub enum Origin {
        BuiltIn = "built in",
        Config = "config",
        Managed = "managed",
        Path = "PATH",
    }
}

/// A runtime that is on this machine.
#[derive(Debug, Clone)]
pub struct Install {
    /// The program, and any arguments that belong to it.
    pub argv: Vec<String>,
    pub version: Option<String>,
    pub origin: Origin,
    /// A managed install's directory.
    pub root: Option<PathBuf>,
}

/// Why a runtime cannot be started here, and how to get it.
#[derive(Debug, Clone)]
pub struct Missing {
    pub reason: String,
    pub fix: String,
}

/// Where managed installs are kept.
fn managed_home(host: &HostEnv) -> PathBuf {
    let set = |name| host.raw_variable(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let user_cache = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    let cache = set("XDG_CACHE_HOME")
        .unwrap_or_else(|| host.home().unwrap_or(Path::new("")).join(user_cache));
    let home = set("PROOFMARK_HOME").unwrap_or_else(|| cache.join("proofmark"));
    host.directory().join(home)
}

pub(super) fn versions_directory(descriptor: &Descriptor, host: &HostEnv) -> PathBuf {
    managed_home(host).join("runtimes").join(&descriptor.name)
}

type Answer = Arc<OnceCell<Option<String>>>;

/// Asks each program for its version once.
pub(crate) struct Locator {
    machine: Arc<Machine>,
    versions: Mutex<HashMap<Vec<String>, Answer>>,
}

impl Locator {
    pub fn new(machine: &Arc<Machine>) -> Self {
        Self { machine: machine.clone(), versions: Mutex::default() }
    }

    pub async fn locate(
        &self,
        descriptor: &Descriptor,
        command: Vec<String>,
        version: Option<&str>,
    ) -> Result<Install, Missing> {
        if matches!(descriptor.protocol, ProtocolName::Builtin | ProtocolName::Host) {
            let version = (descriptor.protocol == ProtocolName::Builtin)
                .then(|| env!("CARGO_PKG_VERSION").to_owned());
            return Ok(Install { argv: Vec::new(), version, origin: Origin::BuiltIn, root: None });
        }
        check_platform(descriptor)?;
        if let Some(program) = command.first() {
            let found = self.machine.env.find_program(program).ok_or_else(|| Missing {
                reason: format!("`{program}` is not an executable file, nor on PATH"),
                fix: "correct the runtime's `config.command`".into(),
            })?;
            let argv = [&[found.to_string_lossy().into_owned()], &command[1..]].concat();
            // Only a program that we know is sure to understand `--version`.
            let known = descriptor.bridge.is_some()
                || (argv.len() == 1
                    && found
                        .file_name()
                        .is_some_and(|name| name.to_str() == descriptor.program.as_deref()));
            let version = if known { self.version_of(descriptor, &argv).await } else { None };
            return Ok(Install { argv, version, origin: Origin::Config, root: None });
        }
        let found = match managed(descriptor, version, &self.machine.env) {
            None if version.is_none() => self.on_path(descriptor).await,
            managed => managed,
        };
        let install = found.ok_or_else(|| missing(descriptor, version))?;
        self.check_node(descriptor).await.map(|()| install)
    }

    async fn on_path(&self, descriptor: &Descriptor) -> Option<Install> {
        let argv = vec![
            self.machine
                .env
                .find_program(descriptor.program.as_ref()?)?
                .to_string_lossy()
                .into_owned(),
        ];
        let version = self.version_of(descriptor, &argv).await;
        // An interpreter is the runtime only if the framework is installed for it.
        (version.is_some() || descriptor.bridge.is_none()).then_some(Install {
            argv,
            version,
            origin: Origin::Path,
            root: None,
        })
    }

    async fn version_of(&self, descriptor: &Descriptor, argv: &[String]) -> Option<String> {
        let question = match (
            &descriptor.bridge,
            descriptor.package.as_ref().and_then(|package| package.pypi.as_ref()),
        ) {
            (None, _) => vec!["--version".to_owned()],
            (Some(_), Some(package)) => {
                let name = package.split('[').next().unwrap_or(package).to_owned();
                vec![
                    "-c".into(),
                    "import importlib.metadata as m, sys; print(m.version(sys.argv[1]))".into(),
                    name,
                ]
            }
            (Some(_), None) => return None,
        };
        self.ask_version([argv, &question].concat()).await
    }

    async fn ask_version(&self, argv: Vec<String>) -> Option<String> {
        static VERSION: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"[0-9]+\.[0-9]+[0-9A-Za-z.+-]*").expect("a valid pattern")
        });
        let answer = self.versions.lock().entry(argv.clone()).or_default().clone();
        let ask = || async {
            let program = Program::new(argv.clone(), Phase::Check);
            let finished = self.machine.unconfined().run(&program, VERSION_TIMEOUT).await.ok()?;
            let output = String::from_utf8_lossy(&finished.head().0).into_owned();
            VERSION
                .find(&output)
                .filter(|_| finished.succeeded())
                .map(|version| version.as_str().to_owned())
        };
        answer.get_or_init(ask).await.clone()
    }

    pub async fn check_node(&self, descriptor: &Descriptor) -> Result<(), Missing> {
        let Some(needed) = descriptor.node else { return Ok(()) };
        let found = self.ask_version(vec!["node".into(), "--version".into()]).await;
        if found.as_deref().is_some_and(|version| numbers(version).first() >= Some(&needed)) {
            return Ok(());
        }
        let found = found.map_or("none".to_owned(), |version| format!("Node {version}"));
        Err(Missing {
            reason: format!(
                "{} needs Node {needed} or later, and PATH has {found}",
                descriptor.name
            ),
            fix: format!(
                "put Node {needed} or later first on PATH (conda-forge has it as `nodejs`)"
            ),
        })
    }
}

pub(super) fn check_platform(descriptor: &Descriptor) -> Result<(), Missing> {
    let here = format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH);
    if descriptor.platforms.is_empty() || descriptor.platforms.contains(&here) {
        return Ok(());
    }
    Err(Missing {
        reason: format!("{} is not made for {here}", descriptor.name),
        fix: format!("run on {}", descriptor.platforms.join(" or ")),
    })
}

fn missing(descriptor: &Descriptor, version: Option<&str>) -> Missing {
    let name =
        version.map_or(descriptor.name.clone(), |version| format!("{}@{version}", descriptor.name));
    let mut fix = descriptor
        .install_hint
        .clone()
        .unwrap_or_else(|| format!("proofmark runtimes install {name}"));
    fix.extend(descriptor.node.map(|major| format!(" (needs Node {major} or later)")));
    Missing { reason: format!("{name} is not installed"), fix }
}

/// The named version; or else the pinned one, or else the newest.
fn managed(descriptor: &Descriptor, version: Option<&str>, host: &HostEnv) -> Option<Install> {
    let (pinned, directory) =
        (&descriptor.package.as_ref()?.version, versions_directory(descriptor, host));
    let present = std::fs::read_dir(&directory)
        .ok()?
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok());
    let wanted = present
        .filter(|name| !name.starts_with('.') && version.is_none_or(|version| version == name));
    let chosen = wanted.max_by_key(|name| (name == pinned, numbers(name)))?;
    let root = directory.join(&chosen);
    Some(Install {
        argv: vec![executable_in(descriptor, &root)?],
        version: Some(chosen),
        origin: Origin::Managed,
        root: Some(root),
    })
}

pub(super) fn executable_in(descriptor: &Descriptor, root: &Path) -> Option<String> {
    let (package, program) = (descriptor.package.as_ref()?, descriptor.program.as_ref()?);
    let globbed = package.executable.as_ref().and_then(|glob| {
        glob.split('/').try_fold(root.to_owned(), |directory, part| {
            let matcher = globset::Glob::new(part).ok()?.compile_matcher();
            std::fs::read_dir(directory)
                .ok()?
                .flatten()
                .filter(|entry| matcher.is_match(entry.file_name()))
                .map(|entry| entry.path())
                .min()
        })
    });
    let path = match globbed {
        Some(path) => path,
        // The interpreter of a Node bridge is no part of its install.
        None if package.npm.is_some() && descriptor.bridge.is_some() => {
            return Some(program.clone());
        }
        None if package.npm.is_some() => root.join("node_modules/.bin").join(program),
        None => root.join("bin").join(program),
    };
    path.is_file().then(|| path.to_string_lossy().into_owned())
}

pub(super) fn numbers(version: &str) -> Vec<u64> {
    version.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect()
}
