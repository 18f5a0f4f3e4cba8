//! JUnit XML, within the size that CI systems accept.
//!
//! Room goes first to listing the tests, then to reasons, and last to outputs. If not even the list
//! fits, the last of the best results are counted in one test for each suite and status.

use std::collections::BTreeMap;
use std::io::{self, Write};

use proofmark_evidence::{Run, Status, StoredTrial, Totals, rfc3339};
use quick_xml::Writer;
use quick_xml::events::{BytesCData, BytesDecl, BytesEnd, BytesStart, Event};

use super::figures::{self, CostBasis};
use super::matrix::Labels;
use super::ownership::JUNIT_MARK;
use super::text::{clip, visible};
use super::transcript::model_in_words;
use super::warnings;
use crate::wording::{counted, scores};

/// GitLab refuses a file of 30 MB. The tests get this much, and the suites and their notes the rest.
const TEST_BYTES: usize = 28_000_000;
const NOTE_BYTES: usize = 1_000_000;

/// What reasons may take, however long the list of tests is.
const RESERVED_FOR_REASONS: usize = 2_000_000;

/// No text is cut shorter than this.
const LEAST_TEXT: usize = 16;

/// The markup of a test, of a result other than a pass, and of a reason or an output. Each is a
/// little more than is written.
const TEST_MARKUP: usize = 42;
const RESULT_MARKUP: usize = 54;
const TEXT_MARKUP: usize = 56;

/// The class of a test that stands for no one trial.
const OWN_NAME: &str = "proofmark";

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

