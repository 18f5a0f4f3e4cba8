//! A resolved [`Turn`].

use std::path::PathBuf;

use serde::Serialize;

use super::check::Check;
use crate::file::case::TurnFile;
use crate::file::document::Document;
use crate::file::values::{Profile, Span, Step};
use crate::model::Model;
use crate::problem::Problem;
use crate::template::Vars;

const IMAGE_TYPES: [(&str, &str); 5] = [
    ("png", "image/png"),
    ("jpg", "image/jpeg"),
    ("jpeg", "image/jpeg"),
    ("gif", "image/gif"),
    ("webp", "image/webp"),
];
const MAX_IMAGE_BYTES: u64 = 20 << 20;

/// One exchange of a conversation, and what is done to the session around it.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Turn {
    /// What the user says. A turn with `compact` or `history` has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    /// PNG, JPEG, GIF or WebP files sent with the prompt.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<PathBuf>,
    /// The scripted model's replies.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub script: Vec<Step>,
    /// Judged as the turn ends, while the agent is still there.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<Check>,
    /// Said to the agent midway.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steer: Option<String>,
    /// Interrupts the agent midway.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub interrupt: bool,
    /// When to steer or interrupt; by default, while the turn's first model request waits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Span>,
    /// Another model of the same provider, from this turn on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Another approval profile, from this turn on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permission_mode: Option<Profile>,
    /// Continues the conversation in a new process.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resume: bool,
    /// Takes this turn in a copy of the conversation; the next turn is back in the original.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fork: bool,
    /// Has the runtime summarize the conversation.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub compact: bool,
    /// Reads the runtime's own record of the conversation, which becomes the turn's output.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub history: bool,
    /// Keeps each approval and question waiting for three seconds, as a host that has detached does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub detach: bool,
}

impl Turn {
    /// The name of the model that the turn switches to, which may be written with its provider.
    pub fn model_name(&self, current: &Model) -> Option<String> {
        let written = self.model.as_deref()?;
        let prefix = current.renamed("").to_string();
        Some(written.strip_prefix(&prefix).unwrap_or(written).to_owned())
    }

    /// An image's media type, by its extension.
    pub fn media_type(image: &std::path::Path) -> Option<&'static str> {
        let extension = image.extension()?.to_string_lossy().to_lowercase();
        IMAGE_TYPES.iter().find(|(known, _)| *known == extension).map(|(_, media_type)| *media_type)
    }

    pub(super) fn resolve(
        mut written: TurnFile,
        document: &Document,
        at: &str,
        vars: Option<&Vars<'_>>,
        first: bool,
    ) -> Result<Self, Problem> {
        written.check_shape(first).map_err(|message| document.problem(at, message))?;
        let fail =
            |key: String| move |message: String| document.problem(&format!("{at}.{key}"), message);
        for (key, text) in [("prompt", &mut written.prompt), ("steer", &mut written.steer)] {
            let Some(text) = text else { continue };
            vars.map_or(Ok(()), |vars| vars.fill_prompt(text)).map_err(fail(key.into()))?;
            if text.trim().is_empty() {
                return Err(fail(key.into())(format!("`{key}` is empty")));
            }
        }
        for (index, image) in written.images.iter_mut().enumerate() {
            *image = document.existing(&format!("{at}.images.{index}"), image, false)?;
            let small = image.metadata().is_ok_and(|file| file.len() <= MAX_IMAGE_BYTES);
            if Self::media_type(image).is_none() || !small {
                let limit = MAX_IMAGE_BYTES >> 20;
                let message =
                    format!("an image is a .png, .jpg, .gif or .webp file of at most {limit} MiB");
                return Err(fail(format!("images.{index}"))(message));
            }
        }
        for (index, step) in written.script.iter_mut().enumerate() {
            let filled = vars.map_or(Ok(()), |vars| step.fill(vars));
            filled.and_then(|()| step.validate()).map_err(fail(format!("script.{index}")))?;
        }
        let mut checks = Vec::new();
        for (index, check) in written.checks.into_iter().enumerate() {
            let fail = fail(format!("checks.{index}"));
            let check = Check::resolve(check, document, vars).map_err(&fail)?;
            if check.needs_the_end() {
                return Err(fail("this check belongs in the case's own `checks`".into()));
            }
            checks.push(check);
        }
        Ok(Self {
            prompt: written.prompt,
            images: written.images,
            script: written.script,
            checks,
            steer: written.steer,
            interrupt: written.interrupt,
            after: written.after,
            model: written.model,
            permission_mode: written.permission_mode,
            resume: written.resume,
            fork: written.fork,
            compact: written.compact,
            history: written.history,
            detach: written.detach,
        })
    }
}
