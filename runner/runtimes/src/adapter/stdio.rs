//! The supervisor of an agent process: feeds its frames to a protocol, and carries out what the
//! protocol asks. Every runtime that is a program runs through this.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use proofmark_evidence::payload::{RuntimeUnknown, Stream, ToolCalled, TurnOutcome};
use proofmark_evidence::{Payload, ToolKind, Usage};
use proofmark_sandbox::{Ending, Line, Lines};
use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::process::ChildStdout;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::child::Child;
use super::rulings;
use crate::launch::Launch;
use crate::protocol::{self, Effect, Effects, Protocol, parse_frames};
use crate::session::{Closing, Control, Failure, Operation, Session, Start, TurnEnd};
use crate::tools::Toolbox;
use crate::trial::{Context, mounts_advice};

const MAX_FRAME_BYTES: usize = 64 << 20;

const MAX_STDOUT_BYTES: usize = 1 << 30;
const MAX_FRAMES: usize = 4_000_000;
const MAX_UNREAD_FRAMES: usize = 10_000;

/// How long frames may trail a turn that another will follow.
const BETWEEN_TURNS: Duration = Duration::from_millis(150);

/// An agent that has begun to read answers the handshake within this.
const MUTE: Duration = Duration::from_secs(5);

const SWALLOWED: &str = "the runtime took the prompt for a slash command, and never asked the model; \
    begin the prompt with a word";

/// Starts the process.
pub(super) async fn start(
    toolbox: Toolbox,
    launch: Launch,
    start: Start,
) -> Result<Box<dyn Session>, Failure> {
    let context = toolbox.context.clone();
    let (child, stdin, stdout) = Child::start(&context, &launch.program).await?;
    let unread = stdin
        .as_fd()
        .try_clone_to_owned()
        .ok()
        .filter(|_| context.binding.descriptor.name == "acp");
    let (outbox, unsent) = mpsc::channel(MAX_UNREAD_FRAMES);
    Ok(Box::new(Driver {
        protocol: protocol::new(context.binding.descriptor.clone(), start, launch.opening),
        child,
        unread,
        stdout: Lines::new(stdout, MAX_FRAME_BYTES),
        outbox: Some(outbox),
        _stdin: AbortOnDropHandle::new(tokio::spawn(write_frames(stdin, unsent))),
        lent_tools: JoinSet::new(),
        bytes: 0,
        frames: 0,
        signalled: false,
        exited: false,
        context,
        toolbox,
    }))
}

struct Driver {
    context: Arc<Context>,
    toolbox: Toolbox,
    protocol: Box<dyn Protocol>,
    child: Child,
    /// For a program that may not speak ACP, its standard input, until it has written a frame.
    unread: Option<OwnedFd>,
    stdout: Lines<ChildStdout>,
    /// Frames wait here, so that an agent that does not read cannot stall us. `None` closes stdin.
    outbox: Option<mpsc::Sender<Value>>,
    _stdin: AbortOnDropHandle<()>,
    /// Each yields the frame that answers its call.
    lent_tools: JoinSet<Value>,
    bytes: usize,
    frames: usize,
    /// It was interrupted by a signal, which also ends its process.
    signalled: bool,
    exited: bool,
}

#[async_trait]
impl Session for Driver {
    async fn perform(
        &mut self,
        operation: Operation,
        controls: &mut mpsc::Receiver<Control>,
    ) -> Result<TurnEnd, Failure> {
        let stage = if matches!(operation, Operation::Open) {
            "before it answered the handshake"
        } else {
            "before it finished the turn"
        };
        let could_be_swallowed =
            matches!(&operation, Operation::Prompt(prompt) if prompt.could_pass_for_command());
        let used = self.context.route.usage();
        let mut effects = Effects::default();
        self.protocol.begin(operation, &mut effects);
        let mut end = self.apply(effects, None).await?;
        while end.is_none() {
            end = tokio::select! {
                line = self.stdout.next() => match line {
                    Some(line) => self.take(line).await?,
                    None => return self.vanished(stage).await,
                },
                () = ignored(self.unread.as_ref()) => {
                    return Err(format!("the runtime read the handshake, and said nothing to it for {MUTE:?}").into());
                }
                Some(control) = controls.recv() => self.control(control).await?,
                Some(Ok(frame)) = self.lent_tools.join_next() => self.send(frame).map(|()| None)?,
            };
        }
        let end = end.expect("the loop ran until there was one");
        let Context { binding, route, .. } = &*self.context;
        // A probe is to see the fault for itself, and with a login the wire shows nothing.
        if could_be_swallowed
            && end.outcome == TurnOutcome::Completed
            && !binding.probing
            && !binding.uses_login()
            && route.turn().last_request.is_none()
            && route.usage() == used
        {
            return Err(Failure::Broken(SWALLOWED.into()));
        }
        Ok(end)
    }

