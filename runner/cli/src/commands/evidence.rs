//! `report`, `verify` and `audit`: what a stored run says, and whether to believe it.

use std::path::{Path, PathBuf};

use proofmark_evidence::{Error, PublicKey, RunDir, Scan, scan};
use proofmark_report::render;
use proofmark_report::render::audit::Audit;

use crate::api::context::Context;
use crate::api::stored::{find, require_seal};
use crate::args::{Format, VerifyArgs};
use crate::console;
use crate::exit::{Exit, Outcome, Stop};
use crate::printing::{print_stored_run, print_table};

/// Writes a stored run's reports again.
pub fn report(context: &Context, name: &str, out: &Path, format: Format) -> Outcome {
    let directory = find(context, name, &mut console::warn)?;
    render::clear(out)?;
    print_stored_run(&render::write_all(&directory, out)?, format, false);
    console::note(&format!("reports: {}", out.display()));
    Ok(Exit::Success)
}

/// Checks a run's chain, blobs and seal, its signature, and any reports.
pub fn verify(args: &VerifyArgs, context: &Context) -> Outcome {
    let directory = find(context, &args.run, &mut console::warn)?;
    let key = args.public_key.as_deref().map(PublicKey::read).transpose()?;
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
    let reports =
        args.reports.as_deref().map(|it| check_reports(&directory, it, context)).transpose()?;
    let Scan { run, events, totals, head, .. } = scanned;
    console::result(&format!(
        "run {run} verifies: {events} events, {totals}\nhead {head}\n{signature}"
    ));
    if let Some(names) = reports {
        console::result(&format!("these reports come from it: {}", names.join(", ")));
    }
    Ok(Exit::Success)
}

/// Verifies a run, and prints what an auditor asks of it.
pub fn audit(args: &VerifyArgs, format: Format, context: &Context) -> Outcome {
    let directory = find(context, &args.run, &mut console::warn)?;
    let key = args.public_key.as_deref().map(PublicKey::read).transpose()?;
    let mut audit = Audit::of(&directory)?;
    let signature = signer(&directory, key).map_err(Stop::from);
    let reports = args.reports.clone().or_else(|| reports_beside(&directory, &audit));
    let reports = reports.map(|it| check_reports(&directory, &it, context)).transpose();
    audit.signature = signature.as_ref().map_or("NOT VALID".into(), String::clone);
    audit.reports = match &reports {
        Ok(Some(names)) => format!("from this evidence: {}", names.join(", ")),
        Ok(None) => "not checked; pass --reports DIR".into(),
        Err(_) => "NOT FROM THIS EVIDENCE".into(),
    };
    if format == Format::Json {
        console::json(&audit)
    } else {
        print_table(&audit.table(), format)
    }
    signature.and(reports).map(|_| if audit.sealed { Exit::Success } else { Exit::Evidence })
}

/// Who signed a run. The key that it carries proves nothing until someone vouches for it.
fn signer(run: &RunDir, trusted: Option<PublicKey>) -> Result<String, Error> {
    if let Some(key) = trusted {
        key.check(run).map(|()| format!("valid, by the key that you gave, {}", key.id()))
    } else if !run.signature_path().exists() {
        Ok("none".into())
    } else if let Ok(key) = PublicKey::read(&run.key_path()) {
        let advice = "which the run itself supplies; pass --public-key to trust it";
        key.check(run).map(|()| format!("by the key {}, {advice}", key.id()))
    } else {
        Ok("by an unknown key; pass --public-key to check it".into())
    }
}

/// The reports in the run's own store, unless they are of another run there, or of another release.
fn reports_beside(run: &RunDir, audit: &Audit) -> Option<PathBuf> {
    let runs = run.path().parent()?;
    let reports = runs.parent()?.join("reports");
    let is_its = match render::run_of_summary(&reports.join("summary.json")) {
        Some(id) => id == audit.run || !runs.join(id).is_dir(),
        None => reports.join("junit.xml").exists(),
    };
    let is_ours = audit.provenance.is_some() && audit.runner_version == env!("CARGO_PKG_VERSION");
    (is_its && is_ours).then_some(reports)
}

fn check_reports(
    run: &RunDir,
    reports: &Path,
    context: &Context,
) -> Result<Vec<&'static str>, Stop> {
    let temporary = context.env.temporary();
    let scratch = tempfile::tempdir_in(temporary).map_err(Error::io(temporary))?;
    Ok(render::check_reports(run, reports, scratch.path())?)
}
