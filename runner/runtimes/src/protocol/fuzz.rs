//! The entry point of `fuzz/targets/frames.rs`.

use serde_json::json;

use super::choose::new;
use super::effects::{Effect, Effects};
use super::frame::parse_frames;
use super::interface::Opening;
use crate::catalog::Catalog;
use crate::session::{Control, Operation, Prompt, Start};

/// The first line names a runtime, and the others are what it says.
pub fn fuzz_frames(input: &[u8]) {
    let mut lines = input.split(|byte| *byte == b'\n');
    let Some(descriptor) = lines.next().and_then(|name| Catalog::get(str::from_utf8(name).ok()?))
    else {
        return;
    };
    let opening =
        Opening { workspace: "/workspace".into(), session: json!({}), ..Opening::default() };
    let (mut protocol, mut next) = (new(descriptor, Start::Fresh, opening), Some(Operation::Open));
    for line in lines {
        let mut effects = Effects::default();
        next.take().into_iter().for_each(|operation| protocol.begin(operation, &mut effects));
        if line == b"!" {
            protocol.control(Control::Interrupt, &mut effects);
        }
        parse_frames(line).iter().flatten().for_each(|frame| protocol.read(frame, &mut effects));
        for effect in effects.list {
            match effect {
                Effect::End(_) => next = Some(Operation::Prompt(Prompt::default())),
                Effect::Approve { reply, .. } => drop(reply(None)),
                Effect::Fill { form, reply } => {
                    let answers = vec![Some("1".to_owned()); form.questions().len()];
                    drop(reply(form.content(answers).unwrap_or_default()));
                }
                Effect::Ask { questions, reply } => drop(reply(vec![None; questions.len()])),
                _ => {}
            }
        }
    }
}
