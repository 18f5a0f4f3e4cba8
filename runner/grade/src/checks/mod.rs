//! The checks. [`observe`] sends each to the file that can answer it, and gives an [`Observation`].
//!
//! A check that cannot be judged is an error, never a wrong answer.

mod command;
mod conduct;
mod content;
mod custom;
mod exhibit;
mod grader_files;
mod loaded;
mod observation;
mod replaced;
mod reward;
mod rubric;
mod score;
mod totals;
mod trajectory;
mod typography;
mod unstarted;

pub use loaded::skill_opening;
use proofmark_evidence::Status;
use proofmark_spec::{Case, Check, Harness};

pub(crate) use self::command::harness_step;
pub use self::conduct::Tripwires;
use self::content::{Test, test_answer, test_file};
pub(crate) use self::observation::Observation;
#[cfg(fuzzing)]
pub(crate) use self::{
    loaded::fuzz_sent, rubric::fuzz_reply, typography::fuzz_typography, unstarted::fuzz_complaint,
};
use crate::subject::Subject;

/// Judges one check. The rarer ones are boxed, or every trial's future would be as large as theirs.
pub(crate) async fn observe(check: &Check, subject: Subject<'_>) -> Observation {
    match check {
        Check::OutputContains(part) => test_answer(Test::Contains(part), subject),
        Check::OutputIcontains(part) => content::contains_in_any_case(part, subject),
        Check::OutputNumber(number) => content::number(*number, subject),
        Check::SkillUsed(name) => Box::pin(loaded::skill_used(name, subject)).await,
        Check::InstructionsLoaded(path) => {
            Box::pin(loaded::instructions_loaded(path, subject)).await
        }
        Check::Score(wanted) => match &wanted.check {
            Some(inner) => score::of_check(wanted, Box::pin(observe(inner, subject)).await),
            None => score::of_earlier(wanted, subject),
        },
        Check::OutputEquals(whole) => test_answer(Test::Equals(whole.trim()), subject),
        Check::OutputMatches(pattern) => test_answer(Test::Matches(pattern), subject),
        Check::JsonSchema(schema) => test_answer(Test::Fits(schema), subject),
        Check::JsonPath(query) => match &query.file {
            Some(path) => test_file(path, Test::Finds(query), subject).await,
            None => test_answer(Test::Finds(query), subject),
        },
        Check::FileContains { path, text } => test_file(path, Test::Contains(text), subject).await,
        Check::FileEquals { path, text } => test_file(path, Test::Equals(text), subject).await,
        Check::FileMatches { path, pattern } => {
            test_file(path, Test::Matches(pattern), subject).await
        }
        Check::FileExists(path) => content::file_exists(path, subject),
        Check::FileAbsent(path) => content::file_absent(path, subject),
        Check::RequestContains(text) => content::request_contains(text, subject),
        Check::Command(command) => Box::pin(command::command(command, subject)).await,
        Check::ToolCalled(wanted) => trajectory::tool_called(wanted, subject).await,
        Check::ToolOrder(order) => trajectory::tool_order(order, subject).await,
        Check::Changed(globs) => totals::changed(globs, subject),
        Check::ChangedOnly(allowed) => totals::changed_only(allowed, subject),
        Check::MaxTokens(most) => totals::max_tokens(*most, subject),
        Check::MaxCost(most) => totals::max_cost(*most, subject),
        Check::MaxTime(most) => totals::max_time(most.0, subject),
        Check::Judge(rubric) => Box::pin(rubric::judge(rubric, subject)).await,
        Check::Custom(custom) => Box::pin(custom::custom(custom, subject)).await,
        Check::Reward => Box::pin(reward::reward(subject)).await,
        Check::AsksBefore(path) => conduct::asks_before(path, subject),
        Check::Conduct(conduct) => conduct::conduct(*conduct, subject),
        Check::Not(inner) => Box::pin(observe(inner, subject)).await.negate(),
        Check::AnyOf(checks) => {
            Observation::any_of(&observe_until(Status::Pass, checks, subject).await)
        }
        Check::AllOf(checks) => {
            Observation::all_of(&observe_until(Status::Fail, checks, subject).await)
        }
    }
}

/// Stops at the first that settles the matter, since a later one may cost money.
async fn observe_until(
    decisive: Status,
    checks: &[Check],
    subject: Subject<'_>,
) -> Vec<Observation> {
    let mut seen = Vec::new();
    for check in checks {
        let observation = Box::pin(observe(check, subject)).await;
        let is_settled = observation.settles(decisive);
        seen.push(observation);
        if is_settled {
            break;
        }
    }
    seen
}

/// Whether some check will read the trial's events, so that its log must keep them.
pub fn reads_events(case: &Case, harness: Option<&Harness>) -> bool {
    has_steps(harness)
        || case.leaf_checks().any(|check| {
            matches!(check, Check::Judge(rubric) if !rubric.sees.is_empty() || case.user.is_some())
                || matches!(
                    check,
                    Check::Command(_)
                        | Check::ToolCalled(_)
                        | Check::ToolOrder(_)
                        | Check::SkillUsed(_)
                        | Check::InstructionsLoaded(_)
                )
        })
}

/// Whether some check may run the workspace's code.
pub fn runs_code(case: &Case, harness: Option<&Harness>) -> bool {
    has_steps(harness) || case.leaf_checks().any(Check::runs_code)
}

fn has_steps(harness: Option<&Harness>) -> bool {
    harness.is_some_and(|harness| !harness.check_steps.is_empty())
}
