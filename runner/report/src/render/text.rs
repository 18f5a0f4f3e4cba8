//! Keeps text from a user or an agent as text, wherever it is put.

use std::borrow::Cow;

/// At most `limit` bytes, with a mark where it was cut.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        text.into()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(limit)]).into()
    }
}

/// About `limit` bytes from the two ends, with a line between that counts the rest and gives `hint`.
pub fn clip_middle<'a>(text: &'a str, limit: usize, hint: &str) -> Cow<'a, str> {
    if text.len() <= limit {
        return text.into();
    }
    let (head, tail) =
        (text.floor_char_boundary(limit / 2), text.ceil_char_boundary(text.len() - limit / 2));
    format!("{}\n… {} bytes cut{hint} …\n{}", &text[..head], tail - head, &text[tail..]).into()
}

/// The text without the codes that only set a terminal's colours.
pub fn without_colours(text: &str) -> Cow<'_, str> {
    let mut parts = text.split("\x1b[");
    let mut plain = Cow::Borrowed(parts.next().unwrap_or_default());
    for part in parts {
        let rest = part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';' || c == ':');
        match rest.strip_prefix(['m', 'K']) {
            Some(rest) => plain.to_mut().push_str(rest),
            None => plain.to_mut().extend(["\x1b[", part]),
        }
    }
    plain
}

/// A word as a shell would take it.
pub fn quoted(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or(word.into())
}

/// Whether a terminal would act on the character, or XML 1.0 cannot hold it.
pub fn is_obeyed(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{fffe}' | '\u{ffff}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out what a terminal would obey, and what XML 1.0 cannot hold.
pub fn visible(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')) {
        return text.to_owned();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        match c {
            '\n' | '\t' => shown.push(c),
            _ if is_obeyed(c) => {
                shown.extend(c.escape_default());
            }
            _ => shown.push(c),
        }
    }
    shown
}

/// For a terminal or a CI log. GitHub obeys `::` at the start of a line, and `##[` anywhere.
pub fn printable(text: &str) -> String {
    let text = visible(text).replace("##[", "## [");
    let defused =
        text.split_inclusive('\n').map(|line| match line.trim_start().starts_with("::") {
            true => line.replacen("::", ": :", 1),
            false => line.to_owned(),
        });
    defused.collect()
}

/// The text with each run of white space as one space.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// For an element of a page.
pub fn html(text: &str) -> String {
    visible(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// For a Markdown table or list: no markup, no link and no new line.
pub fn markdown(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    let text = one_line(&visible(&without_colours(text)));
    for (at, c) in text.char_indices() {
        let rest = &text[at + c.len_utf8()..];
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '\\' | '`' | '*' | '[' | ']' | '|' | '~' | '$' => escaped.extend(['\\', c]),
            // GitHub makes links of bare addresses, and of mentions, which no backslash stops.
            ':' if rest.starts_with("//") => escaped.push_str("\\:"),
            '.' if escaped.ends_with("www") => escaped.push_str("\\."),
            '@' if rest.starts_with(char::is_alphabetic)
                || !escaped.ends_with(char::is_alphanumeric) =>
            {
                escaped.push_str("@&#8203;")
            }
            // Inside a word, an underscore is no emphasis.
            '_' if !escaped.ends_with(char::is_alphanumeric) => escaped.push_str("\\_"),
            _ => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workflow_commands_and_escapes_are_defused() {
        assert_eq!(
            printable("a\n \t::error::x ##[group]\x1b[2J\r::y"),
            "a\n \t: :error::x ## [group]\\u{1b}[2J\\r::y"
        );
    }

    #[test]
    fn markup_stays_text() {
        assert_eq!(
            markdown("https://a.test www.b.test @c d@1.0"),
            r"https\://a.test www\.b.test @&#8203;c d@1.0"
        );
        assert_eq!(
            markdown("a|b\n<img> [x](y) _i_ snake_case"),
            r"a\|b &lt;img&gt; \[x\](y) \_i_ snake_case"
        );
    }
}
