//! Starts a sandbox's programs in a container.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::net::IpAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use proofmark_evidence::Redactor;
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::guest::Guest;
use super::instance::Container;
use super::wire::{Content, Link, Request, User, answer};
use crate::descriptors;
use crate::doors::{PROXY_PORT, to_gateway};
use crate::egress::{Egress, Origin};
use crate::error::Error;
use crate::files::{HostPath, SandboxPath};
use crate::jail::{FileRules, Network, Rules};
use crate::rights::{Phase, Program};
use crate::sandbox::{Sandbox, proxy_variables};
use crate::supervisor::{Ending, Inside, Terms};

/// Its names go into one variable, which may have 128 KiB.
const MAX_HOSTS_BYTES: u64 = 100 << 10;
const PREFLIGHT_LIMIT: Duration = Duration::from_secs(60);

/// One sandbox's place in a container, which other sandboxes may share.
pub(crate) struct Tenancy {
    pub container: Arc<Container>,
    /// Each has a port of its own, which closes with the sandbox.
    proxies: tokio::sync::Mutex<Vec<(Origin, u16, AbortOnDropHandle<()>)>>,
}

impl Tenancy {
    pub fn new(container: Arc<Container>) -> Self {
        Self { container, proxies: Default::default() }
    }

    /// Brings in what a program needs, and says how to start it.
    pub async fn prepare(
        &self,
        sandbox: &Sandbox,
        program: &Program,
    ) -> Result<(Inside, Vec<String>), Error> {
        let container = &*self.container;
        let user = match &program.user {
            Some(name) => container.identify(name).await?,
            None => container.user.lock().clone(),
        };
        self.bring_in(sandbox, program).await?;
        let (access, mut variables) =
            (program.phase.access(sandbox.access), self.environment(sandbox, program, &user));
        if let Some(egress) = sandbox.egress.clone().filter(|_| program.phase != Phase::Setup) {
            let port = self
                .proxy(egress, Origin { phase: program.phase, network: access.network })
                .await?;
            variables.extend(proxy_variables(port, access.network, &container.own_hosts().await?));
        }
        let mut argv = program.argv.clone();
        if let Phase::Agent { gateway_port } = program.phase {
            container.open_gateway(gateway_port).await?;
            argv = self.as_guest(program, &mut variables)?;
        }
        let own = [sandbox.scratch.home(), sandbox.scratch.temporary()]
            .map(|path| container.inside(&path).into());
        let rules = (!access.write).then(|| {
            let mounted = sandbox
                .layout
                .mounts
                .iter()
                .filter(|mount| mount.writable)
                .map(|mount| mount.source.as_os_str().into());
            let writable = own.into_iter().chain(["/tmp".into()]).chain(mounted).collect();
            Rules {
                files: Some(FileRules {
                    readable: vec!["/".into()],
                    writable,
                    ..FileRules::default()
                }),
                network: Network::Open,
            }
        });
        let inside = Inside {
            link: container.link.clone(),
            helper: container.helper(),
            terms: Terms { user, variables, directory: container.workdir.clone().into() },
            rules,
            keeps: container.keeps_processes,
        };
        Ok((inside, argv))
    }

    /// Shows the runner what a check or a setup wrote, and takes a check's own files away again.
    pub async fn conclude(&self, sandbox: &Sandbox, program: &Program) -> Result<(), Error> {
        if matches!(program.phase, Phase::Check | Phase::Setup) {
            let copies = self.callers_files(sandbox, program)?;
            self.container
                .with_files(move |files| {
                    copies.iter().try_for_each(|path| files.remove(&SandboxPath::new(path)))
                })
                .await?;
            self.container.pull().await?;
        }
        Ok(())
    }

    /// Repeats in the container what the runner has put in a sandbox's home and temporary folder.
    pub async fn push_own(&self, sandbox: &Sandbox) -> Result<(), Error> {
        let folders = [sandbox.scratch.home(), sandbox.scratch.temporary()];
        let [home, temporary] = folders.map(|here| (self.container.inside(&here), here));
        let push = move |files: super::ContainerFiles| {
            // A program may hand it on to another user, as `su` does.
            files.make(&temporary.0, Some(0o1777), false)?;
            if home.0.as_os_str() == home.1.as_os_str() {
                files.make(&home.0, None, false)?;
            }
            [home, temporary].iter().try_for_each(|(inside, here)| files.push(here, inside))
        };
        self.container.with_files(push).await
    }

    async fn bring_in(&self, sandbox: &Sandbox, program: &Program) -> Result<(), Error> {
        if program.phase.is_tasks_own() {
            return Ok(());
        } else if matches!(program.phase, Phase::Check | Phase::Setup) {
            self.container.push().await?;
        }
        if program.phase == Phase::Check {
            self.container.lend_home(&sandbox.scratch).await?;
        }
        self.push_own(sandbox).await?;
        let copies = self.callers_files(sandbox, program)?;
        let copy = move |files: super::ContainerFiles| {
            copies.iter().try_for_each(|path| files.upload(path, &SandboxPath::new(path), true))
        };
        self.container.with_files(copy).await
    }

