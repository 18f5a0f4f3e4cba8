//! HTTP at the proxy's edge: `CONNECT`, and requests for whole URLs.

use std::convert::Infallible;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::future::BoxFuture;
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, StatusCode, Uri, Version};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use proofmark_sandbox::{Egress, Origin};
use tokio::net::UnixStream;

use super::connect::{NoLink, Proxy};
use super::dial::{Link, Peer, Stream, exchange};
use super::target::Target;
use super::traffic::MOST_OPEN;

/// Headers that are meant for one hop. `Max-Forwards` could make the caller's proxy echo its credential.
const ONE_HOP: [&str; 11] = [
    "connection",
    "expect",
    "keep-alive",
    "max-forwards",
    "proxy-authenticate",
    "proxy-authentication-info",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// A `CONNECT` that was granted: the client's side once it has its answer, and the target's.
type Tunnel = (OnUpgrade, Box<dyn Stream>);

impl Egress for Proxy {
    fn serve(&self, client: UnixStream, origin: Origin) -> BoxFuture<'static, ()> {
        let proxy = self.clone();
        Box::pin(async move {
            proxy.traffic.ended.run_until_cancelled(proxy.converse(client, origin)).await;
        })
    }
}

impl Proxy {
    /// Answers a client's requests until it hangs up, or until its tunnel ends.
    async fn converse(&self, client: impl Stream + 'static, origin: Origin) {
        let (slot, tunnel) = (self.traffic.slots.try_acquire(), Mutex::new(None));
        let (has_slot, granted) = (slot.is_ok(), &tunnel);
        let service = service_fn(move |request| async move {
            if !has_slot {
                let message = format!("a trial may have {MOST_OPEN} connections open at once");
                return Ok(plain(StatusCode::SERVICE_UNAVAILABLE, &message));
            }
            Ok::<_, Infallible>(self.answer(request, origin, granted).await)
        });
        let mut server = hyper::server::conn::http1::Builder::new();
        server.preserve_header_case(true).title_case_headers(true).auto_date_header(false);
        server.half_close(true).keep_alive(has_slot);
        let served = server.serve_connection(TokioIo::new(client), service).with_upgrades().await;
        let tunnel = tunnel.lock().take();
        if let (Ok(()), Some((client, mut target))) = (served, tunnel)
            && let Ok(client) = client.await
        {
            // Either side sees a broken tunnel as its own connection's end.
            let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut target).await;
        }
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        origin: Origin,
        tunnel: &Mutex<Option<Tunnel>>,
    ) -> Response {
        let is_connect = request.method() == Method::CONNECT;
        let Some(target) = target_of(request.uri(), is_connect) else {
            let message = "this is a proxy: send CONNECT host:port, or ask for a whole URL";
            return plain(StatusCode::BAD_REQUEST, message);
        };
        let is_plain = !is_connect && request.uri().scheme_str() == Some("http");
        let answered = match self.connect(origin, &target, is_plain).await {
            Ok(link) if is_connect => {
                *tunnel.lock() = Some((hyper::upgrade::on(request), link.stream));
                Ok(StatusCode::OK.into_response())
            }
            Ok(link) => self.forward(request, &target, link).await,
            Err(NoLink::Failed(cause)) => Err(cause),
            Err(NoLink::Refused(why)) => {
                Ok(plain(StatusCode::FORBIDDEN, &format!("{target} is refused: {why}")))
            }
        };
        answered.unwrap_or_else(|cause| {
            plain(StatusCode::BAD_GATEWAY, &format!("{target} cannot be reached: {cause}"))
        })
    }

    /// Passes one request on and its response back, each as a stream.
    async fn forward(
        &self,
        request: Request<Incoming>,
        target: &Target,
        Link { mut stream, peer }: Link,
    ) -> Result<Response, String> {
        let (mut parts, body) = request.into_parts();
        if parts.uri.scheme_str() == Some("https") {
            stream = self.dialer.secure(stream, &target.written).await?;
        }
        strip_one_hop(&mut parts.headers);
        // The host that was ruled on is the one that is asked, whatever the client's header says.
        let host = match parts.uri.port() {
            Some(_) => target.to_string(),
            None => target.written.clone(),
        };
        parts.headers.insert(header::HOST, host.parse().map_err(|_| "the host is not valid")?);
        let mut url = parts.uri.path().to_owned();
        url.extend(parts.uri.query().map(|query| format!("?{query}")));
        if let Peer::Proxy(credential) = &peer {
            url = format!("http://{}{url}", target.authority());
            parts.headers.extend(credential.clone().map(|it| (header::PROXY_AUTHORIZATION, it)));
        }
        parts.uri = url.parse().map_err(|_| "the URL is not valid")?;
        parts.version = Version::HTTP_11;

        let mut response = exchange(stream, Request::from_parts(parts, Body::new(body))).await?;
        // Such a page may quote the credential.
        if response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            return Err(format!("the caller's proxy answered {}", response.status()));
        }
        strip_one_hop(response.headers_mut());
        *response.version_mut() = Version::HTTP_11;
        Ok(response.map(Body::new))
    }
}

pub(super) fn target_of(uri: &Uri, is_connect: bool) -> Option<Target> {
    let usual_port = match (is_connect, uri.scheme_str()) {
        (true, None) => None,
        (false, Some("http")) => Some(80),
        (false, Some("https")) => Some(443),
        _ => return None,
    };
    Target::new(uri.host()?, uri.port_u16().or(usual_port)?)
}

pub(super) fn strip_one_hop(headers: &mut HeaderMap) {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<String> =
        listed.flat_map(|names| names.split(',')).map(|name| name.trim().to_owned()).collect();
    for name in listed.iter().map(String::as_str).chain(ONE_HOP) {
        headers.remove(name);
    }
}

fn plain(status: StatusCode, message: &str) -> Response {
    (status, format!("proofmark: {message}\n")).into_response()
}
