//! The `bubblewrap` sandbox. Each program runs in mount, process and network namespaces of its own.
//!
//! Bubblewrap reads the whole table of mounts after each one that it makes, which is most of a
//! command's cost. So the small files of `/etc` are copied, and what adds many mounts comes last.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fs_err as fs;
use proofmark_spec::HostEnv;
use proofmark_spec::harness::SandboxKind;

use super::interface::{Backend, Guarantees, Request};
use super::shown::Shown;
use crate::doors::Door;
use crate::error::{Error, Unavailable};
use crate::files::{SandboxPath, Scratch};
use crate::jail::{Network, Rules};
use crate::rights::Phase;
use crate::supervisor::{Confinement, Passed};

const HELPER_INSIDE: &str = "/run/proofmark/helper";
const MAX_COPIED_BYTES: u64 = 256 << 10;
/// These may change while a program that has the machine's network runs.
const NETWORK_SETTINGS: [&str; 2] = ["/etc/hosts", "/etc/resolv.conf"];
/// Each of these may have a dozen mounts in it.
const DEVICES: &str = "/dev";
const CONTROL_GROUPS: &str = "/sys/fs/cgroup";

pub(crate) struct Bubblewrap {
    program: PathBuf,
}

impl Bubblewrap {
    /// Finds `bwrap`, which may still be unable to start a sandbox.
    pub fn find(host: &HostEnv) -> Result<Self, Unavailable> {
        let (cause, fix) = match host.find_program("bwrap") {
            _ if !cfg!(target_os = "linux") => ("bubblewrap needs Linux", "run on Linux"),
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
        let Request { program, access, workspace, scratch, helper, .. } = *request;
        let shares_network = program.phase == Phase::Setup;
        let mut words = Arguments { shares_network, ..Arguments::default() };
        words.add([&self.program]);
        words.add(["--unshare-all", "--die-with-parent", "--new-session"]);
        // Without dropping capabilities, an agent that root started can remount its workspace.
        words.add(["--cap-drop", "ALL", "--uid", "1000", "--gid", "1000"]);
        words.add(shares_network.then_some("--share-net"));
        let shown = Shown::to(request)?;
        let own = [&**scratch.root(), &**workspace];
        let later = words.show_system(&shown, own, scratch);
        words.show_callers_files(&shown);
        words.bind(true, scratch.home().as_os_str(), scratch.home().as_os_str());
        words.bind(true, scratch.temporary().as_os_str(), scratch.temporary().as_os_str());
        words.bind(access.write, workspace.as_os_str(), workspace.as_os_str());
        words.bind(false, helper.as_os_str(), HELPER_INSIDE.as_ref());

        let gateway = match program.phase {
            Phase::Agent { gateway_port } => Some(request.doors.gateway(scratch, gateway_port)?),
            _ => None,
        };
        let network = match program.phase {
            Phase::Setup => Network::Open,
            _ => Network::Private {
                gateway: gateway.map(|door| words.bring_in(&door, "gateway")),
                proxy: request.proxy.map(|door| words.bring_in(door, "proxy")),
            },
        };
        later.into_iter().for_each(|path| words.show_system_part(path, &shown));
        words.add(["--remount-ro", "/", "--chdir"]);
        words.add([workspace.as_os_str()]);
        let (helper, rules) = (SandboxPath::new(HELPER_INSIDE), Rules { files: None, network });
        Ok(Confinement::Wrapper { argv: words.argv, passed: words.passed, helper, rules })
    }
}

/// The command line of `bwrap`.
#[derive(Default)]
struct Arguments {
    argv: Vec<OsString>,
    passed: Vec<Passed>,
    shares_network: bool,
}

impl Arguments {
    fn add<T: Into<OsString>>(&mut self, words: impl IntoIterator<Item = T>) {
        self.argv.extend(words.into_iter().map(Into::into));
    }

    fn bind(&mut self, writable: bool, source: &OsStr, target: &OsStr) {
        self.add([if writable { "--bind" } else { "--ro-bind" }.as_ref(), source, target]);
    }

    /// Shows a door's socket, and returns the door as it is found inside.
    fn bring_in(&mut self, door: &Door, name: &str) -> Door {
        let socket = Path::new(HELPER_INSIDE).with_file_name(name).into_os_string();
        self.bind(false, &door.socket, &socket);
        Door { socket, port: door.port }
    }

    fn write(&mut self, path: &str, text: &str) {
        self.passed.push(Passed::Text(self.argv.len() + 1));
        self.add(["--file", text, path]);
    }

