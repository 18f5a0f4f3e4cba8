//! The `bubblewrap` sandbox. Each program runs in mount, process and network namespaces of its own.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use fs_err as fs;
use proofmark_spec::HostEnv;
use proofmark_spec::harness::SandboxKind;

use super::interface::{Backend, Guarantees, Request};
use crate::error::{Error, Unavailable};
use crate::files::SandboxPath;
use crate::rights::Phase;
use crate::supervisor::{Confinement, Relay};
use crate::view;

const HELPER_INSIDE: &str = "/run/proofmark/helper";
const SOCKET_INSIDE: &str = "/run/proofmark/gateway";

pub(crate) struct Bubblewrap {
    program: PathBuf,
}

impl Bubblewrap {
    /// Finds `bwrap`, which may still be unable to start a sandbox.
    pub fn find(host: &HostEnv) -> Result<Self, Unavailable> {
        let (cause, fix) = match host.find_program("bwrap") {
            _ if !cfg!(target_os = "linux") => {
                ("bubblewrap needs Linux", "run on Linux, or pass --sandbox local")
            }
            Some(program) => return Ok(Self { program }),
            None => {
                ("bwrap is not on PATH", "install bubblewrap, as with `apt-get install bubblewrap`")
            }
        };
        Err(Unavailable { cause: cause.into(), fix: fix.into() })
    }

    /// Explains a trial sandbox that did not start.
    pub fn refusal(cause: &str) -> Unavailable {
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
        Unavailable {
            cause: format!("bubblewrap cannot start a sandbox: {cause}"),
            fix: fix.into(),
        }
    }
}

impl Backend for Bubblewrap {
    fn guarantees(&self) -> Guarantees {
        Guarantees::of(SandboxKind::Bubblewrap)
    }

    fn confine(&self, request: &Request<'_>) -> Result<Confinement, Error> {
        let Request { program, access, workspace, scratch, layout, helper, .. } = *request;
        let mut words = Arguments(vec![self.program.clone().into()]);
        words.add(["--unshare-all", "--die-with-parent", "--new-session"]);
        // Without dropping capabilities, an agent that root started can remount its workspace.
        words.add(["--cap-drop", "ALL", "--uid", "1000", "--gid", "1000"]);
        words.add(access.network.then_some("--share-net"));
        words.show_system(request)?;
        words.show_callers_files(request)?;
        words.bind(true, scratch.home().as_os_str(), scratch.home().as_os_str());
        words.bind(true, scratch.temporary().as_os_str(), scratch.temporary().as_os_str());
        words.bind(access.write, workspace.as_os_str(), workspace.as_os_str());
        if let Some(workdir) = &layout.workdir {
            words.bind(access.write, workspace.as_os_str(), workdir.as_os_str());
        }
        for mount in &layout.mounts {
            if let Some(target) = &mount.target {
                words.bind(mount.writable, mount.source.as_os_str(), target.as_os_str());
            }
        }
        words.bind(false, helper.as_os_str(), HELPER_INSIDE.as_ref());

        let mut relay = None;
        if let (Phase::Agent { gateway_port }, false) = (program.phase, access.network) {
            let socket = scratch.root().join("gateway");
            request.relay.serve(&socket, gateway_port)?;
            words.bind(false, socket.as_os_str(), SOCKET_INSIDE.as_ref());
            relay = Some(Relay { socket: SOCKET_INSIDE.into(), port: gateway_port });
        }
        words.add(["--remount-ro", "/", "--chdir"]);
        words.add([layout.workdir.clone().unwrap_or_else(|| self.inside(workspace))]);
        Ok(Confinement::Wrapper { argv: words.0, helper: SandboxPath::new(HELPER_INSIDE), relay })
    }
}

/// The command line of `bwrap`.
struct Arguments(Vec<OsString>);

impl Arguments {
    fn add<T: Into<OsString>>(&mut self, words: impl IntoIterator<Item = T>) {
        self.0.extend(words.into_iter().map(Into::into));
    }

    fn bind(&mut self, writable: bool, source: &OsStr, target: &OsStr) {
        self.add([if writable { "--bind" } else { "--ro-bind" }.as_ref(), source, target]);
    }

    fn show_system(&mut self, request: &Request<'_>) -> Result<(), Error> {
        for path in view::system() {
            match path.read_link() {
                Ok(target) if path.parent() == Some("/".as_ref()) => {
                    self.add([Path::new("--symlink"), &target, &path]);
                }
                _ => self.add([Path::new("--ro-bind-try"), &path, &path]),
            }
        }
        let home = request.scratch.home();
        for (name, line) in [
            ("passwd", format!("agent:x:1000:1000::{}:/bin/sh\n", home.display())),
            ("group", "agent:x:1000:\n".into()),
        ] {
            let file = request.scratch.root().join(name);
            if !file.exists() {
                fs::write(&file, line)?;
            }
            self.bind(false, file.as_os_str(), Path::new("/etc").join(name).as_os_str());
        }
        self.add(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
        Ok(())
    }

    /// Shows what the program needs and what the suite mounts, and covers what is concealed in them.
    fn show_callers_files(&mut self, request: &Request<'_>) -> Result<(), Error> {
        let Request { program, scratch, layout, host, .. } = *request;
        let needed = view::needed_by(program, host);
        let system: Vec<PathBuf> = view::system().collect();
        let is_shown_anyway = |path: &Path| {
            path.starts_with(scratch.root()) || system.iter().any(|root| path.starts_with(root))
        };
        let own = needed
            .iter()
            .chain(&request.toolchains.readable)
            .filter(|path| !is_shown_anyway(path))
            .map(|path| (&**path, false));
        let in_place = layout.mounts.iter().filter(|mount| mount.target.is_none());
        let mut mounts: Vec<(&Path, bool)> =
            own.chain(in_place.map(|mount| (&*mount.source, mount.writable))).collect();
        // A directory is mounted before what is inside it.
        mounts.sort();
        let mut shown: Vec<(PathBuf, &Path)> =
            system.iter().map(|root| (root.clone(), &**root)).collect();
        for (path, writable) in mounts {
            let real =
                path.canonicalize().map_err(|cause| Error::Mount { path: path.into(), cause })?;
            if writable || !shown.iter().any(|(_, at)| path.starts_with(at)) {
                self.bind(writable, path.as_os_str(), path.as_os_str());
                shown.push((real, path));
            }
        }
        // They are sorted, so whatever lies in a concealed directory comes right after it.
        let mut outer: Option<&Path> = None;
        for secret in layout
            .concealed
            .iter()
            .map(|path| &**path)
            .chain(request.toolchains.concealed.iter().map(|path| &**path))
        {
            if outer.is_some_and(|outer| secret.starts_with(outer)) {
                continue;
            }
            outer = Some(secret);
            let places = shown
                .iter()
                .filter_map(|(real, at)| Some(at.join(secret.strip_prefix(real).ok()?)));
            for at in places.filter(|_| secret.exists()) {
                let at: PathBuf = at.components().collect();
                // A check may name its own script, which lives among the hidden files.
                match (needed.contains(&at), secret.is_dir()) {
                    (true, _) => {}
                    (_, true) => self.add([Path::new("--tmpfs"), &at]),
                    (_, false) => self.bind(false, "/dev/null".as_ref(), at.as_os_str()),
                }
            }
        }
        Ok(())
    }
}
