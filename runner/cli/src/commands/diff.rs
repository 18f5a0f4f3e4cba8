//! `diff`.

use proofmark_evidence::{Run, RunDir, StoredTrial};
use proofmark_report::render::text::markdown;

use crate::api::context::Context;
use crate::api::stored::{find, find_trial};
use crate::args::{DiffArgs, Format};
use crate::console;
use crate::exit::{Exit, Outcome, Stop};
use crate::wire_diff::WireDiff;

/// Prints how two trials' requests differ.
pub fn diff(args: &DiffArgs, context: &Context) -> Outcome {
    let (before, after) = (Named::read(&args.before, context)?, Named::read(&args.after, context)?);
    let (then, now) = match (before.trial()?, after.trial()?) {
        (Some(then), Some(now)) => (then, now),
        (Some(then), None) => (then, after.partner(then)?),
        (None, Some(now)) => (before.partner(now)?, now),
        (None, None) => {
            return Err(Stop::usage("both runs have several trials; name one, as RUN:TRIAL"));
        }
    };
    let sides = [(&before.directory, &before.run, then), (&after.directory, &after.run, now)];
    let diff = WireDiff::of(sides, args.request)?;
    if args.format == Format::Json {
        console::json(&diff);
        return Ok(Exit::Success);
    }
    let parts = diff.changes.iter().map(|it| format!("\n{}, {}:\n{}", it.part, it.change, it.diff));
    let text = format!("--- {}\n+++ {}\n{}", diff.before, diff.after, String::from_iter(parts));
    console::result(&match args.format {
        // An indented block is text, whatever fences it holds.
        Format::Markdown => format!(
            "    {}\n\n{}",
            text.trim_end().replace('\n', "\n    "),
            markdown(&diff.summary())
        ),
        _ => format!("{text}\n{}", diff.summary()),
    });
    Ok(Exit::Success)
}

/// A run, and perhaps the name of one of its trials.
struct Named<'a> {
    directory: RunDir,
    run: Run,
    trial: Option<&'a str>,
}

impl<'a> Named<'a> {
    /// Both a run's name and a trial's may hold a colon, so each reading is tried.
    fn read(text: &'a str, context: &Context) -> Result<Self, Stop> {
        let splits = text.rmatch_indices(':').map(|(at, _)| (&text[..at], Some(&text[at + 1..])));
        let readings = [(text, None)].into_iter().chain(splits).filter(|(run, _)| *run != "s3");
        let mut refusal = None;
        for (name, trial) in readings.chain([("latest", Some(text))]) {
            match find(context, name, &mut console::warn) {
                Ok(directory) => return Ok(Self { run: Run::read(&directory)?, directory, trial }),
                Err(stop) if stop.exit == Exit::Usage => refusal = refusal.or(Some(stop)),
                Err(stop) => return Err(stop),
            }
        }
        Err(refusal.expect("one reading was tried"))
    }

    fn trial(&self) -> Result<Option<&StoredTrial>, Stop> {
        match (self.trial, &self.run.trials[..]) {
            (Some(name), _) => find_trial(&self.run, name).map(Some),
            (None, [only]) => Ok(Some(only)),
            (None, _) => Ok(None),
        }
    }

    fn partner(&self, other: &StoredTrial) -> Result<&StoredTrial, Stop> {
        find_trial(&self.run, &other.id).or_else(|_| find_trial(&self.run, &other.start.case))
    }
}
