//! What the `sh` agents cannot do with coreutils. Built as a program of its own, from `std` alone.
//!
//! `agent-tool post URL KEY BODY` prints the response's status code.
//! `agent-tool setsid COMMAND...` runs the command in a new session.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;

unsafe extern "C" {
    safe fn setsid() -> i32;
}

fn main() -> std::io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments[..] {
        [action, url, key, body] if action == "post" => post(url, key, body),
        [action, program, rest @ ..] if action == "setsid" => {
            assert_ne!(setsid(), -1, "could not leave the session");
            Err(std::process::Command::new(program).args(rest).exec())
        }
        _ => Err(std::io::Error::other("unknown action")),
    }
}

fn post(url: &str, key: &str, body: &str) -> std::io::Result<()> {
    let (host, path) = url.trim_start_matches("http://").split_once('/').expect("a path");
    let mut stream = TcpStream::connect(host)?;
    let request = format!(
        "POST /{path} HTTP/1.1\r\nHost: {host}\r\nAuthorization: Bearer {key}\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(request.as_bytes())?;
    // A stream that is cut still has a status.
    let mut response = Vec::new();
    let _ = stream.read_to_end(&mut response);
    let response = String::from_utf8_lossy(&response);
    writeln!(std::io::stdout(), "{}", response.split(' ').nth(1).unwrap_or("none"))
}
