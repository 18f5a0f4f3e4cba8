//! The files that a task names as its result.

use std::path::{Path, PathBuf};

use globset::{Glob, GlobSetBuilder};
use proofmark_evidence::payload::{ArtifactCollected, ArtifactFile};
use proofmark_evidence::{Payload, Source};
use proofmark_grade::{Fault, FaultKind};
use proofmark_sandbox::{Phase, Program, SandboxPath, Scratch};
use proofmark_spec::suite::{Artifact, MAIN_SERVICE, Verifier};

use super::task::TaskRun;

/// The most that the evidence keeps of one step's artifacts. A separate verifier gets them all.
const MAX_KEPT_BYTES: u64 = 64 << 20;
const MAX_LISTED: usize = 1000;

/// An artifact's copy here, and its path in a container.
pub(super) type Collected = (PathBuf, SandboxPath);

impl TaskRun<'_> {
    /// Copies a step's artifacts into `scratch`, and records them. One that is absent is left out.
    pub(super) async fn collect(
        &self,
        verifier: &Verifier,
        scratch: &Scratch,
    ) -> Result<Vec<Collected>, Fault> {
        self.run_collectors(verifier).await?;
        let (mut collected, mut room) = (Vec::new(), (MAX_LISTED, MAX_KEPT_BYTES));
        for (index, artifact) in verifier.artifacts.iter().enumerate() {
            let container = self.stack.container(&artifact.service);
            let (source, copy) = (
                container.workdir.join(&artifact.path),
                scratch.workspace().join(index.to_string()),
            );
            let mut excluded = GlobSetBuilder::new();
            for glob in artifact
                .exclude
                .iter()
                .filter_map(|glob| Glob::new(&format!("**/{}", glob.trim_start_matches("./"))).ok())
            {
                excluded.add(glob);
            }
            let excluded = excluded.build().map_err(|error| Fault::machinery(error.to_string()))?;
            let (from, to) = (source.clone(), copy.clone());
            let download = container.with_files(move |files| {
                files.download(&from, &to, |path| !excluded.is_match(path))
            });
            if self.site.unless_cancelled(download).await? {
                self.record(artifact, (&copy, &source), &mut room).await?;
                collected.push((copy.into(), source));
            }
        }
        Ok(collected)
    }

    /// As in Harbor, one that fails only leaves its file unwritten.
    async fn run_collectors(&self, verifier: &Verifier) -> Result<(), Fault> {
        for collector in &verifier.collectors {
            let (container, is_main) =
                (self.stack.container(&collector.service), collector.service == MAIN_SERVICE);
            let mut sandbox = self
                .site
                .sandbox_in(container, &self.stack.network, &[&self.task.environment.env])
                .await?;
            sandbox.variables.retain(|_, _| is_main);
            let argv = ["sh", "-c", &collector.command].map(String::from).to_vec();
            let user = collector.user.clone().or(is_main.then(|| self.stack.user.clone()));
            let (program, what) = (
                Program { user, ..Program::new(argv, Phase::Service) },
                format!("`{}`", collector.command),
            );
            match self.run(&sandbox, program, collector.timeout, &what).await {
                Err(fault) if fault.kind == FaultKind::Cancelled => return Err(fault),
                Err(fault) => self.site.log.warn("collect_failed", fault.reason).await,
                Ok(()) => {}
            }
        }
        Ok(())
    }

    /// `room` is how many more files may be listed, and how many more bytes kept.
    async fn record(
        &self,
        artifact: &Artifact,
        (copy, source): (&Path, &SandboxPath),
        room: &mut (usize, u64),
    ) -> Result<(), Fault> {
        let (log, walk) = (
            self.site.log,
            walkdir::WalkDir::new(copy).follow_root_links(false).sort_by_file_name(),
        );
        for entry in walk.into_iter().flatten().filter(|entry| entry.file_type().is_file()) {
            if room.0 == 0 {
                let message = format!(
                    "{source} has files past the limit of {MAX_LISTED} a step, which are not listed"
                );
                log.warn("content_not_kept", message).await;
                break;
            }
            let bytes = entry.metadata().map_or(0, |found| found.len());
            let mut content = None;
            if bytes <= room.1 {
                let read = fs_err::read(entry.path())
                    .map_err(|error| Fault::machinery(error.to_string()))?;
                (content, room.1) = (Some(log.log().store(&read).await), room.1 - bytes);
            }
            room.0 -= 1;
            let inside =
                entry.path().strip_prefix(copy).ok().filter(|inside| inside.parent().is_some());
            let path = inside.map_or(source.clone(), |inside| source.join(inside)).to_string();
            let event = ArtifactCollected {
                service: artifact.service.clone(),
                path,
                file: ArtifactFile { bytes, content },
            };
            log.emit(Source::Runner, Payload::ArtifactCollected(event)).await;
        }
        Ok(())
    }
}
