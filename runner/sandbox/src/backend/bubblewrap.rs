//! The `bubblewrap` sandbox. Each program runs in mount, process and network namespaces of its own.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use fs_err as fs;
use proofmark_spec::HostEnv;
use proofmark_spec::harness::SandboxKind;

use super::interface::{Backend, Guarantees, Request};
use super::settings::Settings;
use super::shown::Shown;
use crate::doors::Door;
use crate::error::{Error, Unavailable};
use crate::files::{SandboxPath, Scratch};
use crate::jail::{Network, Rules};
use crate::rights::Phase;
use crate::supervisor::Confinement;

const HELPER_INSIDE: &str = "/run/proofmark/helper";
const SETTINGS_INSIDE: &str = "/run/proofmark/etc";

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
        let mut words = Arguments(vec![self.program.clone().into()]);
        words.add(["--unshare-all", "--die-with-parent", "--new-session"]);
        // Without dropping capabilities, an agent that root started can remount its workspace.
        words.add(["--cap-drop", "ALL", "--uid", "1000", "--gid", "1000"]);
        words.add((program.phase == Phase::Setup).then_some("--share-net"));
        let shown = Shown::to(request)?;
        words.show_system(&shown, scratch)?;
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
        words.add(["--remount-ro", "/", "--chdir"]);
        words.add([workspace.as_os_str()]);
        let (helper, rules) = (SandboxPath::new(HELPER_INSIDE), Rules { files: None, network });
        Ok(Confinement::Wrapper { argv: words.0, helper, rules })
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

    /// Shows a door's socket, and returns the door as it is found inside.
    fn bring_in(&mut self, door: &Door, name: &str) -> Door {
        let socket = Path::new(HELPER_INSIDE).with_file_name(name).into_os_string();
        self.bind(false, &door.socket, &socket);
        Door { socket, port: door.port }
    }

    fn show_system(&mut self, shown: &Shown, scratch: &Scratch) -> Result<(), Error> {
        let settings = Settings::write(shown, scratch)?;
        self.bind(false, settings.directory.as_os_str(), SETTINGS_INSIDE.as_ref());
        for (path, name) in &settings.names {
            self.add([Path::new("--symlink"), &Path::new(SETTINGS_INSIDE).join(name), path]);
        }
        let paths = shown.system.iter().map(|part| &*part.path);
        for path in paths.filter(|path| !settings.names.contains_key(*path)) {
            match path.read_link() {
                Ok(target) if path.parent() == Some("/".as_ref()) => {
                    self.add([Path::new("--symlink"), &target, path]);
                }
                _ => self.add([Path::new("--ro-bind"), path, path]),
            }
        }
        self.add(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/var/tmp"]);
        Ok(())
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
                (Step::Bind(writable), _) => self.bind(writable, path.as_ref(), path.as_ref()),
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