/// Visits every test in order. It is called several times, so that no test has to be held.
type Tests<'a> = &'a dyn Fn(&mut dyn FnMut(&Test<'_>) -> io::Result<()>) -> io::Result<()>;

/// What the first pass keeps of a test.
struct Measured {
    /// Its place among the suites' names.
    suite: usize,
    status: Status,
    bare_bytes: usize,
    duration_ms: u64,
    has_reason: bool,
    has_output: bool,
    is_listed: bool,
}

/// Cuts texts, of which each is written `copies` times, to even shares of the room. Where a share
/// would say nothing, the first texts get it all.
#[derive(Clone, Copy)]
struct Share {
    room: usize,
    copies: usize,
    limit: usize,
}

pub(crate) fn write_run(run: &Run, file: &mut dyn Write) -> io::Result<()> {
    let basis = if CostBasis::of(run) == CostBasis::Recorded { "recorded " } else { "" };
    // The trials that a killed run never began have no test, and their absence must not look green.
    let caveat = run.caveat().filter(|_| run.planned > run.trials.len() as u64);
    let tests: Tests<'_> = &|visit| {
        run.trials.each().try_for_each(|trial| visit(&Test::of(&trial, basis)))?;
        caveat.iter().try_for_each(|reason| {
            visit(&Test::own(OWN_NAME, "the run finished", Status::Error, reason))
        })
    };
    // The first suite also has what is true of the whole run.
    let mut is_first = true;
    let note = |suite: &str| {
        let (mut text, mut lines) = (String::new(), Vec::new());
        if !(caveat.is_some() && suite == OWN_NAME) && std::mem::take(&mut is_first) {
            text.extend(figures::cost_note(run).map(|note| format!("{note}\n")));
            lines.extend(run.warnings.iter().cloned());
        }
        lines.extend(warnings::of_trials(run, |trial| trial.start.runtime == suite));
        text.extend(lines.iter().map(|line| format!("warning: {line}\n")));
        text
    };
    write_suites(tests, note, run.started_micros, file)
}

/// One flat suite for each distinct `suite`.
pub fn write(tests: Vec<Test<'_>>, unix_micros: i64, file: &mut dyn Write) -> io::Result<()> {
    write_suites(&|visit| tests.iter().try_for_each(visit), |_| String::new(), unix_micros, file)
}

/// `note` gives a suite's `system-err`.
fn write_suites(
    tests: Tests<'_>,
    mut note: impl FnMut(&str) -> String,
    unix_micros: i64,
    file: &mut dyn Write,
) -> io::Result<()> {
    let (suites, measured) = measure(tests)?;
    let listed = || measured.iter().filter(|test| test.is_listed);
    let each_listed = |visit: &mut dyn FnMut(&Test<'_>) -> io::Result<()>| {
        let mut places = measured.iter();
        tests(&mut |test| {
            if places.next().is_some_and(|it| it.is_listed) { visit(test) } else { Ok(()) }
        })
    };
    let room = TEST_BYTES - listed().map(|test| test.bare_bytes).sum::<usize>();
    // A reason is written twice, and an output once.
    let reasons = Share::new(room, listed().filter(|test| test.has_reason).count(), 2);
    let mut spent = reasons;
    if listed().any(|test| test.has_reason) {
        each_listed(&mut |test| {
            spent.cut(test.reason());
            Ok(())
        })?;
    }
    let outputs = Share::new(spent.room, listed().filter(|test| test.has_output).count(), 1);

    let mut xml = Writer::new(&mut *file);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("utf-8"), None)))?;
    let by_name: BTreeMap<&String, usize> = suites.iter().zip(0..).collect();
    let root = BytesStart::new("testsuites");
    xml.write_event(if suites.is_empty() { Event::Empty(root) } else { Event::Start(root) })?;
    for (id, (suite, place)) in by_name.into_iter().enumerate() {
        let mut unlisted = BTreeMap::<Status, usize>::new();
        for test in measured.iter().filter(|test| test.suite == place && !test.is_listed) {
            *unlisted.entry(test.status).or_default() += 1;
        }
        let own = listed().filter(|test| test.suite == place).map(|it| (it.status, it.duration_ms));
        let results = own.chain(unlisted.keys().map(|status| (*status, 0)));
        xml.write_event(Event::Start(suite_tag(id, suite, results, unix_micros)))?;
        let (mut reasons, mut outputs) = (reasons, outputs);
        each_listed(&mut |test| {
            let (reason, output) = (reasons.cut(test.reason()), outputs.cut(&test.output));
            if test.suite == suite { test.write(&reason, &output, &mut xml) } else { Ok(()) }
        })?;
        for (status, count) in unlisted {
            let name =
                format!("{suite}: {} with the status {status}", counted(count, "more trial"));
            let reason = "too many to list here; summary.json has each";
            Test::own(suite, &name, status, reason).write(reason, "", &mut xml)?;
        }
        let note = fitted(&note(suite), NOTE_BYTES / suites.len());
        if !note.is_empty() {
            write_text(BytesStart::new("system-err"), &note, &mut xml)?;
        }
        xml.write_event(Event::End(BytesEnd::new("testsuite")))?;
    }
    if !suites.is_empty() {
        xml.write_event(Event::End(BytesEnd::new("testsuites")))?;
    }
    file.write_all(JUNIT_MARK.as_bytes())
}

/// Returns the suites' names too. The tests that there is no room to list are marked, passes first.
fn measure(tests: Tests<'_>) -> io::Result<(Vec<String>, Vec<Measured>)> {
    let (mut suites, mut measured, mut reserved) = (Labels::default(), Vec::new(), 0);
    tests(&mut |test| {
        let has_reason = !test.reason().is_empty();
        if has_reason && reserved < RESERVED_FOR_REASONS {
            reserved += 2 * escaped_bytes(test.reason()) + TEXT_MARKUP;
        }
        measured.push(Measured {
            suite: suites.place(test.suite.into()),
            status: test.status,
            bare_bytes: test.bare_bytes(),
            duration_ms: test.duration_ms,
            has_reason,
            has_output: !test.output.is_empty(),
            is_listed: true,
        });
        Ok(())
    })?;
    let room = TEST_BYTES - reserved.min(RESERVED_FOR_REASONS);
    let mut needed: usize = measured.iter().map(|test| test.bare_bytes).sum();
    use Status::{Cancelled, Error, Fail, Pass, Timeout, Unsupported};
    for status in [Pass, Cancelled, Unsupported, Error, Timeout, Fail] {
        for test in measured.iter_mut().rev().filter(|test| test.status == status) {
            if needed > room {
                (needed, test.is_listed) = (needed - test.bare_bytes, false);
            }
        }
    }
    Ok((suites.ordered, measured))
}

