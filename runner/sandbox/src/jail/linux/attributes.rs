//! Calls that change a file's mode, owner, times or extended attributes, which Landlock lets pass.

use std::path::{Path, PathBuf};

use libc::c_long;
use rustix::io::Errno;

use super::landlock::SHARED_MEMORY;
use super::notification::{Answer, Call};
use crate::jail::rules::FileRules;

/// How a call's arguments name its file.
#[derive(Clone, Copy)]
pub(super) enum Naming {
    Descriptor,
    Path,
    /// A path whose last link is not followed.
    Link,
    /// A directory's descriptor and a path, with flags in that argument if it has any.
    At(Option<usize>),
}

/// These are too new for the C library to name, and have one number on every processor.
const FCHMODAT2: c_long = 452;
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;

pub(super) const CALLS: &[(c_long, Naming)] = &[
    (libc::SYS_fchmod, Naming::Descriptor),
    (libc::SYS_fchown, Naming::Descriptor),
    (libc::SYS_fsetxattr, Naming::Descriptor),
    (libc::SYS_fremovexattr, Naming::Descriptor),
    (libc::SYS_setxattr, Naming::Path),
    (libc::SYS_removexattr, Naming::Path),
    (libc::SYS_lsetxattr, Naming::Link),
    (libc::SYS_lremovexattr, Naming::Link),
    (libc::SYS_fchmodat, Naming::At(None)),
    (FCHMODAT2, Naming::At(Some(3))),
    (libc::SYS_fchownat, Naming::At(Some(4))),
    (libc::SYS_utimensat, Naming::At(Some(3))),
    (SETXATTRAT, Naming::At(Some(2))),
    (REMOVEXATTRAT, Naming::At(Some(2))),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, Naming::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chown, Naming::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lchown, Naming::Link),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utime, Naming::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_utimes, Naming::Path),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_futimesat, Naming::At(None)),
];

/// Lets the call go on if the program may write its file.
pub(super) fn rule(call: &Call, naming: Naming, files: &FileRules) -> Result<Answer, Errno> {
    let path = |index: usize| match call.arguments[index] {
        0 => Ok(PathBuf::new()),
        address => call.read_path(address),
    };
    let (_, real) = match naming {
        Naming::Descriptor => {
            call.resolve(call.int(0), Path::new(""), true).map_err(|_| Errno::BADF)?
        }
        Naming::Path => call.resolve(libc::AT_FDCWD, &path(0)?, true)?,
        Naming::Link => call.resolve(libc::AT_FDCWD, &path(0)?, false)?,
        Naming::At(flags) => {
            let flags = flags.map_or(0, |index| call.int(index));
            call.resolve(call.int(0), &path(1)?, flags & libc::AT_SYMLINK_NOFOLLOW == 0)?
        }
    };
    let is_no_file =
        real.is_relative() || real.as_os_str().as_encoded_bytes().starts_with(b"/memfd:");
    let is_writable = files.writable.iter().any(|root| real.starts_with(root));
    let is_device = real.parent().is_some_and(|parent| {
        parent == Path::new(SHARED_MEMORY) || parent == Path::new("/dev/pts")
    });
    if is_no_file || is_device || is_writable { Ok(Answer::Proceed) } else { Err(Errno::PERM) }
}
