//! Runs a whole process in mount, process and network namespaces of its own.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use proofmark_spec::suite::Mount;
use tokio_util::task::AbortOnDropHandle;

use super::helper::Order;
use super::relay::{Relay, serve_outside};
use super::{Confinement, HELPER_ARGUMENT, Surroundings};

const SYSTEM: [&str; 7] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"];

/// The parts of `/etc` that programs need. The whole of it would show root's secrets to an agent
/// that root started, since the sandbox's user is the caller under another number.
const SETTINGS: [&str; 16] = [
    "alternatives",
    "ca-certificates",
    "fonts",
    "gai.conf",
    "hosts",
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    "localtime",
    "mime.types",
    "nsswitch.conf",
    "os-release",
    "pki/tls/certs",
    "resolv.conf",
    "ssl/certs",
    "ssl/openssl.cnf",
];
const HELPER_INSIDE: &str = "/run/proofmark/helper";
const SOCKET_INSIDE: &str = "/run/proofmark/gateway";

/// One trial's sandbox.
pub struct Bubblewrap {
    program: PathBuf,
    mounts: Vec<Mount>,
    /// Covered up wherever a mount would show them.
    concealed: Vec<PathBuf>,
    network: bool,
    fixed: FixedPaths,
    relay: OnceLock<AbortOnDropHandle<()>>,
}

