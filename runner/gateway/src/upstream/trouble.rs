//! What a provider's failure calls for, as the vendors' own clients judge it.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use axum::http::{HeaderMap, StatusCode};
use proofmark_spec::json_ext::{items, text};
use regex::Regex;
use serde_json::Value;

/// A kind of failure.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Trouble {
    /// It has too much to do, which may last for a while.
    Busy,
    /// Something broke that may not break again.
    Passing,
    /// The account can pay for no further request.
    OutOfCredit,
    /// The same request would get the same answer.
    Lasting,
}

impl Trouble {
    /// `body` is an error's JSON: that of the response, or else of an event in its stream.
    pub fn of(status: StatusCode, headers: &HeaderMap, body: &Value) -> Self {
        static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
            [
                r#""(code|type)":"(insufficient_quota|subscription_sharing_usage_limit_exceeded)"|"message":"Your credit balance is too low"#,
                r#"(?i)overloaded|rate.?limit|resource_exhausted|unavailable|"code":"?(429|503|529)"#,
                r#"server_error|api_error|"INTERNAL"|"code":"?5[0-9][0-9]"#,
            ]
            .map(|pattern| Regex::new(pattern).expect("it is valid"))
        });
        let ([no_credit, busy, passing], error) =
            (&*PATTERNS, body.get("error").unwrap_or(body).to_string());
        let advice = headers.get("x-should-retry").map(|value| value == "true");
        match status.as_u16() {
            402 => Self::OutOfCredit,
            _ if no_credit.is_match(&error) => Self::OutOfCredit,
            _ if advice == Some(false) => Self::Lasting,
            429 | 503 | 529 => Self::Busy,
            408 | 409 | 500.. => Self::Passing,
            200 if busy.is_match(&error) => Self::Busy,
            200 if passing.is_match(&error) => Self::Passing,
            _ if advice == Some(true) => Self::Passing,
            _ => Self::Lasting,
        }
    }

    /// How long to wait after this many earlier tries; `None` once it is time to give up.
    pub fn backoff(self, tries: u32) -> Option<Duration> {
        let most = match self {
            Self::Busy => 6,
            Self::Passing => 3,
            Self::OutOfCredit | Self::Lasting => 0,
        };
        (tries < most).then(|| Duration::from_millis(500 << tries))
    }

    /// The wait that the provider asks for.
    pub fn asked_wait(headers: &HeaderMap, body: &Value) -> Option<Duration> {
        let header = |name: &str| headers.get(name)?.to_str().ok();
        let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
        let until = |date: &str| {
            httpdate::parse_http_date(date).ok()?.duration_since(SystemTime::now()).ok()
        };
        let in_body = || {
            let mut details = items(&body["error"]["details"]).iter();
            details.find_map(|detail| seconds(text(&detail["retryDelay"]).strip_suffix('s')?))
        };
        let in_milliseconds = header("retry-after-ms").and_then(seconds).map(|wait| wait / 1000);
        let in_seconds = || header("retry-after").and_then(|it| seconds(it).or_else(|| until(it)));
        in_milliseconds.or_else(in_seconds).or_else(in_body)
    }
}