/// `results` are the status and the duration of each of its tests.
fn suite_tag(
    id: usize,
    name: &str,
    results: impl Iterator<Item = (Status, u64)>,
    unix_micros: i64,
) -> BytesStart<'static> {
    let (mut totals, mut duration_ms) = (Totals::default(), 0_u64);
    for (status, own) in results {
        totals.add(status);
        duration_ms = duration_ms.saturating_add(own);
    }
    let (name, time) = (plain(name), rfc3339(unix_micros));
    BytesStart::new("testsuite").with_attributes([
        ("id", &*id.to_string()),
        ("name", &name),
        ("package", &format!("testsuite/{name}")),
        ("tests", &totals.trials().to_string()),
        ("errors", &totals.error.to_string()),
        ("failures", &(totals.fail + totals.timeout).to_string()),
        ("hostname", "localhost"),
        ("timestamp", &format!("{}Z", time.split('.').next().unwrap_or_default())),
        ("time", &seconds(duration_ms)),
    ])
}

fn seconds(milliseconds: u64) -> String {
    (milliseconds as f64 / 1000.0).to_string()
}

fn write_text(tag: BytesStart<'_>, text: &str, xml: &mut Writer<impl Write>) -> io::Result<()> {
    if text.is_empty() {
        return xml.write_event(Event::Empty(tag));
    }
    xml.write_event(Event::Start(tag.borrow()))?;
    BytesCData::escaped(text).try_for_each(|part| xml.write_event(Event::CData(part)))?;
    xml.write_event(Event::End(tag.to_end()))
}

impl<'a> Test<'a> {
    /// `basis` stands before its counts of tokens.
    fn of(trial: &'a StoredTrial, basis: &str) -> Self {
        let (start, end) = (&trial.start, &trial.end);
        let count =
            |tokens: Option<u64>| tokens.map_or("unknown".to_owned(), |tokens| tokens.to_string());
        let version = end.runtime_version.as_deref().unwrap_or("(version unknown)");
        let (input, output) = (count(end.usage.input_tokens), count(end.usage.output_tokens));
        let scores = if end.scores.is_empty() {
            String::new()
        } else {
            format!(", scores {}", scores(&end.scores))
        };
        Self {
            suite: &start.runtime,
            class: &start.suite,
            name: &trial.id,
            status: end.status,
            reason: end.reason.as_deref().unwrap_or_default(),
            output: format!(
                "{} {version}, {}, {basis}tokens in {input}, out {output}{scores}\n{}",
                start.backend,
                model_in_words(trial),
                end.output
            ),
            duration_ms: end.duration_ms,
        }
    }

    /// One that stands for no one trial.
    fn own(suite: &'a str, name: &'a str, status: Status, reason: &'a str) -> Self {
        Self { suite, class: OWN_NAME, name, status, reason, output: String::new(), duration_ms: 0 }
    }

    /// A pass has no place for a reason.
    fn reason(&self) -> &str {
        if self.status == Status::Pass { "" } else { self.reason }
    }

    /// What it takes with no reason and no output.
    fn bare_bytes(&self) -> usize {
        let result = if self.status == Status::Pass { 0 } else { RESULT_MARKUP };
        let names = escaped_bytes(&plain(self.name)) + escaped_bytes(&plain(self.class));
        TEST_MARKUP + result + names + seconds(self.duration_ms).len()
    }

