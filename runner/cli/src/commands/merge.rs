//! `merge`, `push` and `pull`: runs that were made on other machines.

use std::path::Path;

use proofmark_evidence::{Error, Run, RunDir, Signer, Store};
use proofmark_report::gate::Selection;
use serde_json::json;
use tempfile::TempDir;

use super::evidence::read_sealed;
use crate::args::MergeArgs;
use crate::console;
use crate::exit::{Exit, Outcome, Stop};
use crate::remote::Remote;

/// Runs that have been verified.
pub struct Sealed {
    pub runs: Vec<(RunDir, Run)>,
    /// Holds those that were downloaded, which the store does not keep.
    _downloads: Vec<TempDir>,
}

impl Sealed {
    pub fn read(names: &[String], store: &Path) -> Result<Self, Stop> {
        let mut sealed = Self { runs: Vec::new(), _downloads: Vec::new() };
        for name in names {
            if !name.contains("://") {
                sealed.runs.push(read_sealed(store, name)?);
                continue;
            }
            let download = TempDir::new().map_err(Error::io(&std::env::temp_dir()))?;
            for directory in Remote::open(name)?.pull(&Store::new(download.path()))? {
                let run = Run::read(&directory)?;
                sealed.runs.push((directory, run));
            }
            sealed._downloads.push(download);
        }
        Ok(sealed)
    }
}

pub fn merge(args: &MergeArgs, store: &Path) -> Outcome {
    let signer = args.results.sign_key.as_deref().map(Signer::read).transpose()?;
    let shards = Sealed::read(&args.runs, store);
    let terms = shards.as_ref().ok().map(|shards| {
        let first = &shards.runs[0].1;
        let allow_unsupported =
            args.results.allow_unsupported || first.options["allow_unsupported"] == true;
        super::gate::terms(&args.gate, store, &Selection::of(first), allow_unsupported)
            .map(|terms| (terms, allow_unsupported))
    });
    // After the baseline is read, which may be among them, and before a refusal can leave them looking new.
    proofmark_report::clear(&args.results.out)?;
    let mut shards = shards?;
    let (terms, allow_unsupported) = terms.expect("the shards were read")?;
    let mut options = json!({"allow_unsupported": allow_unsupported});
    if let Some(terms) = terms {
        options["gate"] = json!(terms);
    }
    let run = proofmark_engine::merge(
        std::mem::take(&mut shards.runs),
        &Store::new(store),
        options,
        signer.as_ref(),
    )?;
    super::run::conclude(&run, false, allow_unsupported, &args.results)
}

pub fn push(store: &Path, name: &str, address: &str) -> Outcome {
    let remote = Remote::open(address)?;
    let (directory, run) = read_sealed(store, name)?;
    console::result(&remote.push(&directory, &run.id)?);
    Ok(Exit::Success)
}

pub fn pull(store: &Path, address: &str) -> Outcome {
    for run in Remote::open(address)?.pull(&Store::new(store))? {
        console::result(&run.path().display().to_string());
    }
    Ok(Exit::Success)
}
