//! No text hides a command from the shell's reader, and no value that is filled in becomes one.

#![no_main]

mod hook;

use proofmark_spec::shell::{read, wrapped};
use proofmark_spec::variables::{expand, interpolate};
use proofmark_spec::{Command, TurnVars};

/// It ends either kind of quotes, unless it is quoted well.
const HOSTILE: &str = r#"a'; ran "; ran \"#;

fn check_reading(text: &str) {
    let line = read(&format!("{text}\n\nrm x"));
    assert!(line.opaque || line.commands.last().is_some_and(|words| words == &["rm", "x"]));
    assert!(line.commands.iter().all(|words| !words.is_empty()));
    line.commands.iter().for_each(|words| drop(wrapped(words)));

    let quoted = read(&format!("a '{}'", text.replace('\'', r"'\''")));
    assert!(quoted.opaque || quoted.commands == [["a", text]]);
}

/// A script that is made to stop at its first failure keeps its text and its line numbers.
fn check_strictness(text: &str) {
    let strict = &Command::Shell(text.to_owned()).argv()[2];
    let bare = |script: &str| script.replace("(exit $?); ", "");
    assert!(bare(strict).ends_with(&bare(text)));
    assert_eq!(strict.matches('\n').count(), text.matches('\n').count());
}

/// A template's commands have as many words with one value as with another.
fn check_filling(text: &str) {
    let shape = |value: &str| {
        let vars = TurnVars([("x".to_owned(), value.into())].into_iter().collect());
        let argv = vars.argv(vec!["sh".into(), "-c".into(), format!(":; {text}")]).ok()?;
        let line = read(&argv[2]);
        (!line.opaque).then(|| Vec::from_iter(line.commands.iter().map(Vec::len)))
    };
    if text.contains("{{")
        && let (Some(plain), Some(hostile)) = (shape("v"), shape(HOSTILE))
    {
        assert_eq!(plain, hostile);
    }
    assert!(!TurnVars::is_used_in(text, "x") || text.contains('x'));
}

fn check_variables(text: &str) {
    let same = expand(text, |name| Some(format!("${{{name}}}")));
    assert!(same.unset.is_empty() && (same.text == text || text.contains(":-")));
    assert!(interpolate(text, |_| None).len() <= text.len());
    assert_eq!(interpolate(&text.replace('$', "$$"), |_| None), text);
}

libfuzzer_sys::fuzz_target!(init: hook::let_panics_unwind(), |text: &str| {
    check_reading(text);
    check_strictness(text);
    check_filling(text);
    check_variables(text);
    proofmark_grade::fuzz_script(text);
    proofmark_engine::fuzz_script(text);
});
