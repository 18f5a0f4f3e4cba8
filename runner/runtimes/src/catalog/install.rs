//! Installs a pinned release from its makers' package. An install appears whole or not at all.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use proofmark_sandbox::{Machine, minimal_environment};
use proofmark_spec::HostEnv;
use proofmark_spec::json_ext::plain;
use serde_json::json;
use tokio::process::Command;

use super::descriptor::{Descriptor, Package};
use super::locate::{Locator, check_platform, executable_in, versions_directory};
use super::template::Renderer;

const STAGING: &str = ".staging";

/// Installs `version`, which may be `latest`, or else the pinned release, and returns its directory. `progress` is told of
/// each stage.
pub async fn install(
    descriptor: &Descriptor,
    version: Option<&str>,
    machine: &Arc<Machine>,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<PathBuf, String> {
    let package = package_of(descriptor)?;
    let newest;
    let version = match version {
        Some("latest") => {
            newest = super::releases::published(descriptor).await?.pop();
            newest.as_deref().ok_or("its registry lists no release")?
        }
        named => named.unwrap_or(&package.version),
    };
    let exact = version.starts_with(|c: char| c.is_ascii_digit())
        && version.chars().all(|c| c.is_ascii_alphanumeric() || ".-+".contains(c))
        && (package.npm.is_none()
            || version
                .split('.')
                .take(3)
                .filter(|part| part.starts_with(|c: char| c.is_ascii_digit()))
                .count()
                == 3);
    if !exact {
        return Err(format!("`{version}` is not one exact version, such as {}", package.version));
    }
    let directory = versions_directory(descriptor, &machine.env);
    let target = directory.join(version);
    if target.exists() {
        return Ok(target);
    }
    let ready = async {
        check_platform(descriptor).and(Locator::new(machine).check_node(descriptor).await)
    };
    ready.await.map_err(|missing| format!("{}; {}", missing.reason, missing.fix))?;

    let failed = |error: std::io::Error| format!("{}: {error}", directory.display());
    fs::create_dir_all(&directory).map_err(failed)?;
    let lock = File::create(directory.join(".lock")).map_err(failed)?;
    if lock.try_lock().is_err() {
        progress("waiting for another install");
        lock.lock().map_err(failed)?;
    }
    // Each install has a staging directory of its own, since a killed one's npm may still write.
    let staging = directory.join(format!("{STAGING}{}", proofmark_evidence::random_hex::<4>()));
    for entry in fs::read_dir(&directory).map_err(failed)?.flatten() {
        if entry.file_name().to_string_lossy().starts_with(STAGING) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    if !target.exists() {
        fs::create_dir(&staging).map_err(failed)?;
        let fetched = fetch(descriptor, package, version, &staging, &machine.env, progress).await;
        let published = fetched.and_then(|()| fs::rename(&staging, &target).map_err(failed));
        let _ = fs::remove_dir_all(&staging);
        published?;
    }
    Ok(target)
}

pub(super) fn package_of(descriptor: &Descriptor) -> Result<&Package, String> {
    descriptor.package.as_ref().ok_or_else(|| {
        let hint = descriptor.install_hint.as_deref().unwrap_or("there is nothing to install");
        format!("{} has no package: {hint}", descriptor.name)
    })
}

async fn fetch(
    descriptor: &Descriptor,
    package: &Package,
    version: &str,
    into: &Path,
    host: &HostEnv,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<(), String> {
    let companions = if version == package.version { &package.with[..] } else { &[] };
    let prepare = Renderer::new(&json!({"install": into})).render(&package.prepare)?;
    // A package's own install script gets these too, or it would unpack into the caller's home.
    let variables =
        prepare["env"].as_object().into_iter().flatten().map(|(name, value)| (name, plain(value)));
    if let Some(name) = &package.npm {
        progress(&format!("fetching {name}@{version} with npm"));
        let mut npm = Command::new("npm");
        npm.envs(variables.clone());
        npm.args(["install", "--no-audit", "--no-fund", "--save-exact", "--prefix"]).arg(into);
        run(npm.arg(format!("{name}@{version}")).args(companions).current_dir(into)).await?;
    }
    if let Some(name) = &package.pypi {
        progress("making a virtual environment");
        run(Command::new("python3").args(["-m", "venv"]).arg(into)).await?;
        progress(&format!("fetching {name}=={version} with pip"));
        let mut pip = Command::new(into.join("bin/python"));
        run(pip
            .args(["-m", "pip", "install", "--quiet"])
            .arg(format!("{name}=={version}"))
            .args(companions)
            .current_dir(into))
        .await?;
    }
    if let Some([program, arguments @ ..]) = prepare["command"].as_array().map(Vec::as_slice) {
        progress("unpacking");

        let mut command = Command::new(plain(program));
        command.env_clear().envs(minimal_environment(host, [])).env("HOME", into).envs(variables);
        run(command.args(arguments.iter().map(plain)).current_dir(into)).await?;
    }
    executable_in(descriptor, into).map(drop).ok_or_else(|| {
        format!(
            "the package of {} {version} holds no executable for this platform",
            descriptor.name
        )
    })
}

/// Runs a package manager, which ends when we do, and returns what it printed.
pub(super) async fn run(command: &mut Command) -> Result<String, String> {
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call, which is safe between fork and exec.
    unsafe {
        use rustix::process::{Signal, set_parent_process_death_signal};
        command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?));
    }
    let program = command.as_std().get_program().to_string_lossy().into_owned();
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await;
    let output = output.map_err(|error| format!("cannot run {program}: {error}"))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    let lines: Vec<&str> = errors.lines().collect();
    Err(format!(
        "{program} failed ({}):\n{}",
        output.status,
        lines[lines.len().saturating_sub(12)..].join("\n")
    ))
}
