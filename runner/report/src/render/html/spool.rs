//! Shares the page's room among trials. Those that did not pass are served first.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use super::details::Details;

const ALL_BYTES: usize = 10_000_000;
/// What trials that passed keep, however many others there are.
const PASSED_BYTES: usize = ALL_BYTES / 10;
/// For one trial.
pub(super) const MOST_BYTES: usize = 512_000;
/// A line's index, and its end.
const FRAME_BYTES: usize = 12;

struct Line {
    index: u64,
    bytes: usize,
    has_passed: bool,
    is_cut: bool,
}

/// Details wait in a file until every status is known, so that memory does not grow with them.
pub(super) struct Spool {
    file: BufWriter<File>,
    lines: Vec<Line>,
    troubled: usize,
}

/// What each trial of a run gets, if all get the same.
pub(super) fn even_share(trials: u64) -> usize {
    (ALL_BYTES / trials.max(1) as usize).min(MOST_BYTES)
}

impl Spool {
    pub fn new(file: File) -> Self {
        Self { file: BufWriter::new(file), lines: Vec::new(), troubled: 0 }
    }

    /// Keeps as much of an attempt as it could be given in the end.
    pub fn add(
        &mut self,
        index: u64,
        mut details: Details,
        has_passed: bool,
        planned: u64,
    ) -> io::Result<()> {
        self.troubled += usize::from(!has_passed);
        let rivals = if has_passed { planned } else { self.troubled as u64 };
        let line = details.fitted(even_share(rivals));
        let bytes = line.len() + FRAME_BYTES;
        self.lines.push(Line { index, bytes, has_passed, is_cut: details.cut });
        writeln!(self.file, "{line}")
    }

    /// One line for each trial's last attempt. Returns how many of them are cut.
    pub fn write(self, page: &mut dyn Write) -> io::Result<usize> {
        let last: HashMap<u64, usize> = self.lines.iter().map(|it| it.index).zip(0..).collect();
        let sizes = |has_passed: bool| {
            let lines = last.values().map(|place| &self.lines[*place]);
            Vec::from_iter(lines.filter(|it| it.has_passed == has_passed).map(|it| it.bytes))
        };
        let (passed, troubled) = (sizes(true), sizes(false));
        let kept = PASSED_BYTES.min(passed.iter().sum());
        let (troubled_limit, used) = level(troubled, ALL_BYTES - kept);
        let (passed_limit, _) = level(passed, ALL_BYTES - used);

        let mut file = self.file.into_inner()?;
        file.rewind()?;
        let mut cut = 0;
        for (place, (line, text)) in self.lines.iter().zip(BufReader::new(file).lines()).enumerate()
        {
            let mut text = text?;
            if last[&line.index] != place {
                continue;
            }
            let limit = if line.has_passed { passed_limit } else { troubled_limit };
            if line.bytes > limit && !text.is_empty() {
                let mut details: Details = serde_json::from_str(&text)?;
                text = details.fitted(limit.saturating_sub(FRAME_BYTES));
            }
            cut += usize::from(line.is_cut || line.bytes > limit);
            if !text.is_empty() {
                writeln!(page, "{} {text}", line.index)?;
            }
        }
        Ok(cut)
    }
}

/// The highest limit on each size under which all fit the room, and what they then take.
fn level(mut sizes: Vec<usize>, room: usize) -> (usize, usize) {
    sizes.sort_unstable();
    let mut left = room;
    for (place, size) in sizes.iter().enumerate() {
        let share = left / (sizes.len() - place);
        if *size > share {
            return (share, room);
        }
        left -= size;
    }
    (usize::MAX, room - left)
}

#[cfg(test)]
mod tests {
    use super::level;

    #[test]
    fn what_small_trials_leave_goes_to_large_ones() {
        assert_eq!(level(vec![500, 10, 300], 210), (100, 210));
        assert_eq!(level(vec![10, 20], 210), (usize::MAX, 30));
    }
}
