//! A made-up server for ChatGPT's sign-in and for its plan. Each refresh token works once, and using
//! one again signs the user out.

use std::sync::{Arc, OnceLock};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::provider::fields_of;
use super::{Project, Provider, Request, Response, http, wait_until};

/// How every token begins.
pub const TOKEN: &str = "made-up-token";
const CLIENT: &str = "client-of-this-test";
const REFUSED: [&str; 5] =
    ["temperature", "max_output_tokens", "metadata", "user", "prompt_cache_retention"];

pub struct ChatGpt {
    pub server: Provider,
    pub state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// How many pairs of tokens have been issued.
    pub issued: usize,
    pub is_signed_out: bool,
    /// Access tokens up to this one are refused.
    pub expired: usize,
    /// In seconds.
    pub lifetime: u64,
    challenge: String,
}

impl State {
    fn exchange(&mut self, form: &Value) -> Response {
        let is_good = match form["grant_type"].as_str().unwrap() {
            "authorization_code" => {
                let digest = Sha256::digest(form["code_verifier"].as_str().unwrap());
                form["code"] == "the-code"
                    && BASE64_URL_SAFE_NO_PAD.encode(digest) == self.challenge
            }
            _ => form["refresh_token"] == format!("{TOKEN}-refresh-{}.", self.issued),
        };
        self.is_signed_out |= !is_good || form["client_id"] != CLIENT || form["resource"].is_null();
        if self.is_signed_out {
            return Response::json(400, json!({"error": "refresh_token_reused"}));
        }
        self.issued += 1;
        let token = |kind: &str| format!("{TOKEN}-{kind}-{}.", self.issued);
        let scope = "openid offline_access chatgpt.tokens.use.direct";
        Response::json(
            200,
            json!({"access_token": token("access"), "refresh_token": token("refresh"), "expires_in": self.lifetime, "scope": scope}),
        )
    }

    fn refusal(&self, request: &Request) -> Option<Response> {
        let bearer = |number| format!("Bearer {TOKEN}-access-{number}.");
        let is_good = (self.expired + 1..=self.issued)
            .any(|it| request.headers["authorization"] == bearer(it));
        let body = &request.body;
        let items = |key: &str| body[key].as_array().cloned().unwrap_or_default();
        let is_unfit = body["store"] != false
            || body["stream"] != true
            || REFUSED.iter().any(|name| body.get(name).is_some())
            || items("tools").iter().any(|tool| tool["type"] == "tool_search")
            || items("input").iter().any(|item| item["role"] == "system");
        let unknown = (!is_good || self.is_signed_out)
            .then(|| Response::error(401, &request.headers["authorization"]));
        unknown.or(is_unfit.then(|| Response::error(400, "not for a plan")))
    }
}

impl ChatGpt {
    /// `answer` is asked for the reply to each request that the plan takes.
    pub fn start(
        lifetime: u64,
        answer: impl Fn(&Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        let (state, url) = (
            Arc::new(Mutex::new(State { lifetime, ..State::default() })),
            Arc::new(OnceLock::new()),
        );
        let (own, own_url) = (state.clone(), url.clone());
        let server = Provider::start(move |request| match &*request.target {
            "/.well-known/openid-configuration" => {
                let at = |path: &str| format!("{}/{path}", own_url.get().unwrap());
                Response::json(
                    200,
                    json!({"authorization_endpoint": at("authorize"), "token_endpoint": at("token"), "revocation_endpoint": at("revoke")}),
                )
            }
            "/token" => {
                // Long enough for a second refresh to overlap, if one could.
                std::thread::sleep(std::time::Duration::from_millis(50));
                own.lock().exchange(&request.body)
            }
            "/revoke" => {
                own.lock().is_signed_out = true;
                Response::json(200, json!({}))
            }
            _ => {
                let refusal = own.lock().refusal(request);
                refusal.unwrap_or_else(|| answer(request))
            }
        });
        url.set(server.url.clone()).unwrap();
        Self { server, state }
    }

    /// Runs `proofmark login`, and plays the browser.
    pub fn sign_in(&self, project: &Project) {
        let (issuer, api) = (&self.server.url, format!("{}/v1", self.server.url));
        let login =
            project.start(&["login", "chatgpt", "--port", "0", "--issuer", issuer, "--api", &api]);
        wait_until("the address is printed", || login.stdout().ends_with('\n'));
        let asked = fields_of(login.stdout().trim().split_once('?').unwrap().1);
        let text = |name: &str| asked[name].as_str().unwrap();
        assert!(
            text("scope").contains("chatgpt.tokens.use.direct")
                && text("ext_agent_host_id").len() == 45
        );
        self.state.lock().challenge = text("code_challenge").into();
        let port = reqwest::Url::parse(text("redirect_uri")).unwrap().port().unwrap();
        let come_back = |state: &str| {
            let target = format!("/auth/callback?code=the-code&client_id={CLIENT}&state={state}");
            http(port, &format!("GET {target} HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n"))
        };
        assert!(come_back("forged").starts_with("HTTP/1.1 400"));
        assert!(come_back(text("state")).starts_with("HTTP/1.1 200"));
        assert!(!login.finish().exits(0).stderr.contains(TOKEN));
    }
}