    /// Shows a part read-only, as a copy if it is a small file of settings.
    fn show(&mut self, path: &Path, shown: &Shown) {
        let is_networks = NETWORK_SETTINGS.map(Path::new).contains(&path);
        let is_plain = |found: std::fs::Metadata| {
            let mode = found.permissions().mode();
            // A copy cannot be executed.
            let is_public_data = mode & 0o004 != 0 && (is_networks || mode & 0o111 == 0);
            found.is_file() && is_public_data && found.len() <= MAX_COPIED_BYTES
        };
        let may_change = self.shares_network && is_networks;
        let is_hidden = || path.canonicalize().is_ok_and(|real| shown.hidden.contains(&real));
        if path.starts_with("/etc")
            && !may_change
            && path.metadata().is_ok_and(is_plain)
            && !is_hidden()
        {
            self.passed.push(Passed::File(self.argv.len() + 1));
            self.add([Path::new("--file"), path, path]);
        } else {
            self.bind(false, path.as_ref(), path.as_ref());
        }
    }

    /// Returns the parts that are left for last, since nothing else is mounted in or over them.
    fn show_system<'a>(
        &mut self,
        shown: &'a Shown,
        own: [&Path; 2],
        scratch: &Scratch,
    ) -> Vec<&'a Path> {
        let home = scratch.home();
        let user = format!("agent:x:1000:1000::{}:/bin/sh\n", home.display());
        let accounts = [("/etc/passwd", &*user), ("/etc/group", "agent:x:1000:\n")];
        accounts.iter().for_each(|(path, text)| self.write(path, text));
        let can_wait = |path: &&Path| {
            let callers = shown.callers.iter().map(|part| &*part.path);
            let mut others = callers.chain(shown.hidden.iter().map(|path| &**path)).chain(own);
            [DEVICES, CONTROL_GROUPS].map(Path::new).contains(path)
                && !others.any(|other| other.starts_with(path) || path.starts_with(other))
        };
        let parts = shown.system.iter().map(|part| &*part.path).chain([Path::new(DEVICES)]);
        let parts = parts.filter(|path| accounts.iter().all(|(own, _)| Path::new(own) != *path));
        let (mut later, now): (Vec<_>, Vec<_>) = parts.partition(can_wait);
        now.into_iter().for_each(|path| self.show_system_part(path, shown));
        self.add(["--proc", "/proc", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp"]);
        later.sort();
        later
    }

    fn show_system_part(&mut self, path: &Path, shown: &Shown) {
        let is_at_top = path.parent() == Some("/".as_ref());
        match is_at_top.then(|| path.read_link()) {
            _ if path == Path::new(DEVICES) => self.add(["--dev", DEVICES]),
            Some(Ok(target)) => self.add([Path::new("--symlink"), &target, path]),
            _ => self.show(path, shown),
        }
    }

    /// Shows what the program needs and what the suite mounts, and covers what is hidden in them.
    fn show_callers_files(&mut self, shown: &Shown) {
        let mut steps: Vec<(PathBuf, Step)> = Vec::new();
        steps.extend(shown.system.iter().map(|part| (part.path.clone(), Step::Shown)));
        steps.extend(
            shown.callers.iter().map(|part| (part.path.clone(), Step::Bind(part.writable))),
        );
        for part in shown.system.iter().chain(&shown.callers) {
            for secret in &shown.hidden {
                if let Ok(inside) = secret.strip_prefix(&part.real) {
                    let at = part.path.join(inside).components().collect();
                    steps.push((at, Step::Cover { is_directory: secret.is_dir() }));
                }
            }
        }
        // A directory comes before what is inside it.
        steps.sort();
        let mut above: Vec<(&Path, bool)> = Vec::new();
        for (path, step) in &steps {
            above.retain(|(directory, _)| path.starts_with(directory));
            let is_shown = above.last().is_some_and(|(_, is_shown)| *is_shown);
            match (*step, is_shown) {
                (Step::Bind(false), true) | (Step::Cover { .. }, false) | (Step::Shown, _) => {}
                (Step::Bind(false), _) => self.show(path, shown),
                (Step::Bind(true), _) => self.bind(true, path.as_ref(), path.as_ref()),
                (Step::Cover { is_directory: true }, _) => self.add([Path::new("--tmpfs"), path]),
                (Step::Cover { .. }, _) => self.bind(false, "/dev/null".as_ref(), path.as_ref()),
            }
            above.push((path, !matches!(step, Step::Cover { .. })));
        }
    }
}

/// What becomes of one path. Of several for the same path, the last here has the last word.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    /// It is part of the system, and there already.
    Shown,
    /// It is mounted, and may be written if this is true.
    Bind(bool),
    Cover {
        is_directory: bool,
    },
}
