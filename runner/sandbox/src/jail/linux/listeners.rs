//! Who listens on a TCP port of this network.

use std::fs::File;
use std::io::{BufRead, BufReader};

const LISTENING: &str = "0A";

/// The inode of each socket that listens on the port, on any address.
pub(super) fn on_port(port: u16) -> Vec<u64> {
    let (suffix, mut inodes) = (format!(":{port:04X}"), Vec::new());
    for table in ["/proc/net/tcp", "/proc/net/tcp6"].map(File::open).into_iter().flatten() {
        for line in BufReader::new(table).lines().map_while(Result::ok).skip(1) {
            let fields: Vec<&str> = line.split_whitespace().collect();
            // The kernel lists every listener before the first connection.
            let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = fields[..] else { break };
            if local.ends_with(&suffix) {
                inodes.push(inode.parse().unwrap_or(0));
            }
        }
    }
    inodes
}
