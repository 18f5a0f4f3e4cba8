//! Splits a pipe into lines, in bounded memory.

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

/// One line of a pipe.
pub enum Line {
    Whole(Vec<u8>),
    /// The start of a line that passed the limit. The rest of it is passed over.
    TooLong(Vec<u8>),
}

/// A reader of lines of at most a given length.
pub struct Lines<R> {
    pipe: BufReader<R>,
    limit: usize,
    partial: Vec<u8>,
    skipping: bool,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(pipe: R, limit: usize) -> Self {
        Self {
            pipe: BufReader::with_capacity(64 * 1024, pipe),
            limit,
            partial: Vec::new(),
            skipping: false,
        }
    }

    /// The next line, without its ending; `None` at the end of the pipe. Safe to cancel.
    pub async fn next(&mut self) -> Option<Line> {
        loop {
            let bytes = self.pipe.fill_buf().await.unwrap_or_default();
            if bytes.is_empty() {
                return Some(std::mem::take(&mut self.partial))
                    .filter(|last| !last.is_empty())
                    .map(Line::Whole);
            }
            let end = memchr::memchr(b'\n', bytes);
            let length = end.unwrap_or(bytes.len());
            if !self.skipping {
                self.partial.extend_from_slice(&bytes[..length]);
            }
            self.pipe.consume(length + usize::from(end.is_some()));
            if self.partial.len() > self.limit {
                self.skipping = end.is_none();
                return Some(Line::TooLong(std::mem::take(&mut self.partial)));
            }
            if end.is_some() && !std::mem::take(&mut self.skipping) {
                self.partial.pop_if(|last| *last == b'\r');
                return Some(Line::Whole(std::mem::take(&mut self.partial)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_long_line_does_not_swallow_the_next() {
        let input = [b"one\r\n", &[b'x'; 200_000][..], b"\n\ntwo"].concat();
        let (mut lines, mut seen) = (Lines::new(&input[..], 1000), Vec::new());
        while let Some(line) = lines.next().await {
            seen.push(match line {
                Line::Whole(text) => String::from_utf8(text).unwrap(),
                Line::TooLong(_) => "too long".into(),
            });
        }
        assert_eq!(seen, ["one", "too long", "", "two"]);
    }
}
