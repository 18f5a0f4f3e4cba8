//! The `landlock` sandbox. A program stays in the machine's own namespaces, under rules of the kernel's.

use std::ffi::OsString;
use std::path::Path;

use proofmark_spec::harness::SandboxKind;

use super::interface::{Backend, Guarantees, Request};
use super::shown::{Shown, real_path};
use crate::error::Error;
use crate::jail::{FileRules, Network, Rules};
use crate::rights::Phase;
use crate::supervisor::Confinement;

/// What bubblewrap makes anew, and Landlock can only show as it is. A process's memory, environment
/// and files stay closed to any outside its sandbox.
const MACHINES_OWN: [&str; 3] = ["/proc", "/etc/passwd", "/etc/group"];

/// Bash complains of a file of settings that exists and cannot be read.
const BASH_SETTINGS: &str = "/etc/bash.bashrc";

pub(crate) struct Landlock;

impl Backend for Landlock {
    fn guarantees(&self) -> Guarantees {
        Guarantees::of(SandboxKind::Landlock)
    }

    fn confine(&self, request: &Request<'_>) -> Result<Confinement, Error> {
        let (mut files, shown) = (own_files(request)?, Shown::to(request)?);
        files.readable.extend(MACHINES_OWN.into_iter().chain([BASH_SETTINGS]).map(OsString::from));
        let read_only = shown.system.into_iter().chain(shown.callers).filter(|part| !part.writable);
        files.readable.extend(read_only.map(|part| part.real.into()));
        for root in request.layout.mounts.iter().filter(|mount| mount.writable) {
            let real = real_path(&root.source)?;
            if let Some(secret) = shown.hidden.iter().find(|secret| secret.starts_with(&real)) {
                return Err(Error::Unhideable { mount: real, secret: secret.clone() });
            }
        }
        files.hidden = shown.hidden.into_iter().map(Into::into).collect();
        files.listed = shown.listed.into_iter().map(Into::into).collect();
        let proxy = request.proxy.cloned();
        let network = match request.program.phase {
            Phase::Setup => Network::Open,
            Phase::Agent { gateway_port } => {
                Network::Shared { gateway_port: Some(gateway_port), proxy }
            }
            _ => Network::Shared { gateway_port: None, proxy },
        };
        Ok(Confinement::Rules(Rules { files: Some(files), network }))
    }
}

/// Rules that open the trial's own directories, and the mounts that can be written.
pub(super) fn own_files(request: &Request<'_>) -> Result<FileRules, Error> {
    let Request { access, workspace, scratch, layout, .. } = *request;
    let mut files = FileRules::default();
    let (home, temporary) = (scratch.home(), scratch.temporary());
    let own: [(&Path, bool); 3] = [(&home, true), (&temporary, true), (workspace, access.write)];
    // The agent may have put a link in the place of one of its own, and a rule would follow it.
    let own =
        own.into_iter().filter(|(path, _)| path.canonicalize().is_ok_and(|real| real == *path));
    for (path, writable) in own {
        files.sockets.push(path.into());
        if writable { &mut files.writable } else { &mut files.readable }.push(path.into());
    }
    for mount in &layout.mounts {
        let real = OsString::from(real_path(&mount.source)?);
        files.writable.extend(mount.writable.then(|| real.clone()));
        files.sockets.push(real);
    }
    Ok(files)
}
