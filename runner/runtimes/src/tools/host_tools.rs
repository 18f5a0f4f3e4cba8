//! The tools that the embedding program registered.

use proofmark_evidence::payload::ToolCalled;
use proofmark_spec::json::Schema;

use super::output::{ToolOutput, shortened};
use crate::hooks::{HostTool, Work};
use crate::trial::Context;

pub(super) fn offered(context: &Context) -> impl Iterator<Item = &HostTool> {
    let listed = context.binding.cell.harness.host_tools();
    let tools = context.binding.hooks.tools.values();
    tools.filter(move |tool| {
        listed.as_ref().is_none_or(|names| names.contains(&&*tool.described.name))
    })
}

pub(super) async fn perform(context: &Context, tool: &HostTool, call: &ToolCalled) -> ToolOutput {
    let faults = Schema::new(&tool.described.parameters)
        .map_or_else(Some, |schema| schema.faults(&call.arguments));
    if let Some(faults) = faults {
        return ToolOutput::failure(format!("The arguments do not fit: {faults}"));
    }
    let (decision, scratch) = (context.permissions.admit(call).await, &context.sandbox.scratch);
    let work = Work {
        workspace: scratch.workspace().into(),
        text: String::new(),
        arguments: call.arguments.clone(),
    };
    let result = match scratch.make() {
        _ if !decision.allowed => Err(decision.refusal()),
        Ok(()) => (tool.call)(work).await,
        Err(cause) => return ToolOutput::fault(&context.recorder, &call.name, cause),
    };
    let (Ok(text) | Err(text)) = &result;
    ToolOutput {
        text: shortened(&context.recorder, text.as_bytes(), false),
        ok: result.is_ok(),
        exit_code: None,
    }
}
