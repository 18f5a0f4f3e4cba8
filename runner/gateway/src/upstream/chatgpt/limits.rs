//! What a plan refuses of the Responses API.

use serde_json::Value;

use crate::wire::Request;

/// Settings that could change what the model writes.
const SETTINGS: [&str; 6] =
    ["temperature", "top_p", "top_logprobs", "max_output_tokens", "max_tool_calls", "truncation"];
/// Those that only label a request.
const LABELS: [&str; 4] = ["metadata", "prompt_cache_retention", "safety_identifier", "user"];
const TOOLS: [&str; 3] = ["tool_search", "image_generation", "file_search"];

/// Makes a request one that a plan takes. Returns the settings and tools that it has lost.
pub(crate) fn fit(request: &mut Request) -> Vec<&'static str> {
    let Some(fields) = request.body.as_object_mut() else { return Vec::new() };
    let mut lost = Vec::from_iter(
        SETTINGS
            .into_iter()
            .filter(|name| fields.shift_remove(*name).is_some_and(|it| !it.is_null())),
    );
    fields.retain(|name, _| !LABELS.contains(&&**name));
    fields.insert("store".into(), false.into());
    let mut remove_tools = |holder: &mut Value| {
        if let Some(tools) = holder.get_mut("tools").and_then(Value::as_array_mut) {
            lost.extend(
                TOOLS.into_iter().filter(|kind| tools.iter().any(|tool| tool["type"] == *kind)),
            );
            tools.retain(|tool| TOOLS.iter().all(|kind| tool["type"] != *kind));
        }
    };
    remove_tools(&mut request.body);
    for item in request.body.get_mut("input").and_then(Value::as_array_mut).into_iter().flatten() {
        remove_tools(item);
        if item["role"] == "system" {
            item["role"] = "developer".into();
        }
    }
    lost
}
