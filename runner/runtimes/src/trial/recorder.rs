//! Logs what a runtime says, and keeps the little of it that the verdict needs.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use proofmark_evidence::payload::{Message, Stream, ToolCalled};
use proofmark_evidence::{Payload, Source, TrialLog, Usage};
use proofmark_sandbox::{Line, Lines};
use tokio::process::ChildStderr;

use super::login_watch::LoginWatch;

const MAX_MESSAGE_BYTES: usize = 64 << 20;
const MAX_OPEN_CALLS: usize = 10_000;
const MAX_FAULTS: usize = 10;

/// Plain output past either of these is dropped, though the end of stderr is still reported.
const LONGEST_CUT_MESSAGE_BYTES: usize = 1 << 20;
const MAX_LOG_LINES: u64 = 20_000;
const MAX_LOG_BYTES: usize = 64 << 20;
const MAX_STDERR_LINE_BYTES: usize = 1 << 20;
const STDERR_TAIL_BYTES: usize = 2000;

/// One agent's way into the trial's log. Clones share their counts.
#[derive(Clone)]
pub struct Recorder {
    pub log: TrialLog,
    account: Arc<Mutex<Account>>,
    login: Option<Arc<LoginWatch>>,
}

#[derive(Default)]
struct Account {
    /// Deltas since the last whole message.
    streaming: String,
    last_message: String,
    open_calls: HashMap<String, (u64, ToolCalled)>,
    tool_calls: u64,
    pieces: u64,
    left_behind: Option<String>,
    faults: Vec<String>,
    version: Option<String>,
    rerouted_to: Option<String>,
    /// What the runtime last said of its whole conversation.
    totals: Usage,
    stderr_tail: String,
    log_lines: u64,
    log_bytes: usize,
}

impl Recorder {
    pub fn new(log: TrialLog) -> Self {
        Self { log, account: Arc::default(), login: None }
    }

    /// Also redacts whatever comes to be in these files of the agent's home.
    pub fn watching_login(self, home: PathBuf, files: &[PathBuf]) -> Self {
        Self {
            login: (!files.is_empty()).then(|| Arc::new(LoginWatch::new(home, files.into()))),
            ..self
        }
    }

    /// Takes in a login that has been refreshed. It is called for all that a runtime says.
    pub(crate) fn look_at_login(&self) {
        if let Some(Err(cause)) = self.login.as_ref().map(|login| login.look(self.log.redactor())) {
            self.note_fault(cause);
        }
    }

    fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock()
    }

    /// Records an event of the runtime's. For `tool.finished`, returns the call that it ends.
    pub(crate) async fn record(&self, payload: Payload, raw: Option<&[u8]>) -> Option<ToolCalled> {
        self.look_at_login();
        // Runtimes that only stream leave it to us to say where a message ends.
        if matches!(payload, Payload::ToolCalled(_)) {
            self.end_message().await;
        }
        let finished = self.account().note(&payload);
        self.log.emit_with_raw(Source::Runtime, payload, raw).await;
        finished
    }

    pub(crate) async fn end_message(&self) {
        let text = std::mem::take(&mut self.account().streaming);
        if !text.is_empty() {
            let message = Payload::MessageCompleted(Message { text });
            self.account().note(&message);
            self.log.emit(Source::Runtime, message).await;
        }
    }

    /// Forgets streamed text that the runtime has taken back.
    pub(crate) fn retract_message(&self) {
        self.account().streaming.clear();
    }

    /// Forgets streamed text that will never be whole, if it is longer than anyone would read. Its
    /// pieces are in the log.
    pub(crate) fn retract_flood(&self) {
        let mut account = self.account();
        if account.streaming.len() > LONGEST_CUT_MESSAGE_BYTES {
            account.streaming = String::new();
        }
    }

    /// The turn's last message. The next turn starts with none.
    pub async fn take_answer(&self) -> String {
        self.end_message().await;
        std::mem::take(&mut self.account().last_message)
    }

    /// Records each line of a process's stderr, after `prefix`, until the pipe ends.
    pub(crate) async fn log_stderr(self, stderr: ChildStderr, prefix: String) {
        let mut lines = Lines::new(stderr, MAX_STDERR_LINE_BYTES);
        while let Some(line) = lines.next().await {
            let text = match &line {
                Line::Whole(text) => text,
                Line::TooLong(start) => self.log.redactor().without_partial_secret(start),
            };
            self.log_line(Stream::Stderr, &[prefix.as_bytes(), text].concat()).await;
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Records a line that is not a frame.
    pub(crate) async fn log_line(&self, stream: Stream, line: &[u8]) {
        self.look_at_login();
        let text = String::from_utf8_lossy(line);
        let (within, was_within) = {
            let mut account = self.account();
            if stream == Stream::Stderr {
                let joined = format!("{}{text}\n", account.stderr_tail);
                account.stderr_tail = self.log.redactor().tail(&joined, STDERR_TAIL_BYTES);
            }
            let within = |account: &Account| {
                account.log_lines <= MAX_LOG_LINES && account.log_bytes <= MAX_LOG_BYTES
            };
            let was_within = within(&account);
            account.log_lines += 1;
            account.log_bytes += line.len();
            (within(&account), was_within)
        };
        if within {
            let raw = (text.as_bytes() != line).then_some(line);
            self.log.emit_with_raw(Source::Runtime, Payload::log(stream, text), raw).await;
        } else if was_within {
            let limit = format!("{MAX_LOG_LINES} lines or {} MiB", MAX_LOG_BYTES >> 20);
            self.log
                .warn(
                    "log_cut",
                    format!("the runtime's plain output passed {limit}; the rest is not kept"),
                )
                .await;
        }
    }

    /// Fails once the runtime has made us hold more than any real one would.
    pub(crate) fn check_limits(&self) -> Result<(), String> {
        let account = self.account();
        if account.streaming.len() > MAX_MESSAGE_BYTES {
            Err(format!(
                "the runtime's message passed the limit of {} MiB",
                MAX_MESSAGE_BYTES >> 20
            ))
        } else if account.open_calls.len() > MAX_OPEN_CALLS {
            Err(format!("the runtime passed the limit of {MAX_OPEN_CALLS} unfinished tool calls"))
        } else {
            Ok(())
        }
    }

    /// Adds the end of the runtime's stderr to a reason, if it wrote any.
    pub fn with_stderr(&self, reason: String) -> String {
        match self.account().stderr_tail.trim() {
            "" => reason,
            tail => format!("{reason}; its stderr ends: {tail}"),
        }
    }

    /// Calls that have begun and not finished, oldest first.
    pub fn pending_calls(&self) -> Vec<ToolCalled> {
        let mut calls: Vec<_> = self.account().open_calls.values().cloned().collect();
        calls.sort_by_key(|(order, _)| *order);
        calls.into_iter().map(|(_, call)| call).collect()
    }

    pub(crate) fn is_pending(&self, id: &str) -> bool {
        self.account().open_calls.contains_key(id)
    }

    /// How many calls the runtime has told of.
    pub fn tool_calls(&self) -> u64 {
        self.account().tool_calls
    }

    /// How many pieces of message text have been streamed.
    pub fn pieces(&self) -> u64 {
        self.account().pieces
    }

    /// Notes that our own machinery broke where the runtime could not know, as under a tool.
    pub(crate) fn note_fault(&self, cause: String) {
        let faults = &mut self.account().faults;
        if faults.len() < MAX_FAULTS && !faults.contains(&cause) {
            faults.push(cause);
        }
    }

    /// The faults that were noted since this was last asked.
    pub fn take_faults(&self) -> Vec<String> {
        std::mem::take(&mut self.account().faults)
    }

    pub(crate) async fn note_left_behind(&self, names: &[String]) {
        if let Some(notice) = left_behind_notice(names) {
            self.account().left_behind = Some(names.join(", "));
            self.log.emit(Source::Runner, Payload::log(Stream::Stderr, notice)).await;
        }
    }

    /// The names of processes that outlived the runtime.
    pub fn left_behind(&self) -> Option<String> {
        self.account().left_behind.clone()
    }

    /// Turns a runtime's running totals into what was added since it last gave them. Every turn
    /// takes input, so totals that have not grown have begun anew, as after a restart.
    pub(crate) fn added_usage(&self, totals: Usage) -> Usage {
        let before = std::mem::replace(&mut self.account().totals, totals);
        let restarted = totals.input_tokens <= before.input_tokens
            || totals.output_tokens < before.output_tokens;
        let added = |count: fn(&Usage) -> Option<u64>| {
            let earlier = if restarted { None } else { count(&before) };
            Some(count(&totals)?.saturating_sub(earlier.unwrap_or(0)))
        };
        let spent = before.cost_usd.filter(|_| before.cost_usd <= totals.cost_usd).unwrap_or(0.0);
        Usage {
            input_tokens: added(|usage| usage.input_tokens),
            output_tokens: added(|usage| usage.output_tokens),
            cached_input_tokens: added(|usage| usage.cached_input_tokens),
            reasoning_tokens: added(|usage| usage.reasoning_tokens),
            cost_usd: totals.cost_usd.map(|cost| cost - spent),
            ..Usage::default()
        }
    }

    pub(crate) fn note_rerouted(&self, model: &str) {
        self.account().rerouted_to = Some(self.log.redactor().head(model, 200));
    }

    /// The model that the vendor served in place of the one that was asked for, by the runtime's word.
    pub fn rerouted_to(&self) -> Option<String> {
        self.account().rerouted_to.clone()
    }

    pub(crate) fn note_version(&self, version: String) {
        self.account().version = Some(self.log.redactor().head(&version, 100));
    }

    /// The version that the runtime gave in its handshake.
    pub fn version(&self) -> Option<String> {
        self.account().version.clone()
    }
}

/// What is said of processes that outlived a command, if any did.
pub(crate) fn left_behind_notice(names: &[String]) -> Option<String> {
    (!names.is_empty())
        .then(|| format!("proofmark: stopped what was left running: {}", names.join(", ")))
}

impl Account {
    fn note(&mut self, payload: &Payload) -> Option<ToolCalled> {
        match payload {
            // Text with an id is a subagent's, and no part of the answer.
            Payload::MessageDelta(delta) if delta.id.is_none() => {
                self.pieces += 1;
                proofmark_gateway::push_streamed(&mut self.streaming, &delta.text);
            }

            Payload::MessageCompleted(message) => {
                self.streaming.clear();
                if !message.text.trim().is_empty() {
                    self.last_message.clone_from(&message.text);
                }
            }
            Payload::ToolCalled(call) => {
                // A call is told again if its arguments change.
                self.tool_calls += u64::from(!self.open_calls.contains_key(&call.id));
                self.open_calls.insert(call.id.clone(), (self.tool_calls, call.clone()));
            }
            Payload::ToolFinished(end) => {
                return self.open_calls.remove(&end.id).map(|(_, call)| call);
            }
            _ => {}
        }
        None
    }
}
