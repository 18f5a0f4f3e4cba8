//! Answers the system calls that the filter hands to the helper.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread;

use rustix::io::Errno;

use super::notification::{Answer, Call};
use super::sockets::Sockets;
use super::witness::Witness;
use super::{attributes, targets};
use crate::jail::rules::{FileRules, Network, Rules};

/// The broker of one program and its descendants.
pub(super) struct Broker {
    files: FileRules,
    connections: Connections,
}

enum Connections {
    Free,
    Witnessed(Witness),
    Brokered(Box<Sockets>),
}

impl Broker {
    pub fn new(rules: Rules) -> Self {
        let files = rules.files.unwrap_or_default();
        let connections = match rules.network {
            Network::Open => Connections::Free,
            Network::Private { gateway, proxy } => {
                let doors = gateway.iter().chain(&proxy).map(|door| door.port).collect();
                Connections::Witnessed(Witness { doors, proxy })
            }
            Network::Shared { gateway_port, proxy } => Connections::Brokered(Box::new(Sockets {
                gateway_port,
                proxy,
                directories: files.sockets.iter().map(Into::into).collect(),
                state: Default::default(),
            })),
        };
        Self { files, connections }
    }

    /// Answers calls until no process is left under the filter.
    pub fn serve(self, listener: OwnedFd) {
        let (broker, listener) = (Arc::new(self), Arc::new(listener));
        while let Some(call) = Call::receive(&listener) {
            let (broker, may_wait) = (broker.clone(), call.number == libc::SYS_connect);
            let answer = move || {
                let result = broker.rule(&call);
                call.answer(result);
            };
            if may_wait {
                thread::spawn(answer);
            } else {
                answer();
            }
        }
    }

    fn rule(&self, call: &Call) -> Result<Answer, Errno> {
        match (call.number, &self.connections) {
            (libc::SYS_connect, Connections::Witnessed(witness)) => witness.connect(call),
            (libc::SYS_connect, Connections::Brokered(sockets)) => sockets.connect(call),
            (libc::SYS_socket, Connections::Brokered(sockets)) => sockets.create(call),
            (libc::SYS_bind, Connections::Brokered(sockets)) => sockets.bind(call),
            (libc::SYS_connect, Connections::Free) => Ok(Answer::Proceed),
            (number, _) => match attributes::CALLS.iter().find(|(own, _)| *own == number) {
                Some((_, naming)) => attributes::rule(call, *naming, &self.files),
                None => targets::rule(call),
            },
        }
    }
}
