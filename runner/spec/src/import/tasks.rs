//! Task files, the harness format's own kind of suite.

use serde::Deserialize;
use serde_json::Value;

use crate::file::case::CaseFile;
use crate::file::check::CheckFile;
use crate::file::document::Document;
use crate::file::serde_helpers::List;
use crate::file::suite::SuiteFile;
use crate::problem::Problem;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TaskFile {
    #[serde(default)]
    metadata: Value,
    #[serde(default)]
    variants: Value,
    tasks: Vec<Task>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Task {
    id: String,
    prompt: String,
    split: Option<String>,
    #[serde(default)]
    expect_contains: List<String>,
}

pub(crate) fn read(document: &Document, warnings: &mut Vec<Problem>) -> Result<SuiteFile, Problem> {
    let TaskFile { metadata, variants, tasks } = document.parse()?;
    if !variants.is_null() {
        warnings.push(
            document.problem("variants", "variants are not run; name each harness with --harness"),
        );
    }
    let case = |task: Task| CaseFile {
        id: task.id,
        prompt: Some(task.prompt),
        tags: List(task.split.into_iter().collect()),
        checks: task.expect_contains.0.into_iter().map(CheckFile::OutputContains).collect(),
        ..CaseFile::default()
    };
    let text = |key: &str| metadata[key].as_str().map(str::to_owned);
    Ok(SuiteFile {
        name: text("id"),
        description: text("description"),
        cases: tasks.into_iter().map(case).collect(),
        ..SuiteFile::default()
    })
}
