//! `merge`, `push` and `pull`: runs that were made on other machines.

use proofmark_evidence::{GateTerms, Signer};

use crate::api::context::Context;
use crate::api::execute::Finished;
use crate::api::remote::Remote;
use crate::api::stored::{Sealed, read_sealed};
use crate::args::MergeArgs;
use crate::console;
use crate::exit::{Exit, Outcome, Stop};
use crate::printing::conclude;

/// Makes one run of a run's shards.
pub fn merge(args: &MergeArgs, context: &Context) -> Outcome {
    let results = &args.results;
    let signer = results.sign_key.as_deref().map(Signer::read).transpose()?;
    let inputs = read_inputs(args, context);
    // After the baseline is read, which may be among them, and before a refusal can leave them looking new.
    proofmark_report::render::clear(&results.out)?;
    let (mut shards, terms) = inputs?;
    let runs = std::mem::take(&mut shards.runs);
    let run = proofmark_engine::merge(
        runs,
        &context.store(),
        results.allow_unsupported,
        terms,
        signer.as_ref(),
    )?;
    conclude(&Finished::read(run, Some(&results.out))?, results, &context.env)
}

/// The shards, and the gate that the flags ask for.
fn read_inputs(args: &MergeArgs, context: &Context) -> Result<(Sealed, Option<GateTerms>), Stop> {
    let shards = Sealed::read(context, &args.runs, &mut console::warn)?;
    let first = &shards.runs[0].1.manifest;
    let allow_unsupported = args.results.allow_unsupported || first.allow_unsupported;
    let terms = args.gate.request().terms(
        context,
        &first.selection,
        allow_unsupported,
        &mut console::warn,
    )?;
    Ok((shards, terms))
}

/// Uploads a sealed run.
pub fn push(context: &Context, name: &str, address: &str) -> Outcome {
    let remote = Remote::open(address, &context.env)?;
    let (directory, run) = read_sealed(context, name)?;
    console::result(&remote.push(&directory, &run.id)?);
    Ok(Exit::Success)
}

/// Downloads the runs at an address into the store.
pub fn pull(context: &Context, address: &str) -> Outcome {
    for run in Remote::open(address, &context.env)?.pull(&context.store(), &mut console::warn)? {
        console::result(&run.path().display().to_string());
    }
    Ok(Exit::Success)
}
