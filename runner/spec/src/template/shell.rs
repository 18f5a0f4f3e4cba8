//! Fills commands. Each value is quoted for the place where it lands, and a place that quotes do
//! not protect is refused.

use std::sync::LazyLock;

use regex::Regex;

use super::{Template, Vars};

const SHELLS: [&str; 9] = ["sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "su", "runuser"];
/// Commands that read their arguments as shell text, or as arithmetic that can run it.
const EVALUATORS: [&str; 6] = ["eval", "trap", "alias", "let", "ssh", "watch"];
/// What may stand before a command's name.
const PREFIXES: [&str; 12] =
    ["if", "then", "elif", "else", "while", "until", "do", "!", "{", "command", "exec", "time"];

static INTO_A_SHELL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[^|]\|\s*(\S*/)?(ba|da|z|k)?sh(\s+-[a-bd-z]+)*\s*($|[;&|)\n])")
        .expect("a valid pattern")
});
static ARITHMETIC_TEST: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[\[[^\]]*\s-(eq|ne|lt|le|gt|ge|v)\s").expect("a valid pattern"));

impl Vars<'_> {
    /// Quotes each value for the place in the shell string where it lands.
    pub fn fill_shell(&self, text: &mut String) -> Result<(), String> {
        let template = Template::parse(text)?;
        // With a letter for each value, so that no row's content changes how the text is read.
        let whole = template.render(|_, _| Ok("x".into()))?;
        let mut offset = 0;
        *text = template.render(|index, expression| {
            offset += template.parts[index].0.len() + 1;
            let inside_single = self.text(expression)?.replace('\'', r"'\''");
            match quoting_between(&whole[..offset - 1], &whole[offset..]) {
                Ok(Quoting::None) => Ok(format!("'{inside_single}'")),
                Ok(Quoting::Single) => Ok(inside_single),
                Ok(Quoting::Double) => Ok(format!("\"'{inside_single}'\"")),
                Err(place) => Err(format!(
                    "a value cannot be quoted safely {place}; pass it as an argument, as in sh -c 'echo \"$1\"' sh {{{{ {expression} }}}}, or put it in `files`"
                )),
            }
        })?;
        Ok(())
    }

    /// Fills a script that is handed to a shell. One that is a lone value is meant to be run.
    pub fn fill_script(&self, text: &mut String) -> Result<(), String> {
        match Template::parse(text)?.lone_expression() {
            Some(_) => self.fill(text),
            None => self.fill_shell(text),
        }
    }

    /// Fills a program's arguments, one of which may be a shell's script.
    pub fn fill_argv(&self, items: &mut [String]) -> Result<(), String> {
        for index in 0..items.len() {
            match awaits_script(&items[..index]) {
                true => self.fill_script(&mut items[index])?,
                false => self.fill(&mut items[index])?,
            }
        }
        Ok(())
    }
}

/// Whether these words end with a shell and its options, `-c` among them.
fn awaits_script(words: &[String]) -> bool {
    let is_shell = |word: &String| SHELLS.contains(&word.rsplit('/').next().unwrap_or_default());
    let has_c = |word: &String| {
        word == "--command"
            || (word.starts_with('-') && !word.starts_with("--") && word.contains('c'))
    };
    (0..words.len()).filter(|at| is_shell(&words[*at])).any(|shell| {
        let Some(flag) = words[shell..].iter().position(has_c) else { return false };
        let is_option = |word: &String| word.starts_with(['-', '+']);
        let takes_name = |word: &String| is_option(word) && word.ends_with(['o', 'O']);
        words[shell + flag..].windows(2).all(|pair| is_option(&pair[1]) || takes_name(&pair[0]))
    })
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Quoting {
    #[default]
    None,
    Single,
    Double,
}

/// The command being read at one depth of parentheses.
#[derive(Default)]
struct Frame {
    quoting: Quoting,
    /// Its words so far, without their quotes.
    words: Vec<String>,
    /// The word being read; `None` between words.
    word: Option<String>,
}

impl Frame {
    fn extend_word(&mut self, c: Option<char>) {
        self.word.get_or_insert_default().extend(c);
    }

    fn end_word(&mut self) {
        let is_prefix = |word: &String| self.words.is_empty() && PREFIXES.contains(&word.as_str());
        let word = self.word.take().filter(|word| !is_prefix(word));
        self.words.extend(word);
    }

    /// Whether the word being read will be read as shell text a second time.
    fn is_read_again(&self) -> bool {
        self.words.first().is_some_and(|name| EVALUATORS.contains(&name.as_str()))
            || awaits_script(&self.words)
    }

    /// Whether a value here is all that is read again, as in `sh -c {{ command }}`.
    fn is_lone_script(&self, after: &str) -> bool {
        let rest = match self.quoting {
            Quoting::None => Some(after),
            Quoting::Single => after.strip_prefix('\''),
            Quoting::Double => after.strip_prefix('"'),
        };
        (self.words == ["eval"] || awaits_script(&self.words))
            && self.word.as_ref().is_none_or(String::is_empty)
            && rest.is_some_and(|rest| rest.chars().next().is_none_or(|c| " \t\n;&|)".contains(c)))
    }
}

/// The quoting in force between two pieces of shell text, or the kind of place that it is if
/// quotes do not protect a value there.
fn quoting_between(before: &str, after: &str) -> Result<Quoting, &'static str> {
    let frames = read(before)?;
    let (innermost, outer) = frames.split_last().expect("the line's own frame stays");
    let is_read_again = innermost.is_read_again() && !innermost.is_lone_script(after);
    if is_read_again
        || outer.iter().any(Frame::is_read_again)
        || INTO_A_SHELL.is_match(&format!("x{after}"))
    {
        return Err("in text that a shell reads again");
    }
    if let Some(open) = before.rfind("[[").filter(|open| !before[*open..].contains("]]"))
        && ARITHMETIC_TEST
            .find(&format!("{}x{after}", &before[open..]))
            .is_some_and(|test| test.start() == 0)
    {
        return Err("in an arithmetic test");
    }
    Ok(innermost.quoting)
}

