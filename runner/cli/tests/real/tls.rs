//! A provider behind TLS, with a private certificate authority.

use std::process::Command;

use serde_json::json;

use crate::support::{Provider, Server, free_port, wait_until};
use crate::{clean_path, project};

const CERTIFICATES: &str = "
    new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
    $new -subj /CN=authority -keyout ca.key -out ca.pem
    $new -subj /CN=provider -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \\
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";

#[test]
fn a_private_authority_is_trusted_only_when_it_is_named() {
    let (host, provider, port) = (project(), Provider::saying("Private."), free_port());
    let command = |program: &str, arguments: &[&str]| {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(host.path("")).env("PATH", clean_path());
        command
    };
    let made = command("sh", &["-ec", CERTIFICATES]).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    let listen =
        format!("OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,cert=cert.pem,key=key.pem,verify=0");
    let _front =
        Server::start(&mut command("socat", &[&listen, &provider.url.replace("http://", "TCP:")]));
    wait_until("the front listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());

    let (address, authority) = (format!("https://127.0.0.1:{port}"), host.path("ca.pem"));
    let plain = provider
        .suite(json!([{"id": "a", "prompt": "Go.", "checks": [{"output_equals": "Private."}]}]));
    let mut suite = plain.clone();
    suite["providers"]["local"]["base_url"] = json!(address);
    project().run(&suite).exits(3).only().is("error").because("certificate");
    assert!(provider.requests().is_empty());

    let trusting = || project().env("SSL_CERT_FILE", &authority);
    trusting().run(&suite).exits(0);
    // A plain provider loads no certificates, unless its proxy needs them.
    trusting().env("HTTP_PROXY", &address).run(&plain).exits(0);
    assert!(provider.requests()[1].target.starts_with("http://"));
    suite["providers"]["local"]["ca_file"] = json!(authority);
    project().run(&suite).exits(0);
}
