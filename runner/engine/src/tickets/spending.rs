//! What a run says before it spends money.

use proofmark_runtimes::ModelAccess;
use proofmark_spec::suite::Budget;

use super::resume::Ticket;
use crate::shared::state::RunState;

/// How many of the trials call a model that may be billed, and what bounds that. `None` if none does.
pub(crate) fn spending_notice(run: &RunState, tickets: &[Ticket]) -> Option<String> {
    let is_paid = |ticket: &&Ticket| {
        let choices = run.choices(ticket.trial).all.iter();
        let mut agents = choices.flat_map(|bound| bound.binding.agents());
        agents.any(|(_, agent)| {
            agent.endpoint().is_some_and(|endpoint| !endpoint.is_local())
                || matches!(agent.access, Ok(ModelAccess::Login { .. } | ModelAccess::Elsewhere))
        }) || run.models.pays_judge(run.plan.suite(ticket.trial), run.plan.shape(ticket.trial))
    };
    let (mut count, mut each) = (0, Vec::new());
    let may_go_live = run.models.replay.as_ref().map(|recordings| recordings.goes_live);
    for ticket in tickets.iter().filter(|_| may_go_live != Some(false)).filter(is_paid) {
        let budget = run.plan.suite(ticket.trial).budget.trial;
        count += 1;
        each.extend((!each.contains(&budget)).then_some(budget));
    }
    let trials = match count {
        0 => return None,
        count if may_go_live.is_some() => format!("up to {count} of the trials may call"),
        1 => "1 trial calls".to_owned(),
        count => format!("{count} trials call"),
    };
    let whole = match run.models.meter.budget {
        budget if budget.is_set() => format!("the run's budget is {budget}"),
        _ => "the run has no budget (`budget.run` sets one)".into(),
    };
    let each = match each.iter().any(Budget::is_set) {
        true => format!(
            ", and a trial's is {}",
            Vec::from_iter(each.iter().map(Budget::to_string)).join(" or ")
        ),
        false => String::new(),
    };
    Some(format!("{trials} a real model; {whole}{each}"))
}
