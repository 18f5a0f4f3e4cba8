//! Signs the user in through their browser, with PKCE and a listener on loopback.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use axum::extract::Request;
use axum::http::StatusCode;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use proofmark_evidence::{Digest, random_hex};
use reqwest::Url;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::account::{Account, Login};
use super::oauth::{self, private_address};

const PLAN_SCOPE: &str = "chatgpt.tokens.use.direct";
const OTHER_SCOPES: &str = "openid profile email offline_access resource.invoke";
/// Asks the server to register a client. The browser comes back with that one's id.
const NEW_CLIENT: &str = "dynamic_agent_client";
const PATIENCE: Duration = Duration::from_secs(600);

/// A sign-in that waits for the browser.
pub struct SignIn {
    address: Url,
    listener: TcpListener,
    redirect: String,
    state: String,
    verifier: String,
    /// With no tokens yet.
    login: Login,
}

impl SignIn {
    /// Asks the issuer where its endpoints are, and listens on the port.
    pub async fn begin(
        account: &Account,
        issuer: &str,
        api: &str,
        port: u16,
    ) -> Result<Self, String> {
        private_address(issuer).and(private_address(api))?;
        let discovery =
            format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let found = oauth::get(&discovery).await.map_err(|failure| failure.message)?;
        let endpoint = |name: &str| {
            private_address(
                found[name].as_str().ok_or_else(|| format!("{discovery} has no {name}"))?,
            )
        };
        let taken =
            |cause| format!("cannot listen on port {port}: {cause}; choose another with --port");
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(taken)?;
        let redirect = format!("http://{}/auth/callback", listener.local_addr().map_err(taken)?);

        let earlier = account.login().ok().filter(|login| login.api == api);
        let (host_id, client_id) = match earlier {
            Some(login) => (login.host_id, login.client_id),
            None => (new_host_id(), NEW_CLIENT.into()),
        };
        let (state, verifier) = (random_hex::<16>(), random_hex::<32>());
        let mut address = endpoint("authorization_endpoint")?;
        address.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &client_id),
            ("redirect_uri", &redirect),
            ("scope", &format!("{OTHER_SCOPES} {PLAN_SCOPE}")),
            ("resource", api),
            ("state", &state),
            ("nonce", &random_hex::<16>()),
            (
                "code_challenge",
                &BASE64_URL_SAFE_NO_PAD.encode(Digest::of(verifier.as_bytes()).bytes()),
            ),
            ("code_challenge_method", "S256"),
            ("ext_agent_host_id", &host_id),
        ]);
        address
            .query_pairs_mut()
            .extend_pairs((client_id == NEW_CLIENT).then_some(("agent_name_hint", "Proofmark")));
        let login = Login {
            api: api.into(),
            token_endpoint: endpoint("token_endpoint")?.into(),
            revocation_endpoint: endpoint("revocation_endpoint").ok().map(Into::into),
            host_id,
            client_id,
            access_token: String::new(),
            refresh_token: String::new(),
            expires_at: 0,
        };
        Ok(Self { address, listener, redirect, state, verifier, login })
    }

    /// The page for the user to open.
    pub fn address(&self) -> &str {
        self.address.as_str()
    }

    /// Waits for the browser, and stores the tokens.
    pub async fn finish(self, account: &Account) -> Result<(), String> {
        let Self { listener, redirect, state, verifier, mut login, .. } = self;
        let mut given = callback(listener, state)
            .await
            .ok_or("the browser did not come back within ten minutes")?;
        let Some(code) = given.remove("code") else {
            return Err(format!(
                "the sign-in was refused: {}",
                given.remove("error").unwrap_or_default()
            ));
        };
        login.client_id = given.remove("client_id").unwrap_or(login.client_id);
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("code_verifier", &verifier),
            ("redirect_uri", &redirect),
            ("client_id", &login.client_id),
            ("resource", &login.api),
        ];
        let change = account.change().await?;
        let tokens = oauth::exchange(&login.token_endpoint, &fields)
            .await
            .map_err(|failure| failure.message)?;
        if tokens
            .scope
            .as_ref()
            .is_some_and(|granted| granted.split(' ').all(|it| it != PLAN_SCOPE))
        {
            return Err(
                "you are signed in, but did not let Proofmark use your plan, so nothing is stored"
                    .into(),
            );
        }
        (login.expires_at, login.access_token) = (tokens.expiry(), tokens.access_token);
        login.refresh_token = tokens.refresh_token.ok_or("the server gave no refresh token")?;
        account.save(change, &login)
    }
}

/// The query of the first request that has this sign-in's `state`.
async fn callback(listener: TcpListener, state: String) -> Option<HashMap<String, String>> {
    let ((sender, mut received), done) = (mpsc::channel(1), CancellationToken::new());
    let answer = move |request: Request| {
        let query = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
        let given: HashMap<String, String> = query.into_owned().collect();
        std::future::ready(
            match given.get("state") == Some(&state) && sender.try_send(given).is_ok() {
                true => (StatusCode::OK, "You can close this page, and go back to Proofmark.\n"),
                false => {
                    (StatusCode::BAD_REQUEST, "This is not the sign-in that Proofmark waits for.\n")
                }
            },
        )
    };
    let server = axum::serve(listener, axum::Router::new().fallback(answer));
    let server =
        tokio::spawn(server.with_graceful_shutdown(done.clone().cancelled_owned()).into_future());
    let given = tokio::time::timeout(PATIENCE, received.recv()).await.ok()?;
    done.cancel();
    // The browser gets its page, though a connection that it keeps open is not waited for.
    let _ = tokio::time::timeout(Duration::from_secs(1), server).await;
    given
}

/// A random UUID, as a URN.
fn new_host_id() -> String {
    let hex = random_hex::<15>();
    format!(
        "urn:uuid:{}-{}-4{}-8{}-{}",
        &hex[..8],
        &hex[8..12],
        &hex[12..15],
        &hex[15..18],
        &hex[18..]
    )
}
