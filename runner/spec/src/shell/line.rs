//! Which commands a shell line would run. [`read`] gives them as a [`Line`].
//!
//! The grammar is `brush-parser`'s. Nothing is expanded or run, so whatever could hide a command
//! or an effect from the words makes the line opaque, and so does text that cannot be parsed.

use std::panic::catch_unwind;
use std::sync::LazyLock;

use brush_parser::ast::{
    AssignmentName, AssignmentValue, Command, CommandPrefixOrSuffixItem, CompoundCommand,
    CompoundList, IoFileRedirectKind, IoFileRedirectTarget, IoRedirect, Pipeline, PipelineTimed,
    Program, RedirectList, SimpleCommand,
};
use brush_parser::word::{self, WordPiece, WordPieceWithSource};
use brush_parser::{ParserOptions, Token, parse_tokens, uncached_tokenize_str};
use regex::Regex;

/// The most substitutions, and the most compound commands, in a text that is parsed. The parser
/// recurses and backtracks on each, and the text is an agent's.
pub(super) const MAX_CONSTRUCTS: usize = 8;
/// The most expansions and brackets together in a word with an expansion or an index. Each one
/// that nests multiplies the parser's time.
const MAX_BRACKETS_IN_A_WORD: usize = 5;
pub(super) const COMPOUNDS: [&str; 9] =
    ["(", "{", "if", "while", "until", "for", "case", "coproc", "function"];
const SEPARATORS: [char; 7] = [';', '&', '|', '\n', '(', ')', '`'];
/// What may stand before a command.
const KEYWORDS: [&str; 9] = ["if", "then", "elif", "else", "while", "until", "do", "!", "{"];
static REDIRECTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(\b[0-9])?(>&[12]|[<>] */dev/null)|[<>]").expect("a valid pattern")
});
const NULL_DEVICE: &str = "/dev/null";

/// What a shell line shows of itself.
#[derive(Debug, Default, PartialEq)]
pub struct Line {
    /// Each simple command, as words with their quoting removed and without its redirections.
    /// Those inside a substitution, a compound command or a here-document are among them.
    pub commands: Vec<Vec<String>>,
    /// Whether the line may do more than `commands` shows: it has a substitution, a redirection to
    /// or from a file, a compound command, or syntax that is not understood.
    pub opaque: bool,
}

/// Finds the simple commands of a line, or of a whole script.
pub fn read(text: &str) -> Line {
    let mut reader = Reader::default();
    reader.script(text);
    reader.line
}

pub(super) fn options() -> ParserOptions {
    ParserOptions { enable_extended_globbing: false, ..ParserOptions::default() }
}

/// `None` for text that is not understood, or is past the limit.
fn parse_script(text: &str) -> Option<Program> {
    let joined = text.replace("\\\n", "");
    // The tokenizer takes `$${` for the start of an expansion, where a shell sees `$$`.
    if count_expansions(text) > MAX_CONSTRUCTS
        || ["$$(", "$${", "$$["].iter().any(|odd| joined.contains(odd))
    {
        return None;
    }
    let parse = || {
        if joined.contains("<<") && may_redirect_input(text, &joined) {
            return None;
        }
        let tokens = tokenize(text)?;
        let words = || tokens.iter().map(Token::to_str);
        let compounds = words().filter(|word| COMPOUNDS.contains(word)).count();
        // A `[[` test nests without bound, and can run commands that its words only name.
        if compounds > MAX_CONSTRUCTS || words().any(|word| word == "[[" || is_too_intricate(word))
        {
            return None;
        }
        parse_tokens(&tokens, &options()).ok()
    };
    // It panics on some input, such as a descriptor's number that overflows.
    catch_unwind(parse).ok().flatten()
}

fn count_expansions(text: &str) -> usize {
    ["$(", "${", "$["].iter().map(|start| text.matches(start).count()).sum()
}

pub(super) fn tokenize(text: &str) -> Option<Vec<Token>> {
    uncached_tokenize_str(text, &options().tokenizer_options()).ok()
}

/// Whether some `<` may stand outside quotes. The tokenizer never returns from some malformed
/// here-documents, so it is asked about another operator in the same places.
pub(super) fn may_redirect_input(text: &str, joined: &str) -> bool {
    if joined.contains('`') || count_expansions(joined) > 0 {
        return true;
    }
    let Some(tokens) = tokenize(&text.replace('<', ")")) else { return true };
    tokens.iter().any(|token| matches!(token, Token::Operator(operator, _) if operator == ")"))
}

/// Whether a word could nest deeper than the limit, in expansions or in an array's index.
fn is_too_intricate(word: &str) -> bool {
    let quoted = word.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    if quoted.is_some_and(|inside| !inside.contains('\'')) {
        return false;
    }
    let expansions = count_expansions(word);
    let after_name = word.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
    let has_index = after_name.len() < word.len() && after_name.starts_with('[');
    (expansions > 0 || has_index)
        && expansions + word.matches(['(', '[']).count() > MAX_BRACKETS_IN_A_WORD
}

