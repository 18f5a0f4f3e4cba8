//! The one decision on a trial.

use proofmark_evidence::payload::TrialFinished;
use proofmark_evidence::{Redactor, Status};

use crate::fault::{Blame, FaultKind, REASON_BYTES};
use crate::record::{CheckResult, Fact, Role, TrialRecord};

/// An attempt's status, and why. Only [`decide`] makes one.
#[derive(Debug, Clone, PartialEq)]
pub struct Verdict {
    status: Status,
    reason: Option<String>,
    blame: Option<Blame>,
}

impl Verdict {
    /// What a fallback could replace, if that might mend the attempt.
    pub fn blame(&self) -> Option<Blame> {
        self.blame
    }

    /// Writes the status and the reason into the attempt's last event.
    pub fn state_in(&self, finished: &mut TrialFinished, redactor: &Redactor) {
        finished.status = self.status;
        finished.reason = self.reason.as_ref().map(|reason| redactor.head(reason, REASON_BYTES));
    }
}

/// A fact that stands in the way of a pass.
struct Objection<'a> {
    fact: &'a Fact,
    kind: FaultKind,
    reason: String,
}

/// Turns a record into a verdict.
///
/// The gravest fact decides, whenever it came: a violation, a failure, a timeout, a cancellation, an
/// error, and last something unsupported. Among equals the earliest gives the reason. A record with
/// none of these passes only if it was graded to the end.
pub fn decide(record: &TrialRecord) -> Verdict {
    let objections: Vec<Objection<'_>> = record.facts().iter().filter_map(objection).collect();
    if let Some(gravest) = objections.iter().min_by_key(|objection| objection.precedence()) {
        return Verdict {
            status: gravest.kind.status(),
            reason: Some(explain(gravest, &objections)),
            blame: match gravest.fact {
                Fact::Fault(fault) => fault.blame,
                _ => None,
            },
        };
    }
    if record.facts().iter().any(|fact| matches!(fact, Fact::Graded)) {
        Verdict { status: Status::Pass, reason: None, blame: None }
    } else {
        let reason = "the trial ended before its checks were judged".into();
        Verdict { status: Status::Error, reason: Some(reason), blame: None }
    }
}

fn objection(fact: &Fact) -> Option<Objection<'_>> {
    let (kind, reason) = match fact {
        Fact::Violation(reason) => (FaultKind::Agent, reason.clone()),
        Fact::Fault(fault) => (fault.kind, fault.reason.clone()),
        Fact::Check(CheckResult { role, status, reason }) => match (role, status) {
            (_, Status::Pass) => return None,
            // A step that may fail still has to have run.
            (Role::Advisory, Status::Fail | Status::Timeout) => return None,
            (Role::Precondition, Status::Fail | Status::Timeout) => {
                (FaultKind::Machinery, format!("a requirement was not met: {reason}"))
            }
            _ => (FaultKind::of(*status), reason.clone()),
        },
        Fact::Graded => return None,
    };
    Some(Objection { fact, kind, reason })
}

impl Objection<'_> {
    /// The lowest decides.
    fn precedence(&self) -> u8 {
        match (self.fact, self.kind) {
            (Fact::Violation(_), _) => 0,
            (_, FaultKind::Agent) => 1,
            (_, FaultKind::OutOfTime) => 2,
            (_, FaultKind::Cancelled) => 3,
            (_, FaultKind::Machinery) => 4,
            (_, FaultKind::Unsupported) => 5,
        }
    }

    fn is_check(&self) -> bool {
        matches!(self.fact, Fact::Check(_))
    }
}

/// The deciding reason, with a word on what it would otherwise hide.
fn explain(gravest: &Objection<'_>, all: &[Objection<'_>]) -> String {
    let mut reason = gravest.reason.clone();
    let checks = all.iter().filter(|objection| objection.is_check()).count();
    if gravest.is_check() && checks > 1 {
        reason += &format!(" (and {} more checks did not pass)", checks - 1);
    }
    let broke = all.iter().find(|other| other.kind == FaultKind::Machinery && !other.is_check());
    if let Some(broke) = broke
        && gravest.kind.is_agents()
    {
        reason += &format!("; also, {}", broke.reason);
    }
    reason
}

#[cfg(test)]
mod tests {
    use Status::*;

    use super::*;
    use crate::fault::Fault;

    fn check(role: Role, status: Status) -> Fact {
        Fact::Check(CheckResult { role, status, reason: format!("check {status}") })
    }

    fn required(status: Status) -> Fact {
        check(Role::Required, status)
    }

    fn fault(status: Status) -> Fact {
        Fact::Fault(Fault::new(FaultKind::of(status), format!("fault {status}")))
    }

    fn violation() -> Fact {
        Fact::Violation("violation".into())
    }

    fn verdict(facts: &[Fact]) -> Verdict {
        let mut record = TrialRecord::default();
        facts.iter().for_each(|fact| record.add(fact.clone()));
        decide(&record)
    }

