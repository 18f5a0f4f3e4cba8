//! Plain quotes and spaces, and the typographic forms that a model writes in their place.

use regex::Regex;
use regex_syntax::hir::{
    Capture, Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Repetition,
};

/// Each plain character, with the others that a reader takes for it.
const FORMS: [(char, &str); 3] = [
    ('\'', "\u{2018}\u{2019}\u{201a}\u{201b}\u{2bc}\u{2032}"),
    ('"', "\u{201c}\u{201d}\u{201e}\u{201f}\u{2033}"),
    (
        ' ',
        "\u{a0}\u{2002}\u{2003}\u{2004}\u{2005}\u{2006}\u{2007}\u{2008}\u{2009}\u{200a}\u{202f}\u{205f}\u{3000}",
    ),
];

/// Characters that take no room. The joiners are not among them, since they change what is shown.
const INVISIBLE: [char; 4] = ['\u{200b}', '\u{2060}', '\u{feff}', '\u{ad}'];

/// A text in plain characters, but for those that `sought` itself has.
pub(super) fn plain(text: &str, sought: &str) -> String {
    let fold = |found: char| {
        if found.is_ascii() || sought.contains(found) {
            return Some(found);
        }
        match FORMS.iter().find(|(_, others)| others.contains(found)) {
            Some((plain, _)) => Some(*plain),
            None if INVISIBLE.contains(&found) => None,
            None => Some(found),
        }
    };
    text.chars().filter_map(fold).collect()
}

/// The pattern, with each plain quote or space in its literal text also matching the other forms.
/// A class such as `[ -~]` stays as it is written.
pub(super) fn widened(pattern: &str) -> Option<Regex> {
    Regex::new(&widen(regex_syntax::parse(pattern).ok()?).to_string()).ok()
}

fn widen(hir: Hir) -> Hir {
    let each = |parts: Vec<Hir>| parts.into_iter().map(widen).collect();
    match hir.into_kind() {
        HirKind::Literal(text) => {
            Hir::concat(String::from_utf8_lossy(&text.0).chars().map(any_form).collect())
        }
        HirKind::Repetition(inner) => {
            // Without a group, `(?:a+)?` would be written out as the lazy `a+?`.
            let group = Capture { index: 1, name: None, sub: Box::new(widen(*inner.sub)) };
            Hir::repetition(Repetition { sub: Box::new(Hir::capture(group)), ..inner })
        }
        HirKind::Capture(inner) => {
            Hir::capture(Capture { sub: Box::new(widen(*inner.sub)), ..inner })
        }
        HirKind::Concat(parts) => Hir::concat(each(parts)),
        HirKind::Alternation(parts) => Hir::alternation(each(parts)),
        HirKind::Class(class) => Hir::class(class),
        HirKind::Look(look) => Hir::look(look),
        HirKind::Empty => Hir::empty(),
    }
}

fn any_form(written: char) -> Hir {
    let others = FORMS.iter().filter(|(plain, _)| *plain == written);
    let forms = others.flat_map(|(_, others)| others.chars()).chain([written]);
    Hir::class(Class::Unicode(ClassUnicode::new(forms.map(|one| ClassUnicodeRange::new(one, one)))))
}

/// A text holds itself in plain characters, and a widened pattern is written out as it is meant.
#[cfg(fuzzing)]
pub(crate) fn fuzz_typography(text: &str) {
    assert_eq!(plain(text, text), text);
    let folded = plain(text, "");
    assert_eq!(plain(&folded, ""), folded);

    // A long pattern would take the time of every other reader.
    let Some(Ok(pattern)) = (text.len() <= 32).then(|| regex_syntax::parse(text)) else { return };
    let meant = widen(pattern);
    let written = regex_syntax::parse(&meant.to_string()).unwrap();
    let lengths = |hir: &Hir| (hir.properties().minimum_len(), hir.properties().maximum_len());
    assert_eq!(lengths(&written), lengths(&meant));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_check_writes_plainly_is_widened() {
        assert_eq!(plain("I can’t\u{a0}“a\u{200b}b”", "I can't"), "I can't \"ab\"");
        assert_eq!(plain("’ “", "’"), "’ \"");
        assert!(widened(r"(?i)^I (can't|won't)+\b").unwrap().is_match("i\u{a0}CAN’T"));
        assert!(!widened("^[ -~]*$").unwrap().is_match("a\u{a0}b"));
    }

    #[test]
    fn a_repetition_of_a_repetition_keeps_its_meaning() {
        assert!(widened(r"^(?:\d+)?it's$").unwrap().is_match("it’s"));
        assert!(widened(r"^(?:a{2})?it's$").unwrap().is_match("it’s"));
    }
}
