//! Rules on the calls of a runtime that runs its own tools.

use proofmark_evidence::payload::{Stream, ToolCalled, ToolFinished};
use proofmark_evidence::{Payload, ToolKind};

use crate::catalog::parts_of;
use crate::protocol::Reach;
use crate::session::Failure;
use crate::trial::Context;

/// Answers a request for leave with the refusal, or with `None` to allow. `served` is the call as
/// one of the harness's MCP servers would get it. It fails if no answer would keep the policy.
pub(super) async fn approve(
    context: &Context,
    call: ToolCalled,
    served: Option<ToolCalled>,
    reach: Reach,
    raw: Option<&[u8]>,
) -> Result<Option<String>, Failure> {
    let Context { recorder, permissions, .. } = context;
    let parts = match served {
        // Its endpoint rules on it, so that it is decided once. A refusal here also holds for a
        // server of the runtime's own that has the same name.
        Some(served) if permissions.would_allow(&served) => {
            if raw.is_some() {
                recorder
                    .record(Payload::log(Stream::Protocol, "left to the MCP endpoint"), raw)
                    .await;
            }
            return Ok(None);
        }
        Some(served) => vec![served],
        None => parts_of(&call),
    };
    recorder.record(Payload::ApprovalRequested(call.clone()), raw).await;
    // Nothing says which later calls a lasting yes covers, so it is taken to cover them all.
    if reach == Reach::LaterCalls
        && parts.iter().all(|part| permissions.would_allow(part))
        && ToolKind::ALL.iter().any(|kind| permissions.may_refuse(*kind))
    {
        return Err(Failure::Unsupported(format!(
            "execution_policy: for `{}` the agent offers only `allow_always`, which would let \
             later calls run without a ruling (fix: make it offer `allow_once`)",
            call.name
        )));
    }
    let decision = permissions.approve(&call.id, &parts, reach == Reach::OutsideSandbox).await;
    Ok((!decision.allowed).then(|| decision.refusal()))
}

/// Records a call that has already been made, with its ruling. One that would have been refused is
/// a violation.
pub(super) async fn review(context: &Context, call: ToolCalled, raw: Option<&[u8]>) {
    context.record(Payload::ToolCalled(call.clone()), raw).await;
    if context.permissions.would_allow(&call) {
        context.permissions.admit(&call).await;
    }
    let end = ToolFinished { id: call.id, ok: true, exit_code: None, output: String::new() };
    context.record(Payload::ToolFinished(end), None).await;
}
