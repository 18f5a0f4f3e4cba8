//! Reads JSON so that its values stay as they were typed.
//!
//! A number that would be written back differently, as `1.10` or `1234e56` would, becomes its text.
//! Python's `NaN`, which stands for a missing value, becomes null, and its `Infinity` becomes text.

use std::io::{self, BufRead, BufReader, Read};

use serde_json::{Number, Value};

/// No number or word of JSON is longer, so a longer one is left for the parser to refuse.
const MAX_WORD_BYTES: usize = 1 << 20;

/// Reads one value.
pub(crate) fn parse(text: &str) -> serde_json::Result<Value> {
    serde_json::from_reader(BufReader::new(AsTyped::new(text.as_bytes())))
}

/// Passes JSON through, with those numbers rewritten. Lines keep their numbers.
pub(crate) struct AsTyped<R> {
    text: R,
    scanner: Scanner,
    /// How much of the scanner's output has been read.
    taken: usize,
}

#[derive(Default)]
struct Scanner {
    in_string: bool,
    is_escaped: bool,
    /// The number or bare word being read.
    word: Vec<u8>,
    output: Vec<u8>,
}

impl<R> AsTyped<R> {
    pub fn new(text: R) -> Self {
        Self { text, scanner: Scanner::default(), taken: 0 }
    }
}

impl Scanner {
    fn pass(&mut self, byte: u8) {
        if self.in_string {
            self.in_string = self.is_escaped || byte != b'"';
            self.is_escaped = !self.is_escaped && byte == b'\\';
        } else if (byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
            && self.word.len() < MAX_WORD_BYTES
        {
            return self.word.push(byte);
        } else {
            self.end_word();
            self.in_string = byte == b'"';
        }
        self.output.push(byte);
    }

    fn end_word(&mut self) {
        let word = str::from_utf8(&self.word).unwrap_or_default();
        let digits = word.strip_prefix('-').unwrap_or(word);
        let is_number =
            digits.starts_with(|c: char| c.is_ascii_digit()) && digits.parse::<f64>().is_ok();
        let survives = || word.parse::<Number>().is_ok_and(|number| number.to_string() == word);
        if word == "NaN" {
            self.output.extend(b"null");
        } else if digits == "Infinity" || (is_number && !survives()) {
            self.output.extend([b"\"", word.as_bytes(), b"\""].concat());
        } else {
            self.output.extend(&self.word);
        }
        self.word.clear();
    }
}

impl<R: BufRead> Read for AsTyped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.taken == self.scanner.output.len() {
            self.scanner.output.clear();
            self.taken = 0;
            let block = self.text.fill_buf()?;
            let length = block.len();
            block.iter().for_each(|byte| self.scanner.pass(*byte));
            self.text.consume(length);
            if length == 0 {
                self.scanner.end_word();
                break;
            }
        }
        let read = (&self.scanner.output[self.taken..]).read(buffer)?;
        self.taken += read;
        Ok(read)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn only_numbers_that_would_change_become_text() {
        let text = r#"[1, -2.5, [1.10, {"a\"": 1234e56}], 1e999, 123456789012345678901234, NaN, -Infinity, "NaN \\", 1.0]"#;
        let typed = json!([1, -2.5, ["1.10", {"a\"": "1234e56"}], "1e999", "123456789012345678901234", null, "-Infinity", "NaN \\", 1.0]);
        assert_eq!(super::parse(text).unwrap(), typed);
        assert_eq!(super::parse("3.10").unwrap(), "3.10");
    }
}
