//! JUnit XML.

use std::collections::BTreeMap;
use std::io::{self, Write};

use junit_report::{Duration, OffsetDateTime, Report, TestCaseBuilder, TestResult, TestSuite};
use proofmark_evidence::{Run, Status};

use super::text::{clip, visible};

/// GitLab refuses a file of 30 MB. This much goes to reasons and outputs, as escaped.
const TEXT_BUDGET: usize = 24_000_000;

/// What a test's tags and attributes take, beside its name.
const TEST_OVERHEAD: usize = 300;

/// One `testcase` element, as raw text.
pub struct Test<'a> {
    pub suite: &'a str,
    pub class: &'a str,
    /// Unique by itself, since GitLab keeps only one test of a name.
    pub name: &'a str,
    pub status: Status,
    pub reason: &'a str,
    pub output: String,
    pub duration_ms: u64,
}

pub(crate) fn write_run(run: &Run, file: &mut dyn Write) -> io::Result<()> {
    let tests = run.trials.iter().map(|trial| {
        let (start, end) = (&trial.start, &trial.end);
        let count =
            |tokens: Option<u64>| tokens.map_or("unknown".to_owned(), |tokens| tokens.to_string());
        let version = end.runtime_version.as_deref().unwrap_or("(version unknown)");
        let (input, output) = (count(end.usage.input_tokens), count(end.usage.output_tokens));
        Test {
            suite: &start.runtime,
            class: &start.suite,
            name: &trial.id,
            status: end.status,
            reason: end.reason.as_deref().unwrap_or_default(),
            output: format!(
                "{} {version}, model {}, tokens in {input}, out {output}\n{}",
                start.backend, end.model, end.output
            ),
            duration_ms: end.duration_ms,
        }
    });
    // The trials that a killed run never began have no test, and their absence must not look green.
    let caveat = run.caveat().filter(|_| run.planned > run.trials.len() as u64);
    let unfinished = caveat.as_deref().map(|reason| Test {
        suite: "proofmark",
        class: "proofmark",
        name: "the run finished",
        status: Status::Error,
        reason,
        output: String::new(),
        duration_ms: 0,
    });
    write(tests.chain(unfinished).collect(), run.started_micros, file)
}

/// One flat suite for each distinct `suite`.
pub fn write(tests: Vec<Test<'_>>, unix_micros: i64, file: &mut dyn Write) -> io::Result<()> {
    let fixed: usize =
        tests.iter().map(|test| test.name.len() + test.class.len() + TEST_OVERHEAD).sum();
    // A reason is written twice, and an output once.
    let share = (TEXT_BUDGET.saturating_sub(fixed) / tests.len().max(1) / 3).max(24);
    let time = OffsetDateTime::from_unix_timestamp(unix_micros / 1_000_000)
        .unwrap_or(OffsetDateTime::UNIX_EPOCH);
    let mut suites: BTreeMap<&str, TestSuite> = BTreeMap::new();
    for test in tests {
        let (name, duration) = (plain(test.name), Duration::milliseconds(test.duration_ms as i64));
        let (kind, reason) = (test.status.as_str(), fitted(test.reason, share));
        let mut case = match test.status {
            Status::Pass => TestCaseBuilder::success(&name, duration),
            Status::Fail | Status::Timeout => {
                TestCaseBuilder::failure(&name, duration, kind, &reason)
            }
            Status::Error => TestCaseBuilder::error(&name, duration, kind, &reason),
            Status::Unsupported | Status::Cancelled => {
                TestCaseBuilder::skipped_with_cause(&name, kind, &reason)
            }
        };
        case.set_classname(&plain(test.class)).set_trace(&for_cdata(&reason));
        case.set_system_out(&for_cdata(&fitted(&test.output, share)));
        let suite = suites.entry(test.suite).or_insert_with(|| TestSuite::new(&plain(test.suite)));
        suite.set_timestamp(time);
        let mut case = case.build();
        // The builder sets no text for a skipped test.
        if let TestResult::SkippedWithCause { cause, .. } = &mut case.result {
            *cause = Some(for_cdata(&reason));
        }
        suite.add_testcase(case);
    }
    let mut report = Report::new();
    report.add_testsuites(suites.into_values());
    report.write_xml(file).map_err(io::Error::other)
}

/// Jenkins and GitLab would take `[[ATTACHMENT|path]]` as an order to publish that file.
fn plain(text: &str) -> String {
    visible(text).replace("[[ATTACHMENT|", "[ [ATTACHMENT|")
}

/// As much of the text as takes `limit` bytes once it is escaped.
fn fitted(text: &str, limit: usize) -> String {
    let text = plain(&clip(text, limit));
    let mut escaped_length = 0;
    let past_limit = text.char_indices().find(|(_, c)| {
        escaped_length += if "<>&\"'\n\t".contains(*c) { 13 } else { c.len_utf8() };
        escaped_length > limit
    });
    clip(&text, past_limit.map_or(text.len(), |(at, _)| at)).into_owned()
}

/// The library writes text between `<![CDATA[` and `]]>` as it is.
fn for_cdata(text: &str) -> String {
    text.replace("]]>", "]]]]><![CDATA[>")
}
