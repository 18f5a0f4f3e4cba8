//! A workspace from a git revision. Only that commit is fetched, so no later one can be found.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use proofmark_spec::suite::Revision;
use tokio::process::Command;

const PATIENCE: Duration = Duration::from_secs(600);

/// Checks it out in `target`. Returns the places there of the private files that it ever held.
pub(super) async fn check_out(
    revision: &Revision,
    target: &Path,
    private: &BTreeSet<PathBuf>,
) -> Result<BTreeSet<PathBuf>, String> {
    let Revision { git: source, rev } = revision;
    let local = Path::new(source).is_dir().then(|| Path::new(source));
    let wanted = match local {
        Some(repository) => {
            git(repository, &["rev-parse", "--verify", &format!("{rev}^{{commit}}")]).await?
        }
        None => rev.clone(),
    };
    git(target, &["init", "--quiet", "--template=", "--initial-branch=main"]).await?;
    git(
        target,
        &[
            "fetch",
            "--quiet",
            "--no-tags",
            "--update-shallow",
            "--no-auto-gc",
            "--",
            source,
            &wanted,
        ],
    )
    .await?;
    let exact = ["-c", "core.autocrlf=false", "-c", "core.logAllRefUpdates=false"];
    git(target, &[&exact[..], &["reset", "--quiet", "--hard", "FETCH_HEAD"]].concat()).await?;
    // It says where the later history is.
    std::fs::remove_file(target.join(".git/FETCH_HEAD")).map_err(|error| error.to_string())?;
    let mut held = BTreeSet::new();
    for inside in private.iter().filter_map(|path| path.strip_prefix(local?).ok()) {
        let name = inside.to_string_lossy();
        if !name.is_empty()
            && !git(target, &["--literal-pathspecs", "rev-list", "-1", "HEAD", "--", &name])
                .await?
                .is_empty()
        {
            held.insert(target.join(inside));
        }
    }
    Ok(held)
}

/// It runs as the caller, whose credentials a private repository needs.
async fn git(directory: &Path, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new("git");
    command
        .args(arguments)
        .current_dir(directory)
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .env("GIT_TERMINAL_PROMPT", "0");
    // A git hook sets these, and they would point every command at its repository.
    for name in
        ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR"]
    {
        command.env_remove(name);
    }
    let ended = tokio::time::timeout(PATIENCE, command.output())
        .await
        .map_err(|_| format!("git took more than {PATIENCE:?}"))?;
    let output = ended.map_err(|error| format!("cannot start git: {error}"))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}
