//! This computer, as a place to run trials.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use proofmark_evidence::Redactor;
use proofmark_spec::HostEnv;
use proofmark_spec::harness::SandboxKind;
use tokio::sync::OnceCell;

use crate::backend::{Backend, Bubblewrap, Local};
use crate::error::Unavailable;
use crate::files::{HostPath, Scratch, ScratchArea};
use crate::rights::{Phase, Program};
use crate::sandbox::Sandbox;
use crate::view::Toolchains;

const PROOF_LIMIT: Duration = Duration::from_secs(30);

/// The caller's environment, the helper program, and the backends that have been found to work.
pub struct Machine {
    pub env: HostEnv,
    helper: HostPath,
    /// For trials that are bare, and for those that are confined.
    areas: [Arc<ScratchArea>; 2],
    toolchains: OnceLock<Arc<Toolchains>>,
    bubblewrap: OnceCell<Result<Arc<dyn Backend>, Unavailable>>,
}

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

    /// The backend of that kind. It is tried once, on a real program, before any trial gets it.
    pub async fn backend(&self, kind: SandboxKind) -> Result<Arc<dyn Backend>, Unavailable> {
        match kind {
            SandboxKind::Local => Ok(Arc::new(Local)),
            SandboxKind::Bubblewrap => {
                let find = async || {
                    let backend: Arc<dyn Backend> = Arc::new(Bubblewrap::find(&self.env)?);
                    self.prove(backend).await.map_err(|cause| Bubblewrap::refusal(&cause))
                };
                self.bubblewrap.get_or_init(find).await.clone()
            }
        }
    }

    /// A sandbox with every right, and the caller's PATH alone. Its fields narrow and add to that.
    pub fn sandbox(&self, backend: Arc<dyn Backend>, scratch: Arc<Scratch>) -> Sandbox {
        let toolchains = self.toolchains.get_or_init(|| Arc::new(Toolchains::find(&self.env)));
        Sandbox::new(backend, scratch, self.env.clone(), toolchains.clone(), self.helper.clone())
    }

    /// A sandbox for a process that belongs to no trial, such as a query for a version.
    pub fn unconfined(&self) -> Sandbox {
        self.sandbox(Arc::new(Local), Arc::new(self.scratch()))
    }

    async fn prove(&self, backend: Arc<dyn Backend>) -> Result<Arc<dyn Backend>, String> {
        let sandbox = self.sandbox(backend.clone(), Arc::new(self.scratch()));
        let argv = ["/bin/sh", "-c", "true"].map(String::from).to_vec();
        let program = Program::new(argv, Phase::Verifier { network: false });
        match sandbox.run(&program, PROOF_LIMIT).await {
            Ok(finished) if finished.succeeded() => Ok(backend),
            Ok(finished) => Err(finished.tail(&Redactor::new([]), 2000)),
            Err(error) => Err(error.to_string()),
        }
    }
}
