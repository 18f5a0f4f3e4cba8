//! Makes a script of several lines stop at the first that fails.

use std::panic::catch_unwind;

use brush_parser::{Token, parse_tokens};

use super::line::{COMPOUNDS, MAX_CONSTRUCTS, may_redirect_input, options, tokenize};

/// Fails, under `set -e`, if the command before it did. Otherwise it changes nothing, not even `$?`.
const PASS_ON_STATUS: &str = "(exit $?); ";

/// The script under `set -e`, with its line numbers kept. One line is left as it is.
///
/// `set -e` alone forgives `! grep …` and `test … && …`, which are just what checks are made of,
/// so the status of each such line is passed on as a plain command's.
pub(crate) fn stop_at_first_failure(script: &str) -> String {
    if !script.trim().contains('\n') {
        return script.to_owned();
    }
    let has_document = script.contains("<<") && may_redirect_input(script, script);
    let tokens = if has_document { None } else { catch_unwind(|| tokenize(script)).ok().flatten() };
    let Some(tokens) = tokens else { return format!("set -e; {script}") };
    let mut between_lines = tokens.split(is_line_end).filter(|line| !line.is_empty());
    if between_lines.nth(1).is_none() {
        return script.to_owned();
    }
    let forgiven = forgiven_lines(&tokens);
    let mut strict = String::from("set -e; ");
    for (line, number) in script.split_inclusive('\n').zip(1..) {
        strict.push_str(line);
        if forgiven.contains(&number) {
            strict.push_str(PASS_ON_STATUS);
        }
    }
    strict
}

fn is_line_end(token: &Token) -> bool {
    matches!(token, Token::Operator(operator, _) if operator == "\n")
}

/// The numbers of the lines that end an outermost command with `!` or `&&` in it.
fn forgiven_lines(tokens: &[Token]) -> Vec<usize> {
    let (mut numbers, mut start) = (Vec::new(), 0);
    for (index, end) in tokens.iter().enumerate().filter(|(_, token)| is_line_end(token)) {
        let command = &tokens[start..=index];
        let words = || command.iter().map(Token::to_str);
        if words().filter(|word| COMPOUNDS.contains(word)).count() > MAX_CONSTRUCTS {
            break;
        }
        if catch_unwind(|| parse_tokens(command, &options()).is_ok()).unwrap_or(false) {
            if words().any(|word| word == "!" || word == "&&") {
                // The token of a line's end begins at the comment before it, and ends on the next line.
                numbers.push(end.location().end.line - 1);
            }
            start = index + 1;
        }
    }
    numbers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_exits_as_its_first_failing_line_does() {
        for (script, code) in [
            ("(exit 3)\ntrue\n", 3),
            ("! true # why\n\ntrue", 1),
            ("true\n\n# why\nfalse &&\n  true\ntrue", 1),
            ("false \\\n && true\ntrue", 1),
            ("cat <<E\n! a && b\nE\nfalse\ntrue", 1),
            ("if ! true\nthen false\nfi\n! false\ntrue && true\n", 0),
            ("case a in\nb) true && true;;\nesac\nf() {\n true && true\n}\nf", 0),
            ("false || true\ntrue", 0),
            ("set +e\n(exit 3) && true\n[ $? = 3 ]", 0),
            ("false; [ $? = 1 ] && echo 'one\nline'", 0),
        ] {
            let strict = stop_at_first_failure(script);
            let ran = std::process::Command::new("sh").args(["-c", &strict]).output().unwrap();
            assert_eq!(ran.status.code(), Some(code), "{strict}");
        }
    }
}
