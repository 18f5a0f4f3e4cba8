//! This computer, as a place to run trials.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use proofmark_evidence::Redactor;
use proofmark_spec::HostEnv;
use proofmark_spec::harness::SandboxKind;
use tokio::sync::OnceCell;

use crate::backend::{Absent, Backend, Bare, Bubblewrap, Landlock};
use crate::canary::{self, Canary};
use crate::error::Unavailable;
use crate::files::{HostPath, Scratch, ScratchArea};
use crate::jail;
use crate::rights::{Phase, Program};
use crate::sandbox::Sandbox;
use crate::supervisor::HELPER_ARGUMENT;
use crate::view::Toolchains;

const PROOF_LIMIT: Duration = Duration::from_secs(30);
const RUN_BARE: &str = "pass --sandbox none to run with no confinement";

/// The caller's environment, the helper program, and the backends that have been found to work.
pub struct Machine {
    pub env: HostEnv,
    helper: HostPath,
    /// For trials that are bare, and for those that are confined.
    areas: [Arc<ScratchArea>; 2],
    toolchains: OnceLock<Arc<Toolchains>>,
    bubblewrap: OnceCell<Found>,
    landlock: OnceCell<Found>,
}

type Found = Result<Arc<dyn Backend>, Unavailable>;

impl Machine {
    /// `helper` is a program that calls [`helper_main`](crate::helper_main) when it is asked to.
    pub fn new(env: HostEnv, helper: PathBuf) -> Arc<Self> {
        let areas = [false, true].map(|is_confined| ScratchArea::choose(&env, is_confined));
        Arc::new(Self {
            env,
            helper: HostPath::new(helper),
            areas,
            toolchains: OnceLock::new(),
            bubblewrap: OnceCell::new(),
            landlock: OnceCell::new(),
        })
    }

    /// Names a new set of directories, without making them.
    pub fn scratch(&self) -> Scratch {
        Scratch::under(self.area(true))
    }

    /// Where the directories of a confined trial go, or those of a bare one.
    pub fn area(&self, is_confined: bool) -> &Arc<ScratchArea> {
        &self.areas[usize::from(is_confined)]
    }

    /// The backend of that kind. It proves itself once, against a canary, before any trial gets it.
    pub async fn backend(&self, kind: SandboxKind) -> Result<Arc<dyn Backend>, Unavailable> {
        match kind {
            SandboxKind::None => Ok(Arc::new(Bare)),
            SandboxKind::Bubblewrap => self.bubblewrap().await,
            SandboxKind::Landlock => self.landlock().await,
            SandboxKind::Auto => match self.bubblewrap().await {
                Ok(backend) => Ok(backend),
                Err(first) => self.landlock().await.map_err(|second| Unavailable {
                    cause: format!("no sandbox works here: {}; {}", first.cause, second.cause),
                    fix: format!("{}; or {RUN_BARE}", first.fix),
                }),
            },
        }
    }

    /// As [`Self::backend`], for work that may start no process: where the backend cannot be had,
    /// only the start of one fails.
    pub async fn backend_if_needed(&self, kind: SandboxKind) -> Arc<dyn Backend> {
        self.backend(kind).await.unwrap_or_else(|missing| Arc::new(Absent(missing)))
    }

    async fn bubblewrap(&self) -> Found {
        let find = async || {
            let backend = Arc::new(Bubblewrap::find(&self.env)?);
            self.prove(backend).await.map_err(|cause| Bubblewrap::refusal(&cause))
        };
        self.bubblewrap.get_or_init(find).await.clone()
    }

    async fn landlock(&self) -> Found {
        let find = async || match jail::gap() {
            Some(gap) => Err(gap.to_owned()),
            None => self
                .prove(Arc::new(Landlock))
                .await
                .map_err(|cause| format!("Landlock cannot start a sandbox: {cause}")),
        };
        let refusal =
            |cause| Unavailable { cause, fix: format!("use --sandbox bubblewrap, or {RUN_BARE}") };
        self.landlock.get_or_init(async || find().await.map_err(refusal)).await.clone()
    }

    /// A sandbox with every right, and the caller's PATH alone. Its fields narrow and add to that.
    pub fn sandbox(&self, backend: Arc<dyn Backend>, scratch: Arc<Scratch>) -> Sandbox {
        let toolchains = self.toolchains.get_or_init(|| Arc::new(Toolchains::find(&self.env)));
        Sandbox::new(backend, scratch, self.env.clone(), toolchains.clone(), self.helper.clone())
    }

    /// A sandbox for a process that belongs to no trial, such as a query for a version.
    pub fn unconfined(&self) -> Sandbox {
        self.sandbox(Arc::new(Bare), Arc::new(self.scratch()))
    }

    async fn prove(&self, backend: Arc<dyn Backend>) -> Result<Arc<dyn Backend>, String> {
        let sandbox = self.sandbox(backend.clone(), Arc::new(self.scratch()));
        if let Err(error) = sandbox.scratch.make() {
            // The disk is at fault and not the sandbox, and each trial that needs it will say so.
            let fix = "set TMPDIR to a directory with room".into();
            return Ok(Arc::new(Absent(Unavailable { cause: error.to_string(), fix })));
        }
        let canary = Canary::place(&sandbox.scratch).map_err(|error| error.to_string())?;
        let (helper, targets) = (self.helper.to_string_lossy(), serde_json::json!(canary.targets));
        let argv = [&helper, HELPER_ARGUMENT, canary::ARGUMENT, &targets.to_string()];
        let program =
            Program::new(argv.map(String::from).to_vec(), Phase::Verifier { network: false });
        match sandbox.run(&program, PROOF_LIMIT).await {
            Ok(_) if canary.got_datagram() => Err("a datagram left it".into()),
            Ok(finished)
                if finished.succeeded()
                    && finished.head().0.trim_ascii() == canary::HELD.as_bytes() =>
            {
                Ok(backend)
            }
            Ok(finished) => {
                let said = finished.tail(&Redactor::new([]), 2000);
                match finished.ending.filter(|_| said.trim().is_empty()) {
                    Some(ending) => Err(format!("its first program {ending}")),
                    None => Err(said.trim().to_owned()),
                }
            }
            Err(error) => Err(error.to_string()),
        }
    }
}