/// One frame for the line, and one for each parenthesis that is open at the end of the text.
fn read(text: &str) -> Result<Vec<Frame>, &'static str> {
    let mut open = vec![Frame::default()];
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        let (here, depth) = (&text[at..], open.len());
        let frame = &mut open[depth - 1];
        match (frame.quoting, c) {
            (Quoting::Single, '\'') | (Quoting::Double, '"') => frame.quoting = Quoting::None,
            (Quoting::Single, _) => frame.extend_word(Some(c)),
            (_, '\\') => match chars.next().ok_or("after a backslash")? {
                (_, '\n') => {}
                (_, escaped) => frame.extend_word(Some(escaped)),
            },
            (_, '`') => return Err("after a backtick"),
            (_, '$') if here == "$" || here.starts_with("$((") || here.starts_with("$[") => {
                return Err("after `$` or arithmetic");
            }
            (_, '$') if here.starts_with("${") => {
                let (inside, _) = here[2..].split_once('}').ok_or("inside `${…}`")?;
                if inside.contains(['{', '(', '\'', '"', '`', '\\']) {
                    return Err("in or after a `${…}` that holds quotes or another expansion");
                }
                chars.find(|(_, c)| *c == '}');
                frame.extend_word(Some(c));
            }
            (_, '$') if here.starts_with("$(") => {
                chars.next();
                frame.extend_word(Some(c));
                open.push(Frame::default());
            }
            (Quoting::Double, _) => frame.extend_word(Some(c)),
            (_, '$') if here.starts_with("$'") => return Err("after `$'`"),
            (_, '<') if here.starts_with("<<") => return Err("in or after a here-document"),
            (_, '(') if here.starts_with("((") => return Err("after `$` or arithmetic"),
            (_, '#') if frame.word.is_none() => {
                chars.find(|(_, c)| *c == '\n').ok_or("in a comment")?;
                frame.words.clear();
            }
            (_, '\'' | '"') => {
                frame.quoting = if c == '"' { Quoting::Double } else { Quoting::Single };
                frame.extend_word(None);
            }
            (_, '(') => {
                frame.end_word();
                open.push(Frame::default());
            }
            (_, ')') if depth > 1 => drop(open.pop()),
            (_, ' ' | '\t') => {
                frame.end_word();
                // Its patterns end with a `)` that closes nothing.
                if depth > 1 && frame.words == ["case"] {
                    return Err("in or after a `case` between parentheses");
                }
            }
            (_, '&') if text[..at].ends_with(['<', '>']) => {}
            (_, ';' | '&' | '|' | '\n' | ')') => *frame = Frame::default(),
            _ => frame.extend_word(Some(c)),
        }
    }
    Ok(open)
}

#[cfg(test)]
mod tests {
    use serde_json::Map;

    use super::*;

    fn shell(template: &str, value: &str) -> Result<String, String> {
        let vars = Map::from_iter([("x".to_owned(), value.into())]);
        let mut text = template.to_owned();
        Vars(&vars).fill_shell(&mut text).map(|()| text)
    }

    #[test]
    fn a_value_reaches_the_shell_unchanged_in_any_quoting() {
        let value = "a'b\"c $(echo ran) `echo ran` {{ x }} \\ {# ;";
        for template in [
            "printf %s {{ x }}",
            "printf %s '{{ x }}'",
            "printf %s \"${NO:-}{{ x }}\"",
            "printf %s \"$(printf %s \"{{ x }}\")\"",
            "sh -ec 'printf %s \"$1\"' sh {{ x }}",
            "eval : ; case a in a) printf %s {{ x }};; esac",
        ] {
            let script = shell(template, value).unwrap();
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), value, "{template}");
        }
    }

    #[test]
    fn places_that_quotes_do_not_protect_are_refused() {
        for template in [
            "cat <<E\n{{ x }}\nE",
            "echo `{{ x }}`",
            "echo $(({{ x }}))",
            "# {{ x }}",
            "\\{{ x }}",
            "env A=1 /bin/bash -o pipefail -lc 'echo {{ x }}'",
            "bash -c -o pipefail 'echo {{ x }}'",
            "sh -c \"$(echo {{ x }})\"",
            "if eval echo {{ x }}; then :; fi",
            "echo echo {{ x }} | sh",
            "[[ {{ x }} -eq 1 ]]",
        ] {
            assert!(shell(template, "v").unwrap_err().contains("cannot be quoted"), "{template}");
        }
    }
}