fn parse_word(text: &str) -> Option<Vec<WordPieceWithSource>> {
    catch_unwind(|| word::parse(text, &options()).ok()).ok().flatten()
}

#[derive(Default)]
struct Reader {
    line: Line,
    /// How many scripts enclose the one being read.
    depth: usize,
}

impl Reader {
    fn script(&mut self, text: &str) {
        let parsed = if self.depth < MAX_CONSTRUCTS { parse_script(text) } else { None };
        let Some(program) = parsed else { return self.unknown(text) };
        self.depth += 1;
        program.complete_commands.iter().for_each(|list| self.list(list));
        self.depth -= 1;
    }

    /// Takes all that stands between separators for a command, quoted or not. A shell runs the
    /// lines before a syntax error, so a rule that denies one of them must still see it.
    fn unknown(&mut self, text: &str) {
        self.line.opaque = true;
        let unquoted = text.replace("\\\n", "").replace(['\'', '"', '\\'], "");
        for piece in REDIRECTION.replace_all(&unquoted, " ").split(SEPARATORS) {
            let words = piece.split_whitespace().skip_while(|word| KEYWORDS.contains(word));
            self.push(words.map(str::to_owned).collect());
        }
    }

    fn push(&mut self, words: Vec<String>) {
        if !words.is_empty() {
            self.line.commands.push(words);
        }
    }

    fn list(&mut self, list: &CompoundList) {
        for item in &list.0 {
            item.0.iter().for_each(|(_, pipeline)| self.pipeline(pipeline));
        }
    }

    fn pipeline(&mut self, pipeline: &Pipeline) {
        // In `sh`, `time` is a program like any other.
        let mut before: &[&str] = match pipeline.timed {
            Some(PipelineTimed::Timed(_)) => &["time"],
            Some(PipelineTimed::TimedWithPosixOutput(_)) => &["time", "-p"],
            None => &[],
        };
        for command in &pipeline.seq {
            self.command(command, std::mem::take(&mut before));
        }
        self.push(before.iter().map(|word| word.to_string()).collect());
    }

    fn command(&mut self, command: &Command, before: &[&str]) {
        match command {
            Command::Simple(simple) => self.simple(simple, before),
            Command::Compound(compound, redirects) => self.compound(compound, redirects.as_ref()),
            Command::Function(function) => {
                self.compound(&function.body.0, function.body.1.as_ref())
            }
            Command::ExtendedTest(..) => self.unknown(&command.to_string()),
        }
    }

    fn simple(&mut self, command: &SimpleCommand, before: &[&str]) {
        let mut words: Vec<String> = before.iter().map(|word| word.to_string()).collect();
        for item in command.prefix.iter().flat_map(|prefix| &prefix.0) {
            self.item(item, &mut words);
        }
        words.extend(command.word_or_name.as_ref().map(|name| self.word(&name.value)));
        for item in command.suffix.iter().flat_map(|suffix| &suffix.0) {
            self.item(item, &mut words);
        }
        // A substitution that gives nothing leaves the name to the words after it.
        if self.line.opaque && words.first().is_some_and(|name| name.contains(['(', '`'])) {
            self.unknown(&words.join(" "));
        }
        self.push(words);
    }

    fn item(&mut self, item: &CommandPrefixOrSuffixItem, words: &mut Vec<String>) {
        match item {
            CommandPrefixOrSuffixItem::Word(word) => words.push(self.word(&word.value)),
            CommandPrefixOrSuffixItem::AssignmentWord(assignment, word) => {
                // An array's index is evaluated.
                self.line.opaque |= matches!(assignment.name, AssignmentName::ArrayElementName(..))
                    || matches!(assignment.value, AssignmentValue::Array(_));
                words.push(self.word(&word.value));
            }
            CommandPrefixOrSuffixItem::ProcessSubstitution(_, subshell) => {
                self.line.opaque = true;
                self.list(&subshell.list);
            }
            CommandPrefixOrSuffixItem::IoRedirect(redirect) => {
                // To `sh`, the `&` of `&>` ends the command, and further words are another.
                if matches!(redirect, IoRedirect::OutputAndError(..)) {
                    self.push(std::mem::take(words));
                }
                self.redirect(redirect);
            }
        }
    }