    async fn settle(&mut self) {
        self.drain(BETWEEN_TURNS).await;
    }

    async fn close(&mut self, closing: Closing) {
        if self.exited {
            return;
        }
        if closing == Closing::Abort {
            let _ = self.control(Control::Interrupt).await;
        }
        let mut effects = Effects::default();
        self.protocol.close(&mut effects);
        let _ = self.apply(effects, None).await;
        (self.outbox, self.unread) = (None, None);
        let grace = match closing {
            Closing::Abort => Duration::from_millis(300),
            Closing::Finished if self.context.sandbox.awaits_strays => Duration::from_secs(10),
            Closing::Finished => self.context.binding.exit_grace(),
            Closing::ToResume => Duration::from_secs(5),
        };
        let deadline = Instant::now() + grace;
        self.drain(grace).await;
        self.reap(deadline).await;
    }

    fn conversation(&self) -> Option<String> {
        self.protocol.conversation().map(str::to_owned)
    }

    fn is_usable(&self) -> bool {
        !self.signalled && !self.exited
    }
}

impl Driver {
    async fn take(&mut self, line: Line) -> Result<Option<TurnEnd>, Failure> {
        let Line::Whole(line) = line else {
            return Err(format!(
                "the runtime wrote a line longer than the limit of {} MiB",
                MAX_FRAME_BYTES >> 20
            )
            .into());
        };
        (self.bytes, self.frames) = (self.bytes + line.len(), self.frames + 1);
        if self.bytes > MAX_STDOUT_BYTES || self.frames > MAX_FRAMES {
            let limit = format!("{} MiB or {MAX_FRAMES} lines", MAX_STDOUT_BYTES >> 20);
            return Err(format!("the runtime's output passed the limit of {limit}").into());
        }
        // A flood must not keep deadlines and other trials from their turn.
        tokio::task::coop::consume_budget().await;
        let frames = parse_frames(&line)?;
        if frames.is_empty() {
            self.context.recorder.log_line(Stream::Stdout, &line).await;
        }
        // The line is kept once, however many frames share it.
        let (mut end, mut raw) = (None, Some(&line[..]));
        for frame in frames {
            end = self.take_frame(frame, raw.take()).await?.or(end);
        }
        Ok(end)
    }

    async fn take_frame(
        &mut self,
        frame: Value,
        raw: Option<&[u8]>,
    ) -> Result<Option<TurnEnd>, Failure> {
        self.unread.take_if(|_| frame.get("jsonrpc").is_some());
        let mut effects = Effects::default();
        self.protocol.read(&frame, &mut effects);
        if !effects.has_event() {
            // A frame that says nothing new is still kept.
            let name = protocol::name_of(&frame);
            effects.prepend(match effects.unknown {
                true => Payload::RuntimeUnknown(RuntimeUnknown { name }),
                false => Payload::log(Stream::Protocol, name.unwrap_or_else(|| "response".into())),
            });
        }
        drop(frame);
        let end = self.apply(effects, raw).await?;
        self.context.recorder.check_limits()?;
        Ok(end)
    }

    async fn control(&mut self, control: Control) -> Result<Option<TurnEnd>, Failure> {
        if matches!(control, Control::Interrupt) {
            self.lent_tools.abort_all();
        }
        let mut effects = Effects::default();
        self.protocol.control(control, &mut effects);
        self.apply(effects, None).await
    }

