//! The stored tokens, and their refreshing.
//!
//! A refresh token works once, and its reuse signs the user out. So a refresh is made under a lock
//! that holds across processes, from the file as it is then, and is saved before anything uses it.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use proofmark_spec::HostEnv;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::oauth;

/// A token with fewer seconds left than this is replaced.
const MARGIN: u64 = 120;
const AGAIN: &str = "run `proofmark login chatgpt`";

/// The caller's ChatGPT login, whether or not they have made one.
pub struct Account {
    path: PathBuf,
    /// As this process last saw it, or why it is of no use.
    known: Mutex<Result<Login, String>>,
    refreshing: Arc<tokio::sync::Mutex<()>>,
}

/// The file. The addresses are kept with the tokens, so that nothing can send those elsewhere.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Login {
    pub api: String,
    pub token_endpoint: String,
    pub revocation_endpoint: Option<String>,
    /// What OpenAI knows this machine by.
    pub host_id: String,
    pub client_id: String,
    pub access_token: String,
    pub refresh_token: String,
    /// In seconds since 1970.
    pub expires_at: u64,
}

/// The sole right to change the file. Its next version is opened first, since a refresh that could
/// not be saved would be lost.
pub(super) struct Change {
    next: NamedTempFile,
    _lock: File,
}

impl Login {
    fn serves(&self, refused: Option<&str>) -> bool {
        self.expires_at > oauth::now() + MARGIN && refused != Some(&self.access_token)
    }
}

impl Account {
    /// The file is not under `PROOFMARK_HOME`, which CI jobs cache and sandboxes show.
    pub fn of(host: &HostEnv) -> Self {
        let given =
            host.variable("XDG_CONFIG_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        let usual = || host.home().unwrap_or(Path::new("/nonexistent")).join(".config");
        let path = given.unwrap_or_else(usual).join("proofmark/chatgpt.json");
        Self { known: Mutex::new(read(&path)), path, refreshing: Default::default() }
    }

    /// Where the tokens are kept.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The address of its API, or why there is no login.
    pub fn api(&self) -> Result<String, String> {
        self.login().map(|login| login.api)
    }

    pub(super) fn login(&self) -> Result<Login, String> {
        self.known.lock().clone()
    }

    /// Its tokens as they now are, to be kept out of the evidence.
    pub fn secrets(&self) -> Vec<String> {
        self.login().into_iter().flat_map(|it| [it.access_token, it.refresh_token]).collect()
    }

    /// A token that is fresh, and is not the one that has just been refused.
    pub(crate) async fn access_token(
        self: &Arc<Self>,
        refused: Option<&str>,
    ) -> Result<String, String> {
        let login = self.login()?;
        if login.serves(refused) {
            return Ok(login.access_token);
        }
        let turn = self.refreshing.clone().lock_owned().await;
        // In a task of its own, so that an agent which hangs up cannot cut a refresh short.
        let account = self.clone();
        let refreshing =
            tokio::spawn(async move { (account.replace(&login.access_token).await, turn).0 });
        refreshing.await.map_err(|panic| panic.to_string())?
    }

    /// Returns once no refresh is under way. A process that left sooner would lose the new token.
    pub async fn settled(&self) {
        drop(self.refreshing.lock().await);
    }

    /// Gives the successor of a token, which another trial or process may have got by now.
    async fn replace(&self, old: &str) -> Result<String, String> {
        let known = self.login()?.access_token;
        if known != old {
            return Ok(known);
        }
        let change = self.change().await?;
        let mut login = read(&self.path)?;
        if login.api != self.api()? {
            return Err(format!("{} now holds a login for another address", self.path.display()));
        } else if !login.serves(Some(old)) {
            let fields = [
                ("grant_type", "refresh_token"),
                ("refresh_token", &login.refresh_token),
                ("client_id", &login.client_id),
                ("resource", &login.api),
            ];
            let tokens =
                oauth::exchange(&login.token_endpoint, &fields).await.map_err(|failure| {
                    if !failure.is_final {
                        return format!(
                            "the ChatGPT login could not be refreshed: {}",
                            failure.message
                        );
                    }
                    let message =
                        format!("the ChatGPT login has ended: {}; {AGAIN}", failure.message);
                    *self.known.lock() = Err(message.clone());
                    let _ = std::fs::remove_file(&self.path);
                    message
                })?;
            (login.expires_at, login.access_token) = (tokens.expiry(), tokens.access_token);
            login.refresh_token = tokens.refresh_token.unwrap_or(login.refresh_token);
            let saved = self.save(change, &login);
            // What is on disk has been used, and must not be sent again.
            saved.inspect_err(|cause| *self.known.lock() = Err(format!("{cause}; {AGAIN}")))?;
        }
        *self.known.lock() = Ok(login.clone());
        Ok(login.access_token)
    }

    /// Revokes the tokens and removes them. Returns whether there were any.
    pub async fn sign_out(&self) -> Result<bool, String> {
        if !self.path.exists() {
            return Ok(false);
        }
        let _change = self.change().await?;
        let kept = |cause: String| {
            format!(
                "nothing was revoked: {cause}; try again, or disconnect Proofmark in ChatGPT's settings and remove {}",
                self.path.display()
            )
        };
        let Login { revocation_endpoint, refresh_token, client_id, .. } =
            read(&self.path).map_err(kept)?;
        let address = revocation_endpoint.ok_or_else(|| kept("the server offers no way".into()))?;
        let fields = [
            ("token", &*refresh_token),
            ("token_type_hint", "refresh_token"),
            ("client_id", &client_id),
        ];
        oauth::post(&address, &fields).await.map_err(|failure| kept(failure.message))?;
        fs_err::remove_file(&self.path).map(|()| true).map_err(|cause| cause.to_string())
    }

    pub(super) async fn change(&self) -> Result<Change, String> {
        let folder = self.path.parent().expect("it is in a folder").to_owned();
        let begin = move || {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            let _lock = File::open(&folder)?;
            _lock.lock()?;
            Ok(Change { next: NamedTempFile::new_in(&folder)?, _lock })
        };
        let begun =
            tokio::task::spawn_blocking(begin).await.unwrap_or_else(|panic| Err(panic.into()));
        begun.map_err(|cause| self.unwritable(cause))
    }

    pub(super) fn save(
        &self,
        Change { mut next, _lock }: Change,
        login: &Login,
    ) -> Result<(), String> {
        let write = || {
            next.write_all(&serde_json::to_vec_pretty(login)?)?;
            next.as_file().sync_all()?;
            next.persist(&self.path)?;
            _lock.sync_all()
        };
        write().map_err(|cause| self.unwritable(cause))
    }

    fn unwritable(&self, cause: io::Error) -> String {
        format!("cannot write {}: {cause}", self.path.display())
    }
}

fn read(path: &Path) -> Result<Login, String> {
    let shown = path.display();
    let text = std::fs::read(path).map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => format!("nobody is signed in to ChatGPT: there is no {shown}"),
        _ => format!("{shown}: {cause}"),
    })?;
    // The parser's own message may quote a token.
    serde_json::from_slice(&text).map_err(|cause| format!("{shown}:{}: not a login", cause.line()))
}
