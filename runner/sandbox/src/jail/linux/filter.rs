//! The seccomp filter: which system calls are refused, and which go to the broker.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W, EACCES, ENOSYS,
    c_long, sock_filter,
};

use super::{attributes, targets};

/// The kernel's name for this processor's own calling convention. On any other processor no call
/// matches, so the sandbox fails its proof.
const ARCHITECTURE: u32 = match () {
    () if cfg!(target_arch = "x86_64") => 0xC000_003E,
    () if cfg!(target_arch = "aarch64") => 0xC000_00B7,
    () => 0,
};
/// Numbers from here on are the x32 convention's.
const FOREIGN_NUMBERS: u32 = 0x4000_0000;

/// Offsets in `struct seccomp_data`.
const NUMBER: u32 = 0;
const CONVENTION: u32 = 4;
const ARGUMENTS: u32 = 16;

const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;
const ASK: u32 = libc::SECCOMP_RET_USER_NOTIF;
const WHOLE: u32 = u32::MAX;
pub(super) const SOCKET_TYPE: u32 = 0xf;

/// These name a process that the kernel will signal on input, through memory that could change.
const F_SETOWN_EX: u32 = 15;
const FIOSETOWN: u32 = 0x8901;
const SIOCSPGRP: u32 = 0x8902;

/// Exchanges the blocks of two files on ext4, for defragmenting.
const EXT4_IOC_MOVE_EXT: u32 = 0xC028_660F;

const fn refuse(errno: i32) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno as u32
}

/// A program for the kernel. The first rule that matches a call decides it.
pub(super) struct Filter(Vec<sock_filter>);

impl Filter {
    /// For a program that namespaces hold. It only shows the broker each connection.
    pub fn witnessing() -> Self {
        let mut filter = Self::of_native_calls(ALLOW);
        filter.close_keyrings();
        filter.refuse_silent_writes();
        filter.rule(libc::SYS_connect, ASK);
        filter.finish()
    }

    /// For a program that only Landlock holds.
    pub fn guarding(sockets: bool, signals: bool) -> Self {
        let mut filter = Self::of_native_calls(refuse(ENOSYS));
        filter.close_keyrings();
        filter.refuse_silent_writes();
        // A ring's requests would pass no filter.
        filter.rule(libc::SYS_io_uring_setup, refuse(ENOSYS));
        // The broker could not read the arguments of a process that had closed its memory.
        filter.rule_if(libc::SYS_prctl, 0, WHOLE, libc::PR_SET_DUMPABLE as u32, refuse(0));
        attributes::CALLS.iter().for_each(|(number, _)| filter.rule(*number, ASK));
        filter.rule_if(libc::SYS_prlimit64, 0, WHOLE, 0, ALLOW);
        filter.rule(libc::SYS_prlimit64, ASK);
        if sockets {
            filter.guard_sockets();
        }
        if signals {
            filter.guard_signals();
        }
        filter.finish()
    }

    /// The caller's keys are no files, and no namespace hides them.
    fn close_keyrings(&mut self) {
        for number in [libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key] {
            self.rule(number, refuse(ENOSYS));
        }
    }

    /// A file's content must not change unless its change time does, since the diff goes by that.
    fn refuse_silent_writes(&mut self) {
        self.rule_if(libc::SYS_ioctl, 1, WHOLE, EXT4_IOC_MOVE_EXT, refuse(libc::EOPNOTSUPP));
    }

    fn guard_sockets(&mut self) {
        for number in [libc::SYS_socket, libc::SYS_bind, libc::SYS_connect] {
            self.rule(number, ASK);
        }
        // One of a pair of datagram sockets can still send to any other.
        for kind in [libc::SOCK_STREAM, libc::SOCK_SEQPACKET] {
            self.rule_if(libc::SYS_socketpair, 1, SOCKET_TYPE, kind as u32, ALLOW);
        }
        self.rule(libc::SYS_socketpair, refuse(EACCES));
        // TCP Fast Open connects without a call to `connect`.
        let fast = libc::MSG_FASTOPEN as u32;
        for (number, flags) in
            [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)]
        {
            self.rule_if(number, flags, fast, fast, refuse(libc::EOPNOTSUPP));
        }
    }

    fn guard_signals(&mut self) {
        // Go interrupts its own threads with SIGURG all the time, and other programs ignore it.
        self.rule_if(libc::SYS_tgkill, 2, WHOLE, libc::SIGURG as u32, ALLOW);
        targets::SIGNAL_CALLS.iter().for_each(|number| self.rule(*number, ASK));
        self.rule(libc::SYS_pidfd_send_signal, refuse(ENOSYS));
        self.rule_if(libc::SYS_fcntl, 1, WHOLE, libc::F_SETOWN as u32, ASK);
        self.rule_if(libc::SYS_fcntl, 1, WHOLE, F_SETOWN_EX, refuse(libc::EPERM));
        for request in [FIOSETOWN, SIOCSPGRP] {
            self.rule_if(libc::SYS_ioctl, 1, WHOLE, request, refuse(libc::EPERM));
        }
    }

    /// Another convention numbers its calls otherwise, so no rule could read them.
    fn of_native_calls(foreign: u32) -> Self {
        Self(vec![
            load(CONVENTION),
            jump(BPF_JEQ, ARCHITECTURE, 1, 0),
            decide(foreign),
            load(NUMBER),
            jump(BPF_JGE, FOREIGN_NUMBERS, 0, 1),
            decide(foreign),
        ])
    }

    fn rule(&mut self, number: c_long, action: u32) {
        self.0.extend([load(NUMBER), jump(BPF_JEQ, number as u32, 0, 1), decide(action)]);
    }

    /// A rule for the calls in which the `mask` bits of one argument equal `value`.
    fn rule_if(&mut self, number: c_long, argument: u32, mask: u32, value: u32, action: u32) {
        self.0.extend([
            load(NUMBER),
            jump(BPF_JEQ, number as u32, 0, 4),
            load(ARGUMENTS + 8 * argument),
            instruction(BPF_ALU | BPF_AND, mask),
            jump(BPF_JEQ, value, 0, 1),
            decide(action),
        ]);
    }

    fn finish(mut self) -> Self {
        self.0.push(decide(ALLOW));
        self
    }

    /// Puts this process under the filter, and returns the descriptor on which its calls arrive. It
    /// allocates nothing, so it can run between fork and exec.
    pub fn install(&self) -> io::Result<OwnedFd> {
        let program =
            libc::sock_fprog { len: self.0.len() as u16, filter: self.0.as_ptr().cast_mut() };
        // A call that the broker has begun on must not be interrupted, and then made again.
        let flags =
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        // SAFETY: the kernel only reads the program, which outlives the call.
        match unsafe {
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program)
        } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the descriptor is new, and nothing else owns it.
            listener => Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) }),
        }
    }
}

fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: u32) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset)
}

/// Skips `if_true` instructions or `if_false`.
fn jump(test: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter { jt: if_true, jf: if_false, ..instruction(BPF_JMP | test, value) }
}

fn decide(action: u32) -> sock_filter {
    instruction(BPF_RET, action)
}
