//! A check that the embedding program registered.

use proofmark_sandbox::within;
use proofmark_spec::suite::CustomCheck;

use super::observation::Observation;
use crate::fault::Fault;
use crate::subject::Subject;

pub(super) async fn custom(custom: &CustomCheck, subject: Subject<'_>) -> Observation {
    let (expected, limit) = (format!("`{}` to hold", custom.name), subject.time_limit());
    let check = async {
        subject.scratch.make()?;
        let workspace = subject.scratch.workspace().into();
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
        Ok(Some(Err(cause))) => Observation::broken(expected, subject.excerpt(&cause)),
        Ok(None) => Observation::broken(expected, format!("no verdict within {limit:.1?}")),
        Err(fault) => Observation::unjudged(expected, fault),
    }
}
