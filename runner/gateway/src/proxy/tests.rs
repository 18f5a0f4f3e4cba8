//! The proxy, spoken to in raw HTTP. Every target is a listener of the test's own.

use std::sync::Arc;

use proofmark_evidence::{Kind, Log, Payload, Redactor, Store, TrialLog};
use proofmark_sandbox::{Egress, Origin, Phase};
use proofmark_spec::{HostEnv, Suite};
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, UnixStream};

use super::{Dialer, NetworkRules, Proxy, Traffic};

const TOOL: Origin = Origin { phase: Phase::Tool, network: true };

struct Bench {
    proxy: Proxy,
    _store: TempDir,
}

impl Bench {
    async fn allowing(host: &str) -> Self {
        let store = TempDir::new().unwrap();
        let first = json!({"format": 1, "run": "r", "command": "run", "runner_version": "0",
            "host": {"os": "", "arch": ""}, "trials": 1, "options": {}, "specs": []});
        let (run, first) = (Store::new(store.path()).create_run(), serde_json::from_value(first));
        let log = Log::create(run.unwrap(), Redactor::default(), first.unwrap()).await.unwrap();
        let log = TrialLog::new(&log, "trial").keeping(true);
        let mut suite = Suite::of_cases("suite", Vec::new());
        suite.allowed_hosts = Some(vec![host.to_owned().try_into().unwrap()]);
        let proxy = Proxy {
            rules: Arc::new(NetworkRules::new(&suite, None)),
            dialer: Arc::new(Dialer::new(&HostEnv::capture())),
            traffic: Arc::new(Traffic::new(&log)),
            log,
        };
        Self { proxy, _store: store }
    }

    async fn send(&self, origin: Origin, text: &str) -> UnixStream {
        let (mut client, served) = UnixStream::pair().unwrap();
        tokio::spawn(self.proxy.serve(served, origin));
        client.write_all(text.as_bytes()).await.unwrap();
        client
    }

    async fn outcomes(&self) -> Vec<&'static str> {
        let kept = self.proxy.log.kept(&[Kind::NetworkRequested]).await.unwrap();
        let outcome = |payload| match payload {
            Payload::NetworkRequested(request) => request.outcome.as_str(),
            _ => "another kind",
        };
        kept.into_iter().map(outcome).collect()
    }
}

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

async fn read_to(stream: &mut (impl AsyncRead + Unpin), end: &str) -> String {
    let mut text = String::new();
    while !text.ends_with(end) {
        text.push(stream.read_u8().await.unwrap_or_else(|_| panic!("only {text:?}")).into());
    }
    text
}

#[tokio::test]
async fn bodies_stream_and_each_request_of_a_connection_is_ruled_on() {
    let ((listener, address), (_closed, other)) = (listen().await, listen().await);
    let bench = Bench::allowing(&address).await;
    let head = format!(
        "POST http://u:p@{address}/a?b HTTP/1.1\r\nHost: elsewhere\r\nProxy-Authorization: x\r\n\
         Content-Length: 6\r\n\r\none"
    );
    let mut client = bench.send(TOOL, &head).await;
    let (mut server, _) = listener.accept().await.unwrap();
    let expected = format!("POST /a?b HTTP/1.1\r\nHost: {address}\r\nContent-Length: 6\r\n\r\none");
    assert_eq!(read_to(&mut server, "one").await, expected);
    client.write_all(b"two").await.unwrap();
    read_to(&mut server, "two").await;

    server.write_all(b"HTTP/1.0 200 OK\r\n\r\nfirst").await.unwrap();
    assert!(read_to(&mut client, "first").await.starts_with("HTTP/1.1 200"));
    drop(server);
    read_to(&mut client, "0\r\n\r\n").await;

    client.write_all(format!("GET http://{other}/ HTTP/1.1\r\n\r\n").as_bytes()).await.unwrap();
    assert!(read_to(&mut client, "`\n").await.starts_with("HTTP/1.1 403"));
    assert_eq!(bench.outcomes().await, ["connected", "refused"]);
}

#[tokio::test]
async fn a_tunnel_carries_early_bytes_and_outlives_one_sides_end() {
    let (listener, address) = listen().await;
    let bench = Bench::allowing(&address).await;
    let mut client = bench.send(TOOL, &format!("CONNECT {address} HTTP/1.1\r\n\r\nearly")).await;
    client.shutdown().await.unwrap();
    let (mut server, mut heard) = (listener.accept().await.unwrap().0, String::new());
    server.read_to_string(&mut heard).await.unwrap();
    server.write_all(b"late").await.unwrap();
    assert_eq!(heard, "early");
    assert_eq!(read_to(&mut client, "late").await, "HTTP/1.1 200 OK\r\n\r\nlate");

    bench.proxy.traffic.ended.cancel();
    assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
}

#[tokio::test]
async fn with_the_network_off_only_the_runtime_reaches_the_gateway_and_leaves_no_event() {
    let (gateway, address) = listen().await;
    let (bench, gateway_port) =
        (Bench::allowing(&address).await, gateway.local_addr().unwrap().port());
    for (phase, status) in [(Phase::Agent { gateway_port }, "200"), (Phase::Check, "403")] {
        let request = format!("CONNECT localhost:{gateway_port} HTTP/1.1\r\n\r\n");
        let mut client = bench.send(Origin { phase, network: false }, &request).await;
        assert_eq!(&read_to(&mut client, "\r\n").await[9..12], status);
    }
    assert_eq!(bench.outcomes().await, ["refused"]);
}

#[tokio::test]
async fn what_names_no_target_is_a_bad_request() {
    let bench = Bench::allowing("localhost:1").await;
    for line in ["GET /", "CONNECT localhost", "CONNECT localhost:0", "GET ftp://localhost/"] {
        let mut client = bench.send(TOOL, &format!("{line} HTTP/1.1\r\n\r\n")).await;
        assert_eq!(&read_to(&mut client, "\r\n").await[9..12], "400", "{line}");
    }
    assert!(bench.outcomes().await.is_empty());
}

#[tokio::test]
async fn a_socks_proxy_of_the_callers_is_given_the_name_and_the_password() {
    let (socks, address) = listen().await;
    let mut bench = Bench::allowing("registry.test").await;
    let url = format!("socks5h://me:word@{address}");
    let dialer = Dialer::of_variables(|name| (name == "all_proxy").then_some(&*url));
    bench.proxy.dialer = Arc::new(dialer);
    let mut client = bench.send(TOOL, "CONNECT registry.test:80 HTTP/1.1\r\n\r\n").await;
    let (mut server, _) = socks.accept().await.unwrap();
    let steps: [(&str, &[u8]); 3] = [
        ("\x02", b"\x05\x02"),
        ("\x02me\x04word", b"\x01\0"),
        ("registry.test\0\x50", b"\x05\0\0\x01\0\0\0\0\0\0"),
    ];
    for (heard, answer) in steps {
        read_to(&mut server, heard).await;
        server.write_all(answer).await.unwrap();
    }
    assert_eq!(read_to(&mut client, "\r\n\r\n").await, "HTTP/1.1 200 OK\r\n\r\n");
    server.write_all(b"hello").await.unwrap();
    read_to(&mut client, "hello").await;
}
