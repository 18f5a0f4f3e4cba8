//! Removes the last run's reports before a command that makes a run can be refused, so that CI
//! cannot publish them as this one's.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use clap::CommandFactory;
use proofmark_evidence::Error;
use proofmark_report::render;

use crate::args::{Cli, Command};

/// Removes the reports that the command would replace, but never its own baseline.
pub fn withdraw(command: &Command) -> Result<(), Error> {
    let (results, baseline) = match command {
        Command::Run(args) if !args.common.dry_run => {
            (&args.common.results, args.gate.request().baseline)
        }
        Command::Probe(args) if !args.common.dry_run => {
            (&args.common.results, args.baseline.clone())
        }
        Command::Merge(args) => (&args.results, args.gate.request().baseline),
        Command::Regrade(args) => (&args.results, None),
        Command::Rerun(args) => (&args.results, None),
        // It replaces two of a run's files, and may read one of them.
        Command::Matrix { out, .. } => {
            return render::withdraw(out, Some(&out.join("probes.json")));
        }
        _ => return Ok(()),
    };
    render::withdraw(&results.out, baseline.as_deref().map(Path::new))?;
    match command {
        Command::Probe(_) => render::require_room_for_probes(&results.out),
        _ => Ok(()),
    }
}

/// As [`withdraw`], for arguments that the parser refused. It stops at the first mistake, so the
/// options are looked for here.
pub fn withdraw_unparsed(words: &[OsString]) -> Result<(), Error> {
    let grammar = Cli::command();
    let parsed = grammar.clone().ignore_errors(true).try_get_matches_from(words).ok();
    let name = parsed.as_ref().and_then(|parsed| parsed.subcommand_name()).unwrap_or_default();
    let makes_run = ["run", "probe", "merge", "regrade", "rerun"].contains(&name);
    if !makes_run || words.iter().any(|word| word == "--dry-run") {
        return Ok(());
    }
    let default = || {
        let mut options = grammar.find_subcommand(name)?.get_arguments();
        let out = options.find(|option| option.get_id() == "out")?;
        out.get_default_values().first().map(Path::new)
    };
    match value_of("--out", words).or_else(default) {
        Some(out) => render::withdraw(out, value_of("--baseline", words)),
        None => Ok(()),
    }
}

/// The value in `OPTION VALUE` or `OPTION=VALUE`.
fn value_of<'a>(option: &str, words: &'a [OsString]) -> Option<&'a Path> {
    words.iter().enumerate().find_map(|(place, word)| {
        match word.as_bytes().strip_prefix(option.as_bytes())? {
            [] => words.get(place + 1).map(Path::new),
            [b'=', value @ ..] => Some(Path::new(OsStr::from_bytes(value))),
            _ => None,
        }
    })
}
