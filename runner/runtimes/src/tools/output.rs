//! What a tool call gives back to the model.

use crate::trial::Recorder;

/// The most that one call returns to the model.
pub(super) const MAX_RESULT_BYTES: usize = 64 * 1024;

/// A call's result, whether or not it succeeded.
#[derive(Debug)]
pub(crate) struct ToolOutput {
    pub text: String,
    pub ok: bool,
    pub exit_code: Option<i64>,
}

impl ToolOutput {
    pub fn failure(text: impl Into<String>) -> Self {
        Self { text: text.into(), ok: false, exit_code: None }
    }

    /// Our own machinery broke. The model is told, and so is the trial, which then cannot pass.
    pub fn fault(recorder: &Recorder, tool: &str, cause: impl std::fmt::Display) -> Self {
        recorder.note_fault(format!("the tool `{tool}` broke: {cause}"));
        Self::failure(cause.to_string())
    }

    pub fn success(text: String) -> Self {
        Self { text, ok: true, exit_code: None }
    }
}

/// The output as text, cut to the limit and never inside a secret.
pub(crate) fn shortened(recorder: &Recorder, output: &[u8], already_cut: bool) -> String {
    if output.len() <= MAX_RESULT_BYTES && !already_cut {
        return String::from_utf8_lossy(output).into_owned();
    }
    let kept = recorder
        .log
        .redactor()
        .without_partial_secret(&output[..MAX_RESULT_BYTES.min(output.len())]);
    format!("{}\n[cut after {} bytes]", String::from_utf8_lossy(kept), kept.len())
}
