//! Commands that read a stored run.

use std::path::Path;

use proofmark_evidence::{Error, PublicKey, Scan, scan};
use proofmark_report::render;

use crate::api::context::Context;
use crate::api::stored::require_seal;
use crate::args::Format;
use crate::console;
use crate::exit::{Exit, Outcome};
use crate::printing::print_stored_run;

/// Writes a stored run's reports again.
pub fn report(context: &Context, name: &str, out: &Path, format: Format) -> Outcome {
    let directory = context.store().find(name)?;
    render::clear(out)?;
    print_stored_run(&render::write_all(&directory, out)?, format);
    console::note(&format!("reports: {}", out.display()));
    Ok(Exit::Success)
}

/// Checks a run's chain, blobs and seal, and its signature if there is a key.
pub fn verify(context: &Context, name: &str, public_key: Option<&Path>) -> Outcome {
    let (directory, key) =
        (context.store().find(name)?, public_key.map(PublicKey::read).transpose()?);
    let scanned = scan(&directory, |event| {
        // No other command could read a run whose manifest is unreadable.
        if event.seq == 0 {
            event.payload(&directory.blobs())?;
        }
        Ok::<_, Error>(())
    })?;
    require_seal(&scanned)?;
    let signature = match key {
        Some(key) => key.check(&directory).map(|()| "signed by that key")?,
        None if directory.signature_path().exists() => {
            "its signature was not checked; pass --public-key"
        }
        None => "unsigned",
    };
    let Scan { run, events, totals, head, .. } = scanned;
    console::result(&format!(
        "run {run} verifies: {events} events, {totals}\nhead {head}\n{signature}"
    ));
    Ok(Exit::Success)
}