    /// Writes the element, with a reason and an output that have been [`fitted`].
    fn write(&self, reason: &str, output: &str, xml: &mut Writer<impl Write>) -> io::Result<()> {
        let tag = BytesStart::new("testcase").with_attributes([
            ("name", &*plain(self.name)),
            ("time", &seconds(self.duration_ms)),
            ("classname", &plain(self.class)),
        ]);
        let result = match self.status {
            Status::Pass if output.is_empty() => return xml.write_event(Event::Empty(tag)),
            Status::Pass => None,
            Status::Fail | Status::Timeout => Some("failure"),
            Status::Error => Some("error"),
            Status::Unsupported | Status::Cancelled => Some("skipped"),
        };
        xml.write_event(Event::Start(tag.borrow()))?;
        if let Some(result) = result {
            let attributes = [("type", self.status.as_str()), ("message", reason)];
            write_text(BytesStart::new(result).with_attributes(attributes), reason, xml)?;
        }
        if !output.is_empty() {
            write_text(BytesStart::new("system-out"), output, xml)?;
        }
        xml.write_event(Event::End(tag.to_end()))
    }
}

impl Share {
    fn new(room: usize, texts: usize, copies: usize) -> Self {
        let limit = ((room / texts.max(1)).saturating_sub(TEXT_MARKUP) / copies).max(LEAST_TEXT);
        Self { room, copies, limit }
    }

    /// As much of the next text as is its share, which is taken from the room.
    fn cut(&mut self, text: &str) -> String {
        let text = fitted(text, self.limit);
        match self.room.checked_sub(self.copies * escaped_bytes(&text) + TEXT_MARKUP) {
            Some(left) if !text.is_empty() => {
                self.room = left;
                text
            }
            _ => String::new(),
        }
    }
}

/// Jenkins and GitLab would take `[[ATTACHMENT|path]]` as an order to publish that file.
fn plain(text: &str) -> String {
    visible(text).replace("[[ATTACHMENT|", "[ [ATTACHMENT|")
}

/// The most that a character takes, in an attribute or between `<![CDATA[` and `]]>`.
fn escaped_width(c: char) -> usize {
    match c {
        '>' => 13,
        '<' | '&' | '"' | '\'' | '\n' | '\t' => 6,
        _ => c.len_utf8(),
    }
}

fn escaped_bytes(text: &str) -> usize {
    text.chars().map(escaped_width).sum()
}

/// As much of the text as takes `limit` bytes once it is escaped, and a mark where it was cut.
fn fitted(text: &str, limit: usize) -> String {
    let text = plain(&clip(text, limit));
    let mut escaped_length = 0;
    let past_limit = text.char_indices().find(|(_, c)| {
        escaped_length += escaped_width(*c);
        escaped_length > limit
    });
    clip(&text, past_limit.map_or(text.len(), |(at, _)| at)).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The file for 200,000 tests, of which every `period`th fails.
    fn file_of(name: &str, period: usize) -> String {
        let names: Vec<String> = (0..200_000).map(|index| format!("{name}#{index}")).collect();
        let tests = names.iter().enumerate().map(|(index, name)| Test {
            suite: "builtin",
            class: "suite",
            name,
            status: if index % period == period - 1 { Status::Fail } else { Status::Pass },
            reason: "expected \"yes\"; got <no> & ]]> nothing more",
            output: "builtin 1.0.0, model scripted, tokens in 11, out 7\nno".into(),
            duration_ms: index as u64,
        });
        let mut file = Vec::new();
        write(tests.collect(), 0, &mut file).unwrap();
        assert!(file.len() < 30_000_000, "{}", file.len());
        String::from_utf8(file).unwrap()
    }

    #[test]
    fn two_hundred_thousand_trials_are_all_listed_within_the_limit() {
        let file = file_of("suite/case/no-tool/builtin/scripted", 2);
        assert_eq!(file.matches("<testcase ").count(), 200_000);
        assert_eq!(file.matches("<failure ").count(), 100_000);
    }

    #[test]
    fn where_the_names_alone_are_too_much_passes_are_counted_and_failures_keep_their_reasons() {
        let file = file_of(&"a-long-name".repeat(12), 100);
        assert_eq!(file.matches("nothing more]]></failure>").count(), 2000);
        let unlisted = 200_000 - (file.matches("<testcase ").count() - 1);
        assert!(file.contains(&format!("builtin: {unlisted} more trials with the status pass")));
    }
}
