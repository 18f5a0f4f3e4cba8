//! A runtime's releases: those that its makers have published, and those that are installed here.

use std::path::PathBuf;

use proofmark_spec::HostEnv;
use tokio::process::Command;

use super::descriptor::Descriptor;
use super::install::{package_of, run};
use super::locate::{numbers, versions_directory};

/// The releases in the registry that npm or pip is set to use, oldest first. Previews are left out.
pub async fn published(descriptor: &Descriptor) -> Result<Vec<String>, String> {
    let package = package_of(descriptor)?;
    let mut versions: Vec<String> = if let Some(name) = &package.npm {
        let listed = run(Command::new("npm").args(["view", "--json", name, "versions"])).await?;
        // Where there is only one, npm gives it bare.
        let listed =
            if listed.trim_start().starts_with('"') { format!("[{listed}]") } else { listed };
        serde_json::from_str(&listed).map_err(|error| format!("npm's list of versions: {error}"))?
    } else {
        let name = package.pypi.iter().flat_map(|name| name.split('[').next());
        let mut pip = Command::new("python3");
        let listed = run(pip.args(["-m", "pip", "index", "versions", "--pre"]).args(name)).await?;
        let line = listed.lines().find_map(|line| line.strip_prefix("Available versions: "));
        line.ok_or("pip listed no versions")?.split(", ").map(str::to_owned).collect()
    };
    let is_final = |version: &String| version.chars().all(|c| c.is_ascii_digit() || c == '.');
    // A package that has had nothing but previews is known by those.
    if versions.iter().any(is_final) {
        versions.retain(|version| is_final(version) || *version == package.version);
    }
    sort_versions(&mut versions);
    Ok(versions)
}

/// The releases that are installed under `PROOFMARK_HOME`, oldest first.
pub fn installed(descriptor: &Descriptor, host: &HostEnv) -> Vec<String> {
    let entries = std::fs::read_dir(versions_directory(descriptor, host)).into_iter().flatten();
    let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let mut versions = Vec::from_iter(names.filter(|name| !name.starts_with('.')));
    sort_versions(&mut versions);
    versions
}

/// Puts versions in order, oldest first, with each once. A preview comes before its release.
pub fn sort_versions(versions: &mut Vec<String>) {
    versions.sort_by_cached_key(|version| {
        let end = version.find(|c: char| !c.is_ascii_digit() && c != '.');
        let (release, preview) = version.split_at(end.unwrap_or(version.len()));
        (numbers(release), preview.is_empty(), numbers(preview), version.clone())
    });
    versions.dedup();
}

/// Removes an installed release, and returns where it was. Half of one is never left.
pub fn remove(descriptor: &Descriptor, version: &str, host: &HostEnv) -> Result<PathBuf, String> {
    if installed(descriptor, host).iter().all(|own| own != version) {
        return Err(format!("{}@{version} is not installed", descriptor.name));
    }
    let directory = versions_directory(descriptor, host);
    let (target, doomed) = (directory.join(version), directory.join(".removing"));
    let _ = std::fs::remove_dir_all(&doomed);
    let removed = std::fs::rename(&target, &doomed).and_then(|()| std::fs::remove_dir_all(&doomed));
    removed.map_err(|error| format!("{}: {error}", target.display())).map(|()| target)
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_sort_by_number_with_previews_first() {
        let ordered = ["0.9.0", "0.10.0-alpha.2", "0.10.0-alpha.10", "0.10.0", "0.10.1rc2", "1.0"];
        let mut versions = Vec::from_iter(ordered.iter().rev().map(|it| it.to_string()));
        super::sort_versions(&mut versions);
        assert_eq!(versions, ordered);
    }
}
