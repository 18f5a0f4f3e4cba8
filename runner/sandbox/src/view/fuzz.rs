//! What must hold of a program's view, whatever the caller's scripts and settings say.

use std::path::{Path, PathBuf};

use proofmark_spec::HostEnv;

use super::credentials::{logins, without_login};
use super::imports::{add_imports, editable_roots};
use super::installs::Installs;
use super::java::{maven_files, proxy_options};
use super::mirrors::Mirrors;
use super::toolchains::Toolchains;

/// Whatever a URL's password is, it is taken out, and is named as a secret.
pub fn check_url(text: &str) {
    let _ = (logins(text), proxy_options(&[("http_proxy".to_owned(), text.to_owned())].into()));
    if !text.contains(|c: char| c.is_whitespace() || c == '/') {
        let url = format!("https://me:{text}@a.test/");
        assert_eq!(without_login(&url), "https://a.test/");
        assert!(logins(&url).iter().any(|login| login == text));
    }
}

/// All that a script's imports would show.
pub fn shown_for(script: &Path, host: &HostEnv) -> Vec<PathBuf> {
    let mut installs = Installs::new(host);
    add_imports(script, &mut installs);
    installs.into_paths()
}

/// All that an agent would be given of the settings in the caller's home.
pub fn copied_settings(host: &HostEnv) -> String {
    let Mirrors { variables, files, .. } = Mirrors::find(host);
    let files = files.into_iter().chain(maven_files(host)).map(|(_, text)| text);
    files.chain(variables.into_values()).collect()
}

/// All that the caller's toolchains would show. What `python` imports from is named in full.
pub fn shown_of_toolchains(host: &HostEnv, python: &Path) -> Vec<PathBuf> {
    assert!(editable_roots(python).iter().all(|root| root.is_absolute()));
    Toolchains::find(host).readable
}
