//! An OTLP/HTTP receiver of traces.

use std::time::Duration;

use proofmark_gateway::with_causes;
use proofmark_report::render::text::clip;
use proofmark_spec::HostEnv;
use reqwest::{Client, StatusCode, Url};
use serde_json::Value;

use crate::exit::{Exit, Stop};

const PATH: &str = "/v1/traces";
const RETRIES: u32 = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// Where traces go, and with which headers.
pub struct Collector {
    client: Client,
    url: Url,
    headers: Vec<(String, String)>,
}

fn refused(cause: impl std::fmt::Display) -> Stop {
    Stop { exit: Exit::Evidence, message: format!("the endpoint did not take the traces: {cause}") }
}

impl Collector {
    /// The one that was given, or else the one that OpenTelemetry's variables name, if any.
    pub fn find(given: Option<&str>, env: &HostEnv) -> Result<Option<Self>, Stop> {
        let variable = |name: &str| env.variable(&format!("OTEL_EXPORTER_OTLP_{name}"));
        let whole = variable("TRACES_ENDPOINT").filter(|_| given.is_none());
        let Some(address) = given.or(whole).or(variable("ENDPOINT")) else { return Ok(None) };
        let mut url = Url::parse(address)
            .map_err(|cause| Stop::usage(format!("the OTLP endpoint: {cause}")))?;
        if whole.is_none() {
            url.set_path(&format!(
                "{}{PATH}",
                url.path().trim_end_matches('/').trim_end_matches(PATH)
            ));
        }
        // The variable is written like a query, with commas between its pairs.
        let (mut pairs, listed) = (url.clone(), variable("TRACES_HEADERS").or(variable("HEADERS")));
        pairs.set_query(Some(&listed.unwrap_or_default().replace('+', "%2B").replace(',', "&")));
        let headers =
            pairs.query_pairs().map(|(name, value)| (name.trim().into(), value.trim().into()));
        // A redirect leads to a login page, whose 200 is no receipt.
        let client = Client::builder()
            .timeout(Duration::from_secs(60))
            .redirect(reqwest::redirect::Policy::none());
        Ok(Some(Self { client: client.build().map_err(refused)?, url, headers: headers.collect() }))
    }

    /// Sends one export request, again if the receiver is busy. It must not be called on an async thread.
    pub fn send(&self, request: &Value) -> Result<(), Stop> {
        let mut tries = 0;
        loop {
            let answer = tokio::runtime::Handle::current().block_on(self.post(request));
            let (status, asked, body) =
                answer.map_err(|cause| refused(with_causes(&cause.without_url())))?;
            if status.is_success() {
                return receipt(&body);
            } else if tries == RETRIES || !matches!(status.as_u16(), 429 | 502..=504) {
                return Err(refused(format!(
                    "HTTP {}: {}",
                    status.as_u16(),
                    clip(body.trim(), 500)
                )));
            }
            std::thread::sleep(
                asked.unwrap_or(Duration::from_millis(500 << tries)).min(LONGEST_WAIT),
            );
            tries += 1;
        }
    }

    /// The status, the wait that it asks for, and the body.
    async fn post(
        &self,
        request: &Value,
    ) -> reqwest::Result<(StatusCode, Option<Duration>, String)> {
        let post = self.client.post(self.url.clone()).header("content-type", "application/json");
        let post = self.headers.iter().fold(post, |post, (name, value)| post.header(name, value));
        let response = post.body(request.to_string()).send().await?;
        let asked =
            response.headers().get("retry-after").and_then(|it| it.to_str().ok()?.parse().ok());
        Ok((response.status(), asked.map(Duration::from_secs), response.text().await?))
    }
}

fn receipt(body: &str) -> Result<(), Stop> {
    if body.trim_start().starts_with('<') {
        return Err(refused("it answered with a web page"));
    }
    let partial =
        serde_json::from_str::<Value>(body).unwrap_or_default().get("partialSuccess").cloned();
    match partial.as_ref().and_then(|it| it.get("rejectedSpans")) {
        Some(rejected) if !rejected.is_null() && *rejected != 0 && *rejected != "0" => {
            Err(refused(partial.unwrap_or_default()))
        }
        _ => Ok(()),
    }
}
