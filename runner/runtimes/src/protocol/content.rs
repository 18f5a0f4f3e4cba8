//! Small pieces of frames that several protocols read or write.

use proofmark_evidence::payload::Delta;
use proofmark_spec::json_ext::text;
use serde_json::{Value, json};

use crate::session::Prompt;

/// A piece of streamed text. `id` names the subagent or call that it belongs to.
pub(super) fn delta(id: Option<&str>, content: &Value) -> Delta {
    Delta { id: id.map(str::to_owned), text: text(content).to_owned() }
}

/// A prompt as ACP's content blocks.
pub(super) fn content_blocks(prompt: &Prompt) -> Vec<Value> {
    let images = prompt.images.iter().map(
        |(image, _)| json!({"type": "image", "mimeType": image.media_type, "data": image.base64}),
    );
    [json!({"type": "text", "text": prompt.text})].into_iter().chain(images).collect()
}

/// Some runtimes tell of a failed command only at the end of its output.
pub(super) fn exit_code_in(output: &str) -> Option<i64> {
    output.trim_end().rsplit_once("[exit code: ")?.1.strip_suffix(']')?.parse().ok()
}

/// Lays the fields of `over` on top of `base`.
pub(super) fn merged(mut base: Value, over: &Value) -> Value {
    if let (Some(fields), Some(over)) = (base.as_object_mut(), over.as_object()) {
        proofmark_spec::harness::merge(fields, over.clone());
    }
    base
}
