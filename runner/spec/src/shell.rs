//! Just enough of the shell's grammar to say which commands a line would run.

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Line {
    /// Each simple command, as words with their quoting removed.
    pub commands: Vec<Vec<String>>,
    /// The line does something that its words do not show: a substitution, a redirection to or
    /// from a file, or quoting that this reader does not follow.
    pub opaque: bool,
}

#[derive(Default)]
struct Reader {
    line: Line,
    words: Vec<String>,
    word: Option<String>,
}

impl Reader {
    fn push(&mut self, c: char) {
        self.word.get_or_insert_default().push(c);
    }

    fn end_word(&mut self) {
        self.words.extend(self.word.take());
    }

    fn end_command(&mut self) {
        self.end_word();
        // In `for f in a; do rm $f; done`, the command is `rm`.
        let keywords =
            self.words.iter().take_while(|word| KEYWORDS.contains(&word.as_str())).count();
        self.words.drain(..keywords);
        if !self.words.is_empty() {
            self.line.commands.push(std::mem::take(&mut self.words));
        }
    }
}

const KEYWORDS: [&str; 9] = ["if", "then", "elif", "else", "while", "until", "do", "!", "{"];

/// Redirections that touch no file.
const HARMLESS: [&str; 5] = [">&1", ">&2", ">/dev/null", "> /dev/null", "</dev/null"];

pub(crate) fn read(text: &str) -> Line {
    let mut reader = Reader::default();
    let mut quote = None;
    let mut rest = text;
    while let Some(c) = rest.chars().next() {
        let here = rest;
        rest = &rest[c.len_utf8()..];
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => reader.push(c),
            (_, '\\') => {
                let escaped = rest.chars().next().inspect(|next| rest = &rest[next.len_utf8()..]);
                escaped.filter(|next| *next != '\n').into_iter().for_each(|next| reader.push(next));
            }
            // What follows is read as a command, so that a rule sees inside a substitution.
            (_, '`') | (_, '$') if c == '`' || rest.starts_with(['(', '[']) => {
                reader.line.opaque = true;
                reader.end_command();
                quote = None;
            }
            (_, '$') => {
                reader.line.opaque |=
                    rest.starts_with('{') || (quote.is_none() && rest.starts_with('\''));
                reader.push(c);
            }
            (Some(_), _) => reader.push(c),
            (None, '\'' | '"') => {
                quote = Some(c);
                reader.word.get_or_insert_default();
            }
            (None, '#') if reader.word.is_none() => {
                rest = &rest[rest.find('\n').unwrap_or(rest.len())..]
            }
            (None, '<' | '>') => {
                let ends_word = |after: &&str| {
                    after.is_empty() || after.starts_with([' ', '\t', '\n', ';', '&', '|'])
                };
                match HARMLESS.iter().find_map(|form| here.strip_prefix(form).filter(ends_word)) {
                    Some(after) => rest = after,
                    None => reader.line.opaque = true,
                }
                reader.word.take_if(|word| word == "1" || word == "2");
                reader.end_word();
            }
            (None, '(' | ')') => {
                reader.line.opaque = true;
                reader.end_command();
            }
            (None, ';' | '&' | '|' | '\n') => reader.end_command(),
            (None, ' ' | '\t') => reader.end_word(),
            (None, _) => reader.push(c),
        }
    }
    reader.end_command();
    reader.line.opaque |= quote.is_some();
    reader.line
}

#[cfg(test)]
mod tests {
    use super::read;

    #[test]
    fn chains_are_split_and_quotes_are_not() {
        let line = read("pytest -k 'a; b' 2>&1 && rm \"x y\" | cat # it's\nls");
        let expected = [vec!["pytest", "-k", "a; b"], vec!["rm", "x y"], vec!["cat"], vec!["ls"]];
        assert_eq!(line.commands, expected);
        assert!(!line.opaque);
    }

    #[test]
    fn hidden_effects_make_a_line_opaque() {
        for text in [
            "a $(b)",
            "a \"`b`\"",
            "a > f",
            "a <(b)",
            "a >/dev/nullx",
            "a $'\\''; b",
            "a '",
            "a() (b)",
        ] {
            assert!(read(text).opaque, "{text}");
        }
    }
}
