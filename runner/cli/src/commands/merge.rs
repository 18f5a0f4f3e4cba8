//! `merge`, `push` and `pull`: runs that were made on other machines.

use proofmark_evidence::{GateTerms, Recent, Run, RunDir, Selection, Signer};
use proofmark_report::gate::Results;

use crate::api::archive::split_name;
use crate::api::context::Context;
use crate::api::execute::Finished;
use crate::api::gate::{Subject, fit_to_results};
use crate::api::remote::Remote;
use crate::api::stored::{find, find_all, lasting_name, read_sealed};
use crate::args::MergeArgs;
use crate::console;
use crate::exit::{Exit, Outcome, Stop};
use crate::printing::conclude;

type Shards = Vec<(RunDir, Run)>;

/// Makes one run of a run's shards.
pub fn merge(args: &MergeArgs, context: &Context) -> Outcome {
    let results = &args.results;
    let signer = results.sign_key.as_deref().map(Signer::read).transpose()?;
    args.gate.request().check_reports(&results.out)?;
    let inputs = read_inputs(args, context);
    // Before a refusal can leave an earlier run's reports looking new.
    proofmark_report::render::clear(&results.out)?;
    let (runs, terms) = inputs?;
    let run = proofmark_engine::merge(
        runs,
        &context.store(),
        results.allow_unsupported,
        terms,
        results.labels(),
        signer.as_ref(),
    )?;
    conclude(&Finished::read(run, Some(&results.out))?, results, &context.env)
}

/// The shards, and their gate with the flags laid over it.
fn read_inputs(args: &MergeArgs, context: &Context) -> Result<(Shards, Option<GateTerms>), Stop> {
    let mut shards = Vec::new();
    for name in &args.runs {
        for directory in find_all(context, name, &mut console::warn)? {
            shards.push(read_sealed(directory)?);
        }
    }
    let first = &shards[0].1.manifest;
    let allow_unsupported = args.results.allow_unsupported || first.allow_unsupported;
    let runs = || shards.iter().map(|(_, run)| run);
    let stored: Vec<&GateTerms> = runs().filter_map(|run| run.manifest.gate.as_ref()).collect();
    let mut terms = args.gate.request().terms_of_merge(
        context,
        &Subject {
            selection: &Selection { shard: None, ..first.selection.clone() },
            suites: runs().flat_map(|run| &run.trials).map(|trial| &*trial.start.suite).collect(),
            run: None,
        },
        &stored,
        allow_unsupported,
        &mut console::warn,
    )?;
    // The shards' own baseline was fitted where they ran, beside their suites.
    if let (Some(terms), Some(_)) = (&mut terms, &args.gate.baseline) {
        fit_to_results(terms, &runs().map(Results::of_run).collect::<Vec<_>>(), context)?;
    }
    Ok((shards, terms))
}

/// Uploads a sealed run.
pub fn push(context: &Context, name: &str, address: &str) -> Outcome {
    let remote = Remote::open(address, &context.env)?;
    let (directory, run) = read_sealed(context.store().find(name)?)?;
    console::result(&remote.push(&directory, &run.id)?);
    Ok(Exit::Success)
}

/// Downloads the runs at an address into the store.
pub fn pull(context: &Context, address: &str) -> Outcome {
    let warn = &mut console::warn;
    let word = split_name(address).1;
    let address = match Recent::parse_one(word)?.filter(|_| word != "latest") {
        Some(_) => lasting_name(context, address, &find(context, address, warn)?),
        None => address.to_owned(),
    };
    let remote = Remote::open(&address, &context.env)?;
    for run in remote.require(warn)? {
        let received = context.store().receive(|into| remote.fetch(&run, into))?;
        console::result(&received.path().display().to_string());
    }
    Ok(Exit::Success)
}
