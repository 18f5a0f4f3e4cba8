//! Task files, the harness format's own kind of suite.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::file::case::CaseFile;
use crate::file::check::CheckFile;
use crate::file::document::Document;
use crate::file::serde_helpers::List;
use crate::file::suite::SuiteFile;
use crate::json_ext::plain;
use crate::problem::Problem;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TaskFile {
    #[serde(default)]
    metadata: Option<Map<String, Value>>,
    #[serde(default)]
    variants: Value,
    tasks: Vec<Task>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Task {
    id: String,
    prompt: String,
    description: Option<String>,
    split: Option<String>,
    #[serde(default)]
    tags: List<String>,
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
        description: task.description,
        tags: List(task.split.into_iter().chain(task.tags.0).collect()),
        checks: task.expect_contains.0.into_iter().map(CheckFile::OutputContains).collect(),
        ..CaseFile::default()
    };
    let text = |key: &str| metadata.as_ref()?.get(key).filter(|value| !value.is_null()).map(plain);
    Ok(SuiteFile {
        name: text("id"),
        description: text("description"),
        cases: tasks.into_iter().map(case).collect(),
        ..SuiteFile::default()
    })
}