    #[test]
    fn the_gravest_fact_decides_in_either_order() {
        let table = [
            (violation(), required(Fail), Fail, "violation"),
            (violation(), fault(Fail), Fail, "violation"),
            (violation(), fault(Cancelled), Fail, "violation"),
            (violation(), fault(Unsupported), Fail, "violation"),
            (violation(), fault(Error), Fail, "violation; also, fault error"),
            (required(Fail), fault(Timeout), Fail, "check fail"),
            (required(Fail), fault(Cancelled), Fail, "check fail"),
            (required(Fail), fault(Error), Fail, "check fail; also, fault error"),
            (required(Fail), required(Error), Fail, "check fail (and 1 more checks did not pass)"),
            (fault(Fail), fault(Timeout), Fail, "fault fail"),
            (fault(Timeout), fault(Cancelled), Timeout, "fault timeout"),
            (fault(Timeout), fault(Error), Timeout, "fault timeout; also, fault error"),
            (fault(Cancelled), fault(Error), Cancelled, "fault cancelled"),
            (fault(Error), fault(Unsupported), Error, "fault error"),
            (fault(Unsupported), required(Pass), Unsupported, "fault unsupported"),
            (required(Timeout), required(Pass), Timeout, "check timeout"),
            (
                check(Role::Precondition, Timeout),
                required(Pass),
                Error,
                "a requirement was not met: check timeout",
            ),
            (check(Role::Advisory, Error), required(Pass), Error, "check error"),
            (check(Role::Advisory, Cancelled), required(Pass), Cancelled, "check cancelled"),
            (
                check(Role::Precondition, Fail),
                required(Pass),
                Error,
                "a requirement was not met: check fail",
            ),
            (
                check(Role::Precondition, Fail),
                required(Fail),
                Fail,
                "check fail (and 1 more checks did not pass)",
            ),
        ];
        for (one, other, status, reason) in table {
            for facts in [[one.clone(), other.clone(), Fact::Graded], [other, one, Fact::Graded]] {
                let found = verdict(&facts);
                assert_eq!((found.status, found.reason.as_deref()), (status, Some(reason)));
            }
        }
    }

    #[test]
    fn the_earliest_of_equals_gives_the_reason() {
        let found = verdict(&[fault(Fail), required(Fail), required(Fail), required(Timeout)]);
        assert_eq!(found.reason.unwrap(), "fault fail");
        let found = verdict(&[required(Fail), fault(Fail), required(Fail), required(Timeout)]);
        assert_eq!(found.reason.unwrap(), "check fail (and 2 more checks did not pass)");
    }

    #[test]
    fn only_a_record_that_was_graded_passes() {
        assert_eq!(verdict(&[]).status, Error);
        assert_eq!(verdict(&[required(Pass)]).status, Error);
        let optional = [check(Role::Advisory, Fail), check(Role::Advisory, Timeout)];
        let passed = verdict(&[&optional[..], &[required(Pass), Fact::Graded]].concat());
        assert_eq!(passed, Verdict { status: Pass, reason: None, blame: None });
    }

    #[test]
    fn a_fallback_never_follows_a_fact_against_the_agent() {
        let broke = Fact::Fault(Fault::machinery("503").blaming(Blame::Model));
        assert_eq!(verdict(std::slice::from_ref(&broke)).blame(), Some(Blame::Model));
        assert_eq!(verdict(&[broke, required(Fail)]).blame(), None);
        let late = Fact::Fault(Fault::out_of_time("slow").blaming(Blame::Model));
        assert_eq!(verdict(&[late]).blame(), None);
    }

    #[test]
    fn a_verdict_is_stated_without_its_secrets() {
        let finished = r#"{"status": "pass", "attempt": 1, "output": "", "model": "m", "usage": {},
            "model_requests": 0, "tool_calls": 0, "duration_ms": 0}"#;
        let mut finished: TrialFinished = serde_json::from_str(finished).unwrap();
        verdict(&[violation()]).state_in(&mut finished, &Redactor::new(["iolation"]));
        assert_eq!((finished.status, finished.reason.unwrap()), (Fail, "v[redacted]".into()));
    }

    #[test]
    fn adding_a_fault_or_a_failed_check_never_passes_and_erases_no_failure() {
        let statuses = [Fail, Timeout, Error, Unsupported, Cancelled];
        let mut bad = vec![violation(), fault(Pass), check(Role::Precondition, Fail)];
        bad.extend(statuses.into_iter().flat_map(|status| [fault(status), required(status)]));
        let mut any = bad.clone();
        any.extend(statuses.map(|status| check(Role::Advisory, status)));
        // Enough harmless facts that many records pass before the addition.
        any.extend(std::iter::repeat_n([required(Pass), Fact::Graded], 15).flatten());

        let mut state = 0x9e37_79b9_7f4a_7c15_u64;
        let mut below = |bound: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) as usize % bound
        };
        let mut passed_before = 0;
        for _ in 0..3000 {
            let facts: Vec<Fact> = (0..below(7)).map(|_| any[below(any.len())].clone()).collect();
            let before = verdict(&facts).status;
            passed_before += u32::from(before == Pass);
            for added in &bad {
                let mut more = facts.clone();
                more.insert(below(facts.len() + 1), added.clone());
                let after = verdict(&more).status;
                assert_ne!(after, Pass, "{more:?}");
                assert!(before != Fail || after == Fail, "{more:?}");
                assert!(before != Timeout || matches!(after, Timeout | Fail), "{more:?}");
            }
        }
        assert!(passed_before > 300, "{passed_before}");
    }
}
