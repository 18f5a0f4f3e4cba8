//! `report.html`. The page gets its data as JSON and puts it in text nodes, so nothing that an
//! agent wrote is ever parsed as markup.
//!
//! The limits of `rows`, `spool` and `prompts` together keep the page under 20 MB.

mod details;
mod json;
mod overview;
mod prompts;
mod rows;
mod spool;
mod trial_details;

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use proofmark_evidence::Digest;
pub(crate) use trial_details::TrialDetails;

use self::json::embedded;
use crate::render::figures;
use crate::run_report::RunReport;

const STYLE: &str = concat!(include_str!("page.css"), include_str!("report.css"));
/// Each comes after those that it imports.
const MODULES: &str = concat!(
    include_str!("script/data.js"),
    include_str!("script/elements.js"),
    include_str!("script/address.js"),
    include_str!("script/answer.js"),
    include_str!("script/figures.js"),
    include_str!("script/cases.js"),
    include_str!("script/transcript.js"),
    include_str!("script/trial.js"),
    include_str!("script/dialog.js"),
    include_str!("script/page.js"),
);

pub(crate) fn write(
    report: &RunReport,
    trial_details: TrialDetails,
    page: &mut dyn Write,
) -> io::Result<()> {
    let script = script();
    let script_hash = BASE64_STANDARD.encode(Digest::of(script.as_bytes()).bytes());
    write!(
        page,
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{script_hash}'">
<link rel="icon" href="data:,">
<title>Proofmark</title>
<style>{STYLE}</style>
<body>
<noscript>This page needs JavaScript. The same results are in matrix.md.</noscript>
"#
    )?;
    let figures = figures::of(report);
    let listing = rows::write(report, &figures, page)?;
    let (cut, connections) = trial_details.write(page)?;
    let overview = embedded(&overview::of(report, figures, listing, cut, connections));
    write!(
        page,
        "<script type=\"application/json\" id=\"run\">{overview}</script>\n<script type=\"module\">{script}</script>\n</html>\n"
    )
}

/// The modules as one, since a page of one file has nothing to import from. So an import takes one
/// line, and no two modules may define the same name.
fn script() -> String {
    let lines = MODULES.lines().filter(|line| !line.starts_with("import "));
    lines.flat_map(|line| [line.strip_prefix("export ").unwrap_or(line), "\n"]).collect()
}
