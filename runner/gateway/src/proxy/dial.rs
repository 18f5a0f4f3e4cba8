//! Makes a connection that has been allowed: directly, or through the caller's own proxy.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use futures_util::future::select_ok;
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::{Request, Response, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV4, SocksV5};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use proofmark_spec::HostEnv;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::ClientConfig;
use tower_service::Service;

use super::target::Target;
use crate::upstream::with_causes;

/// How long one address has to itself before the next is tried as well.
const HEAD_START: Duration = Duration::from_millis(250);

/// Bytes in both directions.
pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// A connection that has been made.
pub(super) struct Link {
    pub stream: Box<dyn Stream>,
    pub peer: Peer,
}

/// What is at the other end of a [`Link`].
pub(super) enum Peer {
    /// The target, at this address.
    Direct(IpAddr),
    /// The target, through the caller's proxy.
    Tunnelled,
    /// The caller's proxy, which takes requests for whole URLs with this credential.
    Proxy(Option<HeaderValue>),
}

/// How this machine reaches the network. A run has one.
pub struct Dialer {
    proxies: Matcher,
    tls: OnceCell<TlsConnector>,
}

impl Dialer {
    /// The caller's proxies are taken from `host`, as they are for a model's provider.
    pub fn new(host: &HostEnv) -> Self {
        Self::of_variables(|name| host.variable(name))
    }

    pub(super) fn of_variables<'a>(find: impl Fn(&str) -> Option<&'a str>) -> Self {
        let variable = |name: &str| find(name).or(find(&name.to_lowercase())).unwrap_or("");
        let proxies = Matcher::builder()
            .http(variable("HTTP_PROXY"))
            .https(variable("HTTPS_PROXY"))
            .all(variable("ALL_PROXY"))
            .no(variable("NO_PROXY"));
        Self { proxies: proxies.build(), tls: OnceCell::new() }
    }

    /// The caller's proxy for a target, unless `NO_PROXY` exempts it.
    pub(super) fn proxy_for(&self, target: &Target, is_plain: bool) -> Option<Intercept> {
        let scheme = if is_plain { "http" } else { "https" };
        self.proxies.intercept(&format!("{scheme}://{}", target.authority()).parse().ok()?)
    }

    /// Connects through the caller's proxy. An error says nothing of its address or credential.
    pub(super) async fn through(
        &self,
        proxy: &Intercept,
        target: &Target,
        is_plain: bool,
    ) -> Result<Link, String> {
        let made = match proxy.uri().scheme_str() {
            Some("http" | "https") => self.through_http(proxy, target, is_plain).await,
            _ => through_socks(proxy, target).await,
        };
        made.map_err(|cause| format!("the caller's proxy failed: {cause}"))
    }

    async fn through_http(
        &self,
        proxy: &Intercept,
        target: &Target,
        is_plain: bool,
    ) -> Result<Link, String> {
        let socket = connector().call(proxy.uri().clone()).await.map_err(explained)?;
        let mut stream: Box<dyn Stream> = Box::new(socket.into_inner());
        if proxy.uri().scheme_str() == Some("https") {
            stream = self.secure(stream, proxy.uri().host().unwrap_or_default()).await?;
        }
        let credential = proxy.basic_auth().cloned();
        if is_plain {
            return Ok(Link { stream, peer: Peer::Proxy(credential) });
        }
        let request = Request::connect(target.authority()).header(header::HOST, target.authority());
        let mut request = request.body(Body::empty()).map_err(explained)?;
        request.headers_mut().extend(credential.map(|value| (header::PROXY_AUTHORIZATION, value)));
        let response = exchange(stream, request).await?;
        if !response.status().is_success() {
            return Err(format!("it answered {}", response.status()));
        }
        let tunnel = hyper::upgrade::on(response).await.map_err(explained)?;
        Ok(Link { stream: Box::new(TokioIo::new(tunnel)), peer: Peer::Tunnelled })
    }

    /// Starts TLS with a host, which the system's certificates must vouch for.
    pub(super) async fn secure(
        &self,
        stream: Box<dyn Stream>,
        host: &str,
    ) -> Result<Box<dyn Stream>, String> {
        let load = async || ClientConfig::with_platform_verifier().map(|tls| Arc::new(tls).into());
        let tls = self.tls.get_or_try_init(load).await.map_err(explained)?;
        let name = host.trim_matches(['[', ']']).to_owned().try_into().map_err(explained)?;
        Ok(Box::new(tls.connect(name, stream).await.map_err(explained)?))
    }
}

async fn through_socks(proxy: &Intercept, target: &Target) -> Result<Link, String> {
    let (uri, place) = (proxy.uri(), format!("https://{}", target.authority()));
    let at = format!("http://{}:{}", uri.host().unwrap_or(""), uri.port_u16().unwrap_or(1080));
    let (at, place): (Uri, Uri) =
        (at.parse().map_err(explained)?, place.parse().map_err(explained)?);
    let socket = if matches!(uri.scheme_str(), Some("socks4" | "socks4a")) {
        SocksV4::new(at, connector()).call(place).await.map_err(explained)?
    } else {
        let mut socks = SocksV5::new(at, connector());
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        socks.call(place).await.map_err(explained)?
    };
    Ok(Link { stream: Box::new(socket.into_inner()), peer: Peer::Tunnelled })
}

fn connector() -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector
}

/// Connects to whichever of these addresses answers first. There must be one.
pub(super) async fn direct(addresses: &[IpAddr], port: u16) -> Result<Link, String> {
    let tries = addresses.iter().copied().zip(0u32..).map(|(address, place)| {
        Box::pin(async move {
            if place > 0 {
                tokio::time::sleep(HEAD_START * place).await;
            }
            let socket = TcpStream::connect((address, port)).await?;
            socket.set_nodelay(true)?;
            Ok::<_, std::io::Error>(Link { stream: Box::new(socket), peer: Peer::Direct(address) })
        })
    });
    let tries: Vec<_> = tries.collect();
    select_ok(tries).await.map(|(link, _)| link).map_err(explained)
}

/// Sends one request. The connection lasts until the response, or its tunnel, is dropped.
pub(super) async fn exchange(
    stream: Box<dyn Stream>,
    request: Request<Body>,
) -> Result<Response<Incoming>, String> {
    let mut client = hyper::client::conn::http1::Builder::new();
    client.preserve_header_case(true).title_case_headers(true);
    let (mut sender, connection) =
        client.handshake(TokioIo::new(stream)).await.map_err(explained)?;
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await.map_err(explained)
}

fn explained(error: impl std::error::Error) -> String {
    with_causes(&error)
}