    /// The project's files that a check or a server names. Any other path means the container's own.
    fn callers_files(&self, sandbox: &Sandbox, program: &Program) -> Result<Vec<PathBuf>, Error> {
        if !matches!(program.phase, Phase::Check | Phase::Tool) {
            return Ok(Vec::new());
        }
        let arguments = program
            .argv
            .iter()
            .map(HostPath::new)
            .filter(|path| path.is_absolute() && path.is_file());
        let named: Vec<HostPath> = arguments
            .chain(program.reads.clone())
            .filter(|path| sandbox.is_callers(path))
            .collect();
        let mut paths = sandbox.imported_by(&named);
        paths.extend(named.into_iter().map(PathBuf::from));
        paths.retain(|path| sandbox.is_callers(path) && !self.container.is_mounted(path));
        paths.sort();
        paths.dedup_by(|inner, outer| inner.starts_with(outer));
        let workdir = Path::new(self.container.workdir.as_os_str());
        match paths.iter().find(|path| {
            self.container.mirror().is_some()
                && (path.starts_with(workdir) || workdir.starts_with(path))
        }) {
            Some(path) => Err(Error::Container(format!(
                "{} is a path both of this machine and of the workspace; give the image another `workdir`",
                path.display()
            ))),
            None => Ok(paths),
        }
    }

    fn environment(
        &self,
        sandbox: &Sandbox,
        program: &Program,
        user: &User,
    ) -> BTreeMap<String, OsString> {
        let container = &*self.container;
        let mut all =
            BTreeMap::from([("HOME".to_owned(), user.home.clone().unwrap_or("/".into()).into())]);
        if user.home.is_none() && !program.phase.is_tasks_own() {
            all.insert("HOME".into(), container.inside(&sandbox.scratch.home()).into());
        }
        all.extend(container.variables.iter().map(|(name, value)| (name.clone(), value.into())));
        if matches!(program.phase, Phase::Agent { .. } | Phase::Check) {
            all.insert("HOME".into(), container.inside(&sandbox.scratch.home()).into());
        }
        if !program.phase.is_tasks_own() {
            all.insert("TMPDIR".into(), container.inside(&sandbox.scratch.temporary()).into());
        }
        if program.phase == Phase::Setup {
            all.extend(sandbox.callers_proxy());
        }
        all.extend(sandbox.variables.clone().into_iter().chain(program.variables.clone()));
        all
    }

    /// A runtime's words and variables, with the paths that they have in the container.
    fn as_guest(
        &self,
        program: &Program,
        variables: &mut BTreeMap<String, OsString>,
    ) -> Result<Vec<String>, Error> {
        let container = &*self.container;
        let guest = container.guests.iter().find(|guest| guest.program == program.argv[0]);
        let guest = guest
            .ok_or_else(|| Error::Container(format!("it was not given {}", program.argv[0])))?;
        let moved = |word: &str| match word.find('/').map(|at| word.split_at(at)) {
            Some((key, path)) if key.is_empty() || key.ends_with('=') => {
                format!("{key}{}", container.inside(path.as_ref()))
            }
            _ => word.to_owned(),
        };
        if guest.is_python {
            variables.retain(|name, _| !["PYTHONHOME", "PYTHONPATH"].contains(&name.as_str()));
        }
        let own = program
            .variables
            .iter()
            .filter_map(|(name, value)| Some((name.clone(), moved(value.to_str()?).into())));
        variables.extend(own);
        if let Some((path, more)) = variables.get_mut("PATH").zip(guest.interpreters.as_ref()) {
            path.push(format!(":{more}"));
        }
        Ok(guest
            .launch
            .iter()
            .cloned()
            .chain(program.argv[1..].iter().map(|word| moved(word)))
            .collect())
    }

    async fn proxy(&self, egress: Arc<dyn Egress>, origin: Origin) -> Result<u16, Error> {
        let mut open = self.proxies.lock().await;
        if let Some((_, port, _)) = open.iter().find(|(own, ..)| *own == origin) {
            return Ok(*port);
        }
        let (port, listener) = self.container.listen(PROXY_PORT, true).await?;
        let serving = serve(listener, move |mut client| {
            let egress = egress.clone();
            async move {
                let Ok((mut ours, theirs)) = UnixStream::pair() else { return };
                let _ = tokio::join!(
                    egress.serve(theirs, origin),
                    tokio::io::copy_bidirectional(&mut client, &mut ours)
                );
            }
        });
        open.push((origin, port, serving));
        Ok(port)
    }
}

