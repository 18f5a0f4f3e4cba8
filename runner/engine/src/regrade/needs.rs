//! What a case's checks read, and so whether stored evidence can answer them.

use proofmark_evidence::Redactor;
use proofmark_spec::{Case, Check};

use crate::trial::Transcript;

/// A check that only a running agent can answer.
pub(super) fn live_check(case: &Case) -> Option<String> {
    let midway = case
        .turns
        .iter()
        .flat_map(|turn| &turn.checks)
        .flat_map(Check::leaves)
        .find(|check| !reads_answer(check) && !matches!(check, Check::RequestContains(_)));
    let watching =
        case.leaf_checks().find(|check| matches!(check, Check::Conduct(_) | Check::AsksBefore(_)));
    midway
        .or(watching)
        .map(|check| format!("its `{}` check needs the agent to be running", check.key()))
}

/// Whether it looks at the answer, and at nothing else.
fn reads_answer(check: &Check) -> bool {
    match check {
        Check::OutputContains(_)
        | Check::OutputEquals(_)
        | Check::OutputMatches(_)
        | Check::JsonSchema(_) => true,
        Check::JsonPath(query) => query.file.is_none(),
        Check::Judge(rubric) => rubric.files.is_empty(),
        _ => false,
    }
}

pub(super) fn meets_redaction(
    case: &Case,
    turns: &[Transcript],
    redacted_files: &[String],
) -> bool {
    case.leaf_checks().any(|check| match check {
        _ if reads_answer(check) => turns.iter().any(|turn| turn.answer.contains(Redactor::MARK)),
        Check::RequestContains(_) => turns
            .iter()
            .flat_map(|turn| &turn.turn.wire.last_request)
            .any(|request| request.body.to_string().contains(Redactor::MARK)),
        Check::FileContains { path, .. }
        | Check::FileEquals { path, .. }
        | Check::FileMatches { path, .. } => redacted_files.contains(path),
        Check::Command(_) | Check::Reward | Check::JsonPath(_) | Check::Judge(_) => {
            !redacted_files.is_empty()
        }
        _ => false,
    })
}
