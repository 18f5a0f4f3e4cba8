//! `history`.

use std::collections::HashSet;

use proofmark_report::history::Timeline;
use proofmark_report::render::blocks::{markdown_of, plain_of};
use proofmark_report::render::write_file;

use crate::api::archive::Archive;
use crate::api::context::Context;
use crate::args::{HistoryArgs, HistoryFormat};
use crate::console;
use crate::exit::{Exit, Outcome, Stop};
use crate::printing::ROWS_SHOWN;

/// The runs that a strip shows in a terminal.
const MARKS_SHOWN: usize = 40;

/// Follows each case over the sealed runs. One that does not verify is left out, and is exit 4.
pub fn history(args: &HistoryArgs, context: &Context) -> Outcome {
    let archive = Archive::open(context, args.address.as_deref(), &mut console::warn)?;
    let (mut records, mut exit) = (Vec::new(), Exit::Success);
    for record in archive.records() {
        match record {
            Ok(record) => records.push(record),
            Err(error) => {
                console::note(&format!("error: a run is left out: {error}"));
                exit = Exit::Evidence;
            }
        }
    }
    // A merge stands for its shards, and a run for its copies.
    let mut held: HashSet<&String> = records.iter().flat_map(|record| &record.shards).collect();
    let chosen = records.iter().filter(|record| {
        let is_labelled = args.label.iter().all(|label| label.is_among(&record.labels));
        record.is_of_suites && is_labelled && held.insert(&record.id)
    });
    let is_chosen = |suite: &str, case: &str| {
        let mut globs = args.case.iter();
        args.case.is_empty()
            || globs.any(|it| it.matches(case) || it.matches(&format!("{suite}/{case}")))
    };
    let timeline =
        Timeline::of(&Vec::from_iter(chosen), args.last.map_or(usize::MAX, Into::into), is_chosen);
    if timeline.runs.is_empty() {
        let which = match (args.case.is_empty(), args.label.is_empty()) {
            (true, true) => "",
            (true, false) => " with that label",
            (false, true) => " with that case",
            (false, false) => " with that case and label",
        };
        let message = format!("no sealed run{which} is in {}", archive.place());
        return Err(Stop { exit: if exit == Exit::Success { Exit::Usage } else { exit }, message });
    }
    match args.format {
        HistoryFormat::Json => console::json(&timeline),
        HistoryFormat::Table => console::result(&plain_of(
            &timeline.describe(ROWS_SHOWN, MARKS_SHOWN),
            console::width(),
        )),
        HistoryFormat::Markdown => {
            console::result(&markdown_of(&timeline.describe(usize::MAX, MARKS_SHOWN)))
        }
        HistoryFormat::Html => {
            let path = args.out.join("history.html");
            fs_err::create_dir_all(&args.out).map_err(proofmark_evidence::Error::from)?;
            write_file(&path, |page| timeline.write_page(page))?;
            console::result(&path.display().to_string());
        }
    }
    Ok(exit)
}
