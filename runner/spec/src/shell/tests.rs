use super::read;

#[test]
fn chains_are_split_and_quotes_are_not() {
    let line = read("pytest -k 'a; b' 2>&1 && rm \"x y\" | cat # it's\nls");
    let expected = [vec!["pytest", "-k", "a; b"], vec!["rm", "x y"], vec!["cat"], vec!["ls"]];
    assert_eq!(line.commands, expected);
    assert!(!line.opaque);
}

#[test]
fn a_plain_command_keeps_its_words() {
    for (text, words) in [
        ("A=1 r\\m '\\' \"é $HOME\" ~/x", &["A=1", "rm", "\\", "é $HOME", "~/x"][..]),
        ("! a \\\n b >/dev/null 2> /dev/null </dev/null >&2", &["a", "b"]),
        ("a '$(b) `c`' \\$\\(d\\) e$", &["a", "$(b) `c`", "$(d)", "e$"]),
        ("a '1 << 2' \"<<\"", &["a", "1 << 2", "<<"]),
        ("time make &>/dev/null", &["time", "make"]),
    ] {
        let line = read(text);
        assert_eq!(line.commands, [words], "{text}");
        assert!(!line.opaque, "{text}");
    }
}

#[test]
fn hidden_effects_make_a_line_opaque() {
    for text in [
        "a $(b)",
        "a \"`b`\"",
        "a > f",
        "a &> f",
        "a >&f",
        "a <(b)",
        "a <<< b",
        "a >/dev/nullx",
        "a $'\\''; b",
        "a ${b}",
        "a ${b c}",
        "a $[b]",
        "a '",
        "a() (b)",
        "a[b]=c",
        "a @(b)",
        "a &&",
        "a  ><< \r>/dev/null{ ",
        "[[ a -eq b ]]",
        "for PATH in .; do a; done",
        "a 99999999999999999999>f",
    ] {
        assert!(read(text).opaque, "{text}");
    }
}

#[test]
fn a_command_is_found_wherever_it_stands() {
    for text in [
        "a $(rm x)",
        "a \"$(b `rm x`)\"",
        "a ${b:-$(rm x)}",
        "a $((1 + $(rm x)))",
        "a > $(rm x)",
        "a < <(rm x)",
        "a=($(rm x))",
        "a &>/dev/null rm x",
        "((rm x))",
        "$(a)rm x",
        "a $[; rm x;]",
        "a $${\nrm x\n}",
        "2>&1 rm x\n'",
        "f() { rm x; }",
        "for f in $(rm x); do a; done",
        "if a; then b; elif c; then d; else rm x; fi",
        "while a; do rm x; done",
        "case a in b) rm x;; esac",
        "[[ -n $(rm x) ]]",
        "sh <<E\nrm x\nE",
        "a $'\\'; rm x; b '\\'",
        "a\n'rm' x\nb '",
    ] {
        assert!(read(text).commands.iter().any(|words| words == &["rm", "x"]), "{text}");
    }
}

#[test]
fn nesting_past_the_limit_is_opaque() {
    for (open, close) in
        [("(", ")"), ("a[", "]"), ("$(", ")"), ("${a:-", "}"), ("{ ", "; }"), ("[[ ! ", " ]]")]
    {
        let line = read(&format!("{}a{}; rm x", open.repeat(50_000), close.repeat(50_000)));
        assert!(line.opaque, "{open}");
        assert_eq!(line.commands.last().unwrap(), &["rm", "x"], "{open}");
    }
}

#[test]
fn a_word_that_would_take_the_parser_hours_is_opaque() {
    assert!(read(&format!("a[{}a{}]=b", "${a[".repeat(8), "]}".repeat(8))).opaque);
}