impl Container {
    /// Why one of its runtimes cannot run on its image, if one cannot. `sandbox` is one of its own.
    pub async fn unloadable(&self, sandbox: &Sandbox) -> Result<Option<String>, Error> {
        for Guest { program, loaded, .. } in self.guests.iter().map(|guest| &**guest) {
            let Some((loader, file)) = loaded else { continue };
            let argv = vec![loader.to_string_lossy().into_owned(), "--list".into(), file.clone()];
            let finished =
                sandbox.run(&Program::new(argv, Phase::Service), PREFLIGHT_LIMIT).await?;
            let said = finished.tail(&Redactor::new([]), 4000);
            let complaint = said
                .lines()
                .find(|line| line.contains("not found") || line.to_lowercase().contains("error"));
            let name = Path::new(program).file_name().unwrap_or_default().display();
            match (&finished.ending, complaint) {
                (Some(Ending::Exited(0)), None) => {}
                (Some(Ending::NotStarted(_)), _) => {
                    return Ok(Some(format!(
                        "{name} needs glibc's {}, which the image lacks",
                        loader.display()
                    )));
                }
                (Some(Ending::Exited(_)), _) => {
                    let cause = complaint.unwrap_or(&said).replace(file, &name.to_string());
                    return Ok(Some(format!(
                        "the image's libraries cannot load {name}: {}",
                        cause.trim()
                    )));
                }
                _ => {
                    return Err(Error::Container(format!("its loader could not be tried: {said}")));
                }
            }
        }
        Ok(None)
    }

    /// A port of this machine's loopback that leads to a host and port as the container sees them.
    pub async fn forward(&self, host: &str, port: u16) -> Result<u16, Error> {
        let (listener, link, host) =
            (TcpListener::bind("127.0.0.1:0").await?, self.link.clone(), host.to_owned());
        let outside = listener.local_addr()?.port();
        let serving = serve(listener, move |mut client| {
            let (link, request) = (link.clone(), Request::Connect { host: host.clone(), port });
            async move {
                let Ok(Ok(((), inside))) =
                    tokio::task::spawn_blocking(move || socket_from(&link, &request)).await
                else {
                    return;
                };
                if let Ok(mut inside) = TcpStream::from_std(inside.into()) {
                    let _ = tokio::io::copy_bidirectional(&mut client, &mut inside).await;
                }
            }
        });
        self.ports.lock().await.push((0, serving));
        Ok(outside)
    }

    /// The names that lead to its own loopback: its services', and any that a program has added.
    pub async fn own_hosts(&self) -> Result<Vec<String>, Error> {
        let read = |files: super::ContainerFiles| {
            Ok(files.read(&SandboxPath::new("/etc/hosts"), MAX_HOSTS_BYTES).ok())
        };
        let Some(Content::Text(table)) = self.with_files(read).await? else {
            return Ok(Vec::new());
        };
        Ok(loopback_names(&table))
    }

    /// The gateway has the same port inside as outside.
    async fn open_gateway(&self, port: u16) -> Result<(), Error> {
        let mut open = self.ports.lock().await;
        if open.iter().all(|(own, _)| *own != port) {
            let (_, listener) = self.listen(port, false).await?;
            open.push((port, serve(listener, move |client| to_gateway(client, port))));
        }
        Ok(())
    }

    /// A listener in the container's network, on which the runner itself accepts.
    async fn listen(&self, port: u16, or_any: bool) -> Result<(u16, TcpListener), Error> {
        let (port, listener) = self
            .with_files(move |files| socket_from(&files.link, &Request::Listen { port, or_any }))
            .await?;
        Ok((port, TcpListener::from_std(listener.into())?))
    }
}

fn socket_from<T: serde::de::DeserializeOwned>(
    link: &Link,
    request: &Request,
) -> io::Result<(T, OwnedFd)> {
    let mut socket = link.open(request)?;
    let (said, sent) = (answer(&mut socket)?, descriptors::receive(socket.as_fd())?);
    rustix::io::ioctl_fionbio(&sent, true)?;
    Ok((said, sent))
}

fn serve<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    each: impl Fn(TcpStream) -> F + Send + 'static,
) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((client, _)) = listener.accept().await {
            while connections.try_join_next().is_some() {}
            let _ = client.set_nodelay(true);
            connections.spawn(each(client));
        }
    }))
}

/// The loopback addresses in the text of `/etc/hosts`, and their names.
fn loopback_names(table: &str) -> Vec<String> {
    let mut names = Vec::new();
    for line in table.lines() {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        if let Some(address) = words
            .next()
            .filter(|word| word.parse().is_ok_and(|address: IpAddr| address.is_loopback()))
        {
            names.extend([address].into_iter().chain(words).map(str::to_lowercase));
        }
    }
    names.sort();
    names.dedup();
    names
}

/// Neither a comment nor the line of another address adds a name.
#[cfg(fuzzing)]
pub fn fuzz_hosts(table: &str) {
    let line = table.replace('\n', " ");
    let more = format!("{table}\n#{line}\n192.0.2.1 {line}");
    assert_eq!(loopback_names(&more), loopback_names(table));
}