    fn compound(&mut self, command: &CompoundCommand, redirects: Option<&RedirectList>) {
        self.line.opaque = true;
        match command {
            CompoundCommand::BraceGroup(group) => self.list(&group.list),
            CompoundCommand::Subshell(subshell) => self.list(&subshell.list),
            CompoundCommand::ForClause(clause) => {
                for value in clause.values.iter().flatten() {
                    self.word(&value.value);
                }
                self.list(&clause.body.list);
            }
            CompoundCommand::WhileClause(clause) | CompoundCommand::UntilClause(clause) => {
                self.list(&clause.0);
                self.list(&clause.1.list);
            }
            CompoundCommand::IfClause(clause) => {
                self.list(&clause.condition);
                self.list(&clause.then);
                for branch in clause.elses.iter().flatten() {
                    branch.condition.iter().chain([&branch.body]).for_each(|list| self.list(list));
                }
            }
            CompoundCommand::CaseClause(clause) => {
                self.word(&clause.value.value);
                for case in &clause.cases {
                    for pattern in &case.patterns {
                        self.word(&pattern.value);
                    }
                    case.cmd.iter().for_each(|list| self.list(list));
                }
            }
            CompoundCommand::Coprocess(coprocess) => self.command(&coprocess.body, &[]),
            // To `sh`, `((a))` is a command in two subshells.
            CompoundCommand::Arithmetic(_) | CompoundCommand::ArithmeticForClause(_) => {
                self.unknown(&command.to_string())
            }
        }
        redirects.iter().flat_map(|list| &list.0).for_each(|redirect| self.redirect(redirect));
    }

    fn redirect(&mut self, redirect: &IoRedirect) {
        use {IoFileRedirectKind as Kind, IoFileRedirectTarget as Target};
        let is_harmless = match redirect {
            IoRedirect::File(_, kind, Target::Filename(path)) => {
                self.word(&path.value) == NULL_DEVICE && matches!(kind, Kind::Read | Kind::Write)
            }
            IoRedirect::File(_, kind, Target::Duplicate(descriptor)) => {
                matches!(&*self.word(&descriptor.value), "1" | "2")
                    && matches!(kind, Kind::DuplicateOutput)
            }
            IoRedirect::File(_, kind, Target::Fd(descriptor)) => {
                matches!((kind, descriptor), (Kind::DuplicateOutput, 1 | 2))
            }
            IoRedirect::OutputAndError(path, appends) => {
                self.word(&path.value) == NULL_DEVICE && !appends
            }
            IoRedirect::File(_, _, Target::ProcessSubstitution(_, subshell)) => {
                self.list(&subshell.list);
                false
            }
            IoRedirect::HereString(_, text) => {
                self.word(&text.value);
                false
            }
            IoRedirect::HereDocument(_, here) => {
                self.unknown(&here.doc.value);
                false
            }
        };
        self.line.opaque |= !is_harmless;
    }

    /// A word without its quoting. An expansion stays as it is written.
    fn word(&mut self, written: &str) -> String {
        match parse_word(written) {
            Some(pieces) => self.pieces(&pieces, written),
            None => {
                self.unknown(written);
                written.to_owned()
            }
        }
    }

    fn pieces(&mut self, pieces: &[WordPieceWithSource], word: &str) -> String {
        let mut plain = String::new();
        for WordPieceWithSource { piece, start_index, end_index } in pieces {
            let source = word.get(*start_index..*end_index).unwrap_or(word);
            match piece {
                WordPiece::SingleQuotedText(text) => plain.push_str(text),
                WordPiece::Text(text) => {
                    // An expansion that the parser gave up on.
                    if text.contains('`') || (text.ends_with('$') && opens(word, *end_index)) {
                        self.unknown(word);
                    }
                    plain.push_str(text);
                }
                WordPiece::EscapeSequence(escape) => {
                    plain.extend(escape.chars().skip(1).filter(|c| *c != '\n'))
                }
                WordPiece::DoubleQuotedSequence(inner)
                | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    plain.push_str(&self.pieces(inner, word))
                }
                WordPiece::TildeExpansion(_) => plain.push_str(source),
                WordPiece::ParameterExpansion(_) if !source.starts_with("${") => {
                    plain.push_str(source)
                }
                WordPiece::CommandSubstitution(script)
                | WordPiece::BackquotedCommandSubstitution(script) => {
                    self.line.opaque = true;
                    self.script(script);
                    plain.push_str(source);
                }
                WordPiece::ParameterExpansion(_)
                | WordPiece::ArithmeticExpression(_)
                | WordPiece::AnsiCQuotedText(_) => {
                    self.line.opaque = true;
                    // It may hold a substitution, or end elsewhere in `sh` than in bash.
                    if source.contains(SEPARATORS) {
                        self.unknown(source);
                    }
                    plain.push_str(source);
                }
            }
        }
        plain
    }
}

/// Whether a bracket opens at this byte of a word.
fn opens(word: &str, at: usize) -> bool {
    word.get(at..).is_some_and(|rest| rest.starts_with(['(', '{', '[']))
}