/// Places that a task expects by name.
#[derive(Clone, Default)]
pub struct FixedPaths {
    /// A second path of the workspace, in which commands start.
    pub workdir: Option<PathBuf>,
    /// Each as a directory outside, and its place inside.
    pub read_only: Vec<(PathBuf, &'static str)>,
    pub writable: Vec<(PathBuf, &'static str)>,
}

/// What one process sees, beyond what the whole trial does.
#[derive(Debug, Clone, Default)]
pub struct View {
    pub read_only: Vec<PathBuf>,
    pub writable_workspace: bool,
    pub gateway_port: Option<u16>,
}

impl Bubblewrap {
    pub fn new(
        program: PathBuf,
        mounts: Vec<Mount>,
        concealed: Vec<PathBuf>,
        network: bool,
    ) -> Self {
        Self {
            program,
            mounts,
            concealed,
            network,
            fixed: FixedPaths::default(),
            relay: OnceLock::new(),
        }
    }

    /// A sandbox like this one, with these paths and this network.
    pub fn with(&self, fixed: FixedPaths, network: bool) -> Self {
        Self {
            fixed,
            ..Self::new(self.program.clone(), self.mounts.clone(), self.concealed.clone(), network)
        }
    }

    pub(crate) fn workdir(&self) -> Option<&Path> {
        self.fixed.workdir.as_deref()
    }

    pub fn with_network(&self) -> Self {
        self.with(self.fixed.clone(), true)
    }

    /// Finds bubblewrap and starts a real sandbox with it. The error is a cause and a fix.
    pub(crate) async fn verify(helper: &Path) -> Result<PathBuf, (String, String)> {
        if !cfg!(target_os = "linux") {
            return Err((
                "bubblewrap needs Linux".into(),
                "run on Linux, or pass --sandbox local".into(),
            ));
        }
        let missing = |_| {
            (
                "bwrap is not on PATH".into(),
                "install bubblewrap, as with `apt-get install bubblewrap`".into(),
            )
        };
        let program = which::which("bwrap").map_err(missing)?;
        let sandbox = Self::new(program.clone(), Vec::new(), Vec::new(), false);
        let surroundings =
            Surroundings { bubblewrap: Some(Arc::new(sandbox)), ..Surroundings::plain(helper) };
        let (argv, workspace) =
            (["/bin/sh", "-c", "true"].map(String::from), surroundings.scratch.workspace());
        let cause = match surroundings
            .run(&argv, &workspace, Confinement::Sandbox(View::default()), Duration::from_secs(30))
            .await
        {
            Ok(finished) if finished.code == Some(0) => return Ok(program),
            Ok(finished) => String::from_utf8_lossy(&finished.output).trim().to_owned(),
            Err(error) => error,
        };
        let restricted =
            fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns");
        let fix = match restricted.is_ok_and(|value| value.trim() == "1") {
            true => {
                "AppArmor restricts user namespaces: run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
            }
            false => {
                "allow unprivileged user namespaces: on Ubuntu set kernel.apparmor_restrict_unprivileged_userns=0; \
                 in a container, use a seccomp profile that permits them"
            }
        };
        Err((format!("bubblewrap cannot start a sandbox: {cause}"), fix.into()))
    }

    /// The words that go before a command.
    pub(super) fn wrapper(
        &self,
        surroundings: &Surroundings,
        workspace: &Path,
        view: &View,
    ) -> Result<Vec<OsString>, String> {
        let scratch = &surroundings.scratch;
        let mut words = Words(vec![self.program.clone().into()]);
        // Without dropping capabilities, an agent that root started can remount its workspace.
        words.add([
            "--unshare-all",
            "--die-with-parent",
            "--new-session",
            "--cap-drop",
            "ALL",
            "--uid",
            "1000",
            "--gid",
            "1000",
        ]);
        words.add(self.network.then_some("--share-net"));
        for path in SYSTEM.map(Path::new) {
            match fs::read_link(path) {
                Ok(target) => words.add([Path::new("--symlink"), &target, path]),
                Err(_) => words.bind("--ro-bind-try", path),
            }
        }
        SETTINGS.iter().for_each(|name| words.bind("--ro-bind-try", &Path::new("/etc").join(name)));
        let home = scratch.home();
        for (name, line) in [
            ("passwd", format!("agent:x:1000:1000::{}:/bin/sh\n", home.display())),
            ("group", "agent:x:1000:\n".into()),
        ] {
            let file = scratch.root().join(name);
            if !file.exists() {
                fs::write(&file, line).map_err(|error| format!("{}: {error}", file.display()))?;
            }
            words.add([Path::new("--ro-bind"), &file, &Path::new("/etc").join(name)]);
        }
        words.add(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
        self.mount_extras(&mut words, view)?;
        words.bind("--bind", &home);
        words.bind("--bind", &scratch.temporary());
        let access = if view.writable_workspace { "--bind" } else { "--ro-bind" };
        words.bind(access, workspace);
        words.add(
            self.workdir().into_iter().flat_map(|alias| [Path::new(access), workspace, alias]),
        );
        for (how, paths) in [("--ro-bind", &self.fixed.read_only), ("--bind", &self.fixed.writable)]
        {
            words.add(
                paths
                    .iter()
                    .flat_map(|(outside, inside)| [Path::new(how), outside, Path::new(inside)]),
            );
        }
        words.add([Path::new("--ro-bind"), &surroundings.helper, Path::new(HELPER_INSIDE)]);

        let relay = view
            .gateway_port
            .filter(|_| !self.network)
            .map(|port| Relay { socket: SOCKET_INSIDE.into(), port });
        if let Some(Relay { port, .. }) = relay {
            let socket = scratch.root().join("gateway");
            if self.relay.get().is_none() {
                let served = serve_outside(&socket, port)
                    .map_err(|error| format!("{}: {error}", socket.display()))?;
                self.relay.get_or_init(|| served);
            }
            words.add([Path::new("--ro-bind"), &socket, Path::new(SOCKET_INSIDE)]);
        }
        words.add([
            Path::new("--remount-ro"),
            Path::new("/"),
            Path::new("--chdir"),
            self.workdir().unwrap_or(workspace),
        ]);
        words.add([
            HELPER_INSIDE,
            HELPER_ARGUMENT,
            &Order { parent: None, landlock: None, relay, lingers: surroundings.counts_strays }
                .to_argument(),
        ]);
        Ok(words.0)
    }

    fn mount_extras(&self, words: &mut Words, view: &View) -> Result<(), String> {
        let in_system = |path: &Path| SYSTEM.iter().any(|root| path.starts_with(root));
        let own = view
            .read_only
            .iter()
            .filter(|path| !in_system(path))
            .map(|path| (path.as_path(), false));
        let mut mounts: Vec<(&Path, bool)> =
            own.chain(self.mounts.iter().map(|mount| (&*mount.path, mount.writable))).collect();
        // A directory is mounted before what is inside it.
        mounts.sort();
        let mut shown: Vec<(PathBuf, &Path)> =
            SYSTEM.iter().map(|root| (root.into(), Path::new(root))).collect();
        for (path, writable) in mounts {
            let real = path
                .canonicalize()
                .map_err(|error| format!("cannot mount {}: {error}", path.display()))?;
            if writable || !shown.iter().any(|(_, at)| path.starts_with(at)) {
                words.bind(if writable { "--bind" } else { "--ro-bind" }, path);
                shown.push((real, path));
            }
        }
        let is_covered = |path: &PathBuf| {
            self.concealed.iter().any(|outer| outer != path && path.starts_with(outer))
        };
        for secret in self.concealed.iter().filter(|secret| secret.exists() && !is_covered(secret))
        {
            for at in
                shown.iter().filter_map(|(real, at)| Some(at.join(secret.strip_prefix(real).ok()?)))
            {
                let at: PathBuf = at.components().collect();
                // A check may name its own script, which lives among the hidden files.
                match (view.read_only.contains(&at), secret.is_dir()) {
                    (true, _) => {}
                    (_, true) => words.add([Path::new("--tmpfs"), &at]),
                    (_, false) => words.add([Path::new("--ro-bind"), Path::new("/dev/null"), &at]),
                }
            }
        }
        Ok(())
    }
}

impl View {
    /// Lets a command see its executable's install prefix, and each argument that names a file.
    pub fn showing_command(mut self, argv: &[String]) -> Self {
        if let Some(program) = argv
            .first()
            .and_then(|program| which::which(program).ok())
            .filter(|path| path.is_absolute())
        {
            // A virtual environment's interpreter is a chain of links to the real one.
            let follow = |path: &PathBuf| Some(path.parent()?.join(fs::read_link(path).ok()?));
            let chain = std::iter::successors(Some(program.clone()), follow)
                .take(8)
                .chain(program.canonicalize());
            self.read_only.extend(chain.map(|path| install_prefix(&path)));
        }
        let files = argv
            .iter()
            .skip(1)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute() && path.is_file());
        self.read_only.extend(files);
        self
    }
}

/// The directory that a program was installed into, or the program alone if that would be the
/// caller's home or the root.
fn install_prefix(program: &Path) -> PathBuf {
    let directory =
        program.parent().and_then(|directory| directory.canonicalize().ok()).unwrap_or_default();
    let packages = directory.ancestors().filter(|path| path.ends_with("node_modules")).last();
    let above = directory
        .parent()
        .filter(|_| ["bin", "sbin", "shims"].iter().any(|name| directory.ends_with(name)));
    let too_wide = |prefix: &Path| {
        prefix.parent().is_none()
            || std::env::home_dir().is_some_and(|home| home.starts_with(prefix))
    };
    match packages.or(above).filter(|prefix| !too_wide(prefix)) {
        Some(prefix) => prefix.to_owned(),
        None => directory.join(program.file_name().unwrap_or_default()),
    }
}

struct Words(Vec<OsString>);

impl Words {
    fn add<T: Into<OsString>>(&mut self, words: impl IntoIterator<Item = T>) {
        self.0.extend(words.into_iter().map(Into::into));
    }

    fn bind(&mut self, how: &str, path: &Path) {
        self.add([Path::new(how), path, path]);
    }
}
