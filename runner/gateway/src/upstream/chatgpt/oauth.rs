//! The requests to the server that issues tokens.

use std::time::{Duration, UNIX_EPOCH};

use reqwest::{Client, RequestBuilder, Url};
use serde::Deserialize;
use serde_json::Value;

use crate::upstream::with_causes;

/// What a code or a refresh token is exchanged for.
#[derive(Deserialize)]
pub(super) struct Tokens {
    pub access_token: String,
    pub refresh_token: Option<String>,
    expires_in: Option<u64>,
    pub scope: Option<String>,
}

/// Why a request came to nothing.
pub(super) struct Failure {
    pub message: String,
    /// The server will never take what it was sent.
    pub is_final: bool,
}

impl Tokens {
    /// In seconds since 1970, for tokens that have just come.
    pub fn expiry(&self) -> u64 {
        now().saturating_add(self.expires_in.unwrap_or(3600))
    }
}

pub(super) fn now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// Refuses an address that a token could be read on the way to.
pub(super) fn private_address(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|cause| format!("`{text}`: {cause}"))?;
    let is_own = matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]"));
    match url.scheme() == "https" || is_own {
        true => Ok(url),
        false => Err(format!("`{text}` is neither https nor on this machine")),
    }
}

pub(super) async fn get(address: &str) -> Result<Value, Failure> {
    send(address, |client| client.get(address)).await
}

pub(super) async fn post(address: &str, fields: &[(&str, &str)]) -> Result<Value, Failure> {
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    send(address, |client| {
        client.post(address).header("content-type", "application/x-www-form-urlencoded").body(form)
    })
    .await
}

pub(super) async fn exchange(address: &str, fields: &[(&str, &str)]) -> Result<Tokens, Failure> {
    let unreadable =
        |_| Failure { message: format!("{address} gave no access token"), is_final: false };
    serde_json::from_value(post(address, fields).await?).map_err(unreadable)
}

/// Of an error, only its code is told, since its words may quote a token.
async fn send(
    address: &str,
    request: impl FnOnce(&Client) -> RequestBuilder,
) -> Result<Value, Failure> {
    let unreached =
        |cause: reqwest::Error| Failure { message: with_causes(&cause), is_final: false };
    let builder = Client::builder()
        .timeout(Duration::from_secs(30))
        .redirect(reqwest::redirect::Policy::none());
    let response = request(&builder.build().map_err(unreached)?).send().await.map_err(unreached)?;
    let status = response.status();
    let body: Value =
        serde_json::from_slice(&response.bytes().await.map_err(unreached)?).unwrap_or_default();
    if status.is_success() {
        return Ok(body);
    }
    let code = body["error"].as_str().or(body["error"]["code"].as_str());
    let code = code.filter(|code| code.chars().all(|it| it.is_ascii_lowercase() || it == '_'));
    Err(Failure {
        message: format!(
            "{address} answered {}{}",
            status.as_u16(),
            code.map(|code| format!(" ({code})")).unwrap_or_default()
        ),
        is_final: status.is_client_error()
            && code.is_some_and(|it| it == "invalid_grant" || it.contains("refresh_token")),
    })
}
