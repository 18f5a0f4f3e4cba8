//! A check that the embedding program registered.

use proofmark_evidence::Status;
use proofmark_sandbox::within;
use proofmark_spec::suite::CustomCheck;

use super::observation::Observation;
use crate::fault::Fault;
use crate::subject::Subject;
use crate::workspace::copy_for_check;

pub(super) async fn custom(custom: &CustomCheck, subject: Subject<'_>) -> Observation {
    let (expected, limit) = (format!("`{}` to hold", custom.name), subject.time_limit());
    let check = async {
        subject.scratch.make()?;
        let copy = match subject.turn {
            Some(_) => Some(copy_for_check(subject, Vec::new()).await?),
            None => None,
        };
        let workspace = copy.as_ref().unwrap_or(subject.scratch).workspace().into();
        let (answer, arguments) = (subject.last.answer.clone(), custom.with.clone());
        let asked = subject.services.custom_check(&custom.name, workspace, answer, arguments);
        subject
            .cancel
            .run_until_cancelled(within(limit, asked))
            .await
            .ok_or_else(Fault::interrupted)
    };
    match check.await {
        Ok(Some(Ok((holds, seen)))) => Observation::new(holds, expected, subject.excerpt(&seen)),
        Ok(Some(Err(cause))) => {
            Observation::either_way(Status::Error, expected, subject.excerpt(&cause))
        }
        Ok(None) => Observation::either_way(
            Status::Error,
            expected,
            format!("no verdict within {limit:.1?}"),
        ),
        Err(fault) => Observation::unjudged(expected, fault),
    }
}
