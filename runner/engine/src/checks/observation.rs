//! What a check found, and how findings combine.

use proofmark_evidence::Status;

use crate::verdict::Verdict;

pub(super) struct Observation {
    pub status: Status,
    /// The status under `not`. It is not always the opposite: a file that was never looked into
    /// shows neither that it holds a text nor that it lacks it.
    pub negated: Status,
    pub expected: String,
    pub actual: String,
}

impl Observation {
    pub fn new(holds: bool, expected: String, actual: impl Into<String>) -> Self {
        let (status, negated) =
            if holds { (Status::Pass, Status::Fail) } else { (Status::Fail, Status::Pass) };
        Self { status, negated, expected, actual: actual.into() }
    }

    /// With the same status whether it is negated or not.
    pub fn either_way(status: Status, expected: String, actual: impl Into<String>) -> Self {
        Self { status, negated: status, expected, actual: actual.into() }
    }

    pub fn unjudged(expected: String, verdict: Verdict) -> Self {
        Self::either_way(verdict.status, expected, verdict.reason)
    }

    pub fn negate(self) -> Self {
        Self {
            status: self.negated,
            negated: self.status,
            expected: format!("not {}", self.expected),
            actual: self.actual,
        }
    }

    pub fn any_of(parts: &[Self]) -> Self {
        Self::joined(parts, " or ", Status::Pass, Status::Fail)
    }

    pub fn all_of(parts: &[Self]) -> Self {
        Self::joined(parts, " and ", Status::Fail, Status::Pass)
    }

    /// One part that is `decisive` settles the whole. Without one, a part that was not judged
    /// leaves the whole unjudged.
    fn joined(parts: &[Self], word: &str, decisive: Status, otherwise: Status) -> Self {
        let settle = |status_of: fn(&Self) -> Status, decisive, otherwise| {
            let mut statuses = parts.iter().map(status_of);
            let first = statuses.clone().find(|status| *status == decisive);
            first.or(statuses.find(|status| *status != otherwise)).unwrap_or(otherwise)
        };
        let expected: Vec<&str> = parts.iter().map(|part| &*part.expected).collect();
        let mut actual: Vec<&str> = parts.iter().map(|part| &*part.actual).collect();
        actual.dedup();
        Self {
            status: settle(|part| part.status, decisive, otherwise),
            negated: settle(|part| part.negated, otherwise, decisive),
            expected: format!("({})", expected.join(word)),
            actual: actual.join("; "),
        }
    }
}