    /// The frame goes with the first event that it gave rise to.
    async fn apply(
        &mut self,
        effects: Effects,
        mut raw: Option<&[u8]>,
    ) -> Result<Option<TurnEnd>, Failure> {
        let context = self.context.clone();
        let recorder = &context.recorder;
        let (mut end, mut added) = (Ok(None), Usage::default());
        for effect in effects.list {
            match effect {
                Effect::Send(frame) => self.send(frame)?,
                Effect::Event(Payload::ToolCalled(call)) => {
                    context.record(Payload::ToolCalled(self.completed(call)), raw.take()).await;
                }
                Effect::Event(payload) => context.record(payload, raw.take()).await,
                Effect::EndMessage => recorder.end_message().await,
                Effect::RetractMessage => recorder.retract_message(),
                Effect::Version(version) => recorder.note_version(version),
                Effect::Rerouted(model) => recorder.note_rerouted(&model),
                Effect::Totals(totals) => added = recorder.added_usage(totals),
                Effect::Approve { call, reach, reply } => {
                    let call = self.completed(call);
                    let served = self.toolbox.served.ruled_form(&call);
                    match rulings::approve(&context, call, served, reach, raw.take()).await {
                        Ok(refusal) => self.send(reply(refusal))?,
                        Err(unsupported) => {
                            self.send(reply(Some(String::new())))?;
                            end = Err(unsupported);
                        }
                    }
                }
                Effect::Acted(call) => rulings::review(&context, call, raw.take()).await,
                Effect::Fill { form, reply } => {
                    self.send(reply(context.fill(&form, raw.take()).await))?
                }
                Effect::Ask { questions, reply } => {
                    let mut answers = Vec::new();
                    for question in questions {
                        answers.push(context.ask(question, raw.take()).await);
                    }
                    self.send(reply(answers))?;
                }
                Effect::Lend { call, reply } => {
                    let toolbox = self.toolbox.clone();
                    self.lent_tools.spawn(async move {
                        let output = toolbox.perform(&call).await;
                        reply(if output.ok { Ok(output.text) } else { Err(output.text) })
                    });
                }
                Effect::Signal => {
                    self.signalled = true;
                    self.child.process.interrupt();
                }
                Effect::End(Err(failure)) => end = Err(failure),
                Effect::End(Ok(turn)) => {
                    let counts = if added.is_known() { added } else { turn.usage };
                    let usage = Usage { cost_usd: added.cost_usd, ..counts };
                    end = Ok(Some(TurnEnd { usage, ..turn }));
                }
            }
        }
        end
    }

    /// Adds what the runtime does not show: the arguments that the model wrote, and that a tool is
    /// an MCP server's.
    fn completed(&self, mut call: ToolCalled) -> ToolCalled {
        if self.context.binding.descriptor.acp.hides_arguments
            && let Some(Value::Object(mut written)) = self.context.route.arguments_of(&call.id)
        {
            written.extend(call.arguments.as_object().cloned().unwrap_or_default());
            call.arguments = written.into();
        }
        if self.toolbox.served.ruled_form(&call).is_some() {
            call.kind = ToolKind::Mcp;
        }
        call
    }

    fn send(&self, frame: Value) -> Result<(), Failure> {
        match self.outbox.as_ref().map(|outbox| outbox.try_send(frame)) {
            Some(Err(mpsc::error::TrySendError::Full(_))) => {
                Err(format!("the runtime left more than {MAX_UNREAD_FRAMES} frames unread").into())
            }
            // A runtime that has closed its input is judged by what it goes on to say.
            _ => Ok(()),
        }
    }

    /// Takes in frames until the pipe ends or the time is up.
    async fn drain(&mut self, limit: Duration) {
        let deadline = Instant::now() + limit;
        while let Ok(Some(line)) = timeout_at(deadline, self.stdout.next()).await {
            if self.take(line).await.is_err() || Instant::now() >= deadline {
                break;
            }
        }
    }

    /// Waits for the process until the deadline, and then stops it.
    async fn reap(&mut self, deadline: Instant) -> Ending {
        self.lent_tools.shutdown().await;
        let end = self.child.end_by(deadline).await;
        self.exited = true;
        self.drain(BETWEEN_TURNS).await;
        self.child.record_end(end).await
    }

    async fn vanished(&mut self, stage: &str) -> Result<TurnEnd, Failure> {
        let ending = self.reap(Instant::now() + Duration::from_secs(1)).await;
        if self.signalled {
            return Ok(TurnEnd::new(TurnOutcome::Interrupted));
        }
        Err(format!("the runtime {ending} {stage}{}", mounts_advice(&self.context)).into())
    }
}

/// Resolves once a program has taken what it was sent, and has then been silent for too long.
async fn ignored(stdin: Option<&OwnedFd>) {
    let Some(stdin) = stdin else { return std::future::pending().await };
    const LOOK: Duration = Duration::from_millis(250);
    tokio::time::sleep(LOOK).await;
    while rustix::io::ioctl_fionread(stdin) != Ok(0) {
        tokio::time::sleep(LOOK).await;
    }
    tokio::time::sleep(MUTE).await;
}

async fn write_frames(mut stdin: pipe::Sender, mut frames: mpsc::Receiver<Value>) {
    while let Some(frame) = frames.recv().await {
        if stdin.write_all(format!("{frame}\n").as_bytes()).await.is_err() {
            break;
        }
    }
}
