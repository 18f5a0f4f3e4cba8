//! Which of the caller's files a program needs in order to start.

use std::path::{Path, PathBuf};

use proofmark_spec::HostEnv;

use crate::rights::Program;

/// The paths to show a program read-only: those that it lists, the install prefix of each executable,
/// and each argument that names a file.
pub(crate) fn needed_by(program: &Program, host: &HostEnv) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = program.reads.iter().map(|path| path.to_path_buf()).collect();
    let executables = program.argv.first().into_iter().chain(&program.starts);
    // A relative path is one in the workspace, and not in the caller's directory.
    let executables = executables.filter(|name| name.starts_with('/') || !name.contains('/'));
    for executable in executables.filter_map(|name| host.find_program(name)) {
        // A virtual environment's interpreter is a chain of links to the real one.
        let follow = |path: &PathBuf| Some(path.parent()?.join(path.read_link().ok()?));
        let chain = std::iter::successors(Some(executable.clone()), follow).take(8);
        paths
            .extend(chain.chain(executable.canonicalize()).map(|path| install_prefix(&path, host)));
    }
    let arguments = program.argv.iter().skip(1).map(PathBuf::from);
    paths.extend(arguments.filter(|path| path.is_absolute() && path.is_file()));
    paths
}

/// The directory that a program was installed into, or the program alone if that would be the
/// caller's home or the root.
fn install_prefix(program: &Path, host: &HostEnv) -> PathBuf {
    let directory =
        program.parent().and_then(|directory| directory.canonicalize().ok()).unwrap_or_default();
    let packages = directory.ancestors().filter(|path| path.ends_with("node_modules")).last();
    let above = directory
        .parent()
        .filter(|_| ["bin", "sbin", "shims"].iter().any(|name| directory.ends_with(name)));
    let too_wide = |prefix: &Path| {
        prefix.parent().is_none() || host.home().is_some_and(|home| home.starts_with(prefix))
    };
    match packages.or(above).filter(|prefix| !too_wide(prefix)) {
        Some(prefix) => prefix.to_owned(),
        None => directory.join(program.file_name().unwrap_or_default()),
    }
}
