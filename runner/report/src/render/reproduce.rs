//! Proves that reports come from a run's evidence, by making them again.

use std::path::Path;

use proofmark_evidence::{Digest, Error, RunDir};

use super::files::{FILES, PROBES, write_all};

/// A number with this many decimals may end otherwise on a machine with another mathematics library.
const LONG_DECIMALS: usize = 10;

/// The names of the reports in `directory`, each of which is what the run gives. `scratch` is an
/// empty directory.
pub fn check_reports(
    run: &RunDir,
    directory: &Path,
    scratch: &Path,
) -> Result<Vec<&'static str>, Error> {
    let damaged = |path: &Path, problem: String| Error::Damaged { path: path.to_owned(), problem };
    let id = write_all(run, scratch)?.run.id;
    let present = FILES.into_iter().chain([PROBES]).filter(|name| directory.join(name).exists());
    let present = Vec::from_iter(present.filter(|name| scratch.join(name).exists()));
    if present.is_empty() {
        return Err(damaged(directory, "it holds no report".into()));
    }
    let mut differing = Vec::new();
    for name in &present {
        let (given, made) = (directory.join(name), scratch.join(name));
        let digest = |path: &Path| Digest::of_file(path).map_err(Error::io(path));
        let has_statistics = name.ends_with(".json") || name.ends_with(".html");
        let is_same = given.is_file()
            && (digest(&given)? == digest(&made)?
                || (has_statistics
                    && is_same_but_for_rounding(&fs_err::read(given)?, &fs_err::read(made)?)));
        differing.extend((!is_same).then_some(*name));
    }
    if differing.is_empty() {
        return Ok(present);
    }
    let problem = format!(
        "{}: not what run {id} gives. A report that differs was edited, is of another run, or was written by another release of Proofmark",
        differing.join(", ")
    );
    Err(damaged(directory, problem))
}

fn is_same_but_for_rounding(one: &[u8], other: &[u8]) -> bool {
    fn pieces(text: &[u8]) -> impl Iterator<Item = &[u8]> {
        let is_numeric = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
        text.chunk_by(move |a, b| is_numeric(a) == is_numeric(b))
    }
    let number = |piece: &[u8]| str::from_utf8(piece).ok()?.parse::<f64>().ok();
    let is_long = |piece: &[u8]| {
        piece
            .iter()
            .position(|byte| *byte == b'.')
            .is_some_and(|at| piece.len() - at > LONG_DECIMALS)
    };
    let is_same = |(a, b): (&[u8], &[u8])| {
        a == b
            || ((is_long(a) || is_long(b))
                && number(a).zip(number(b)).is_some_and(|(a, b)| (a - b).abs() <= 1e-9 * a.abs()))
    };
    pieces(one).count() == pieces(other).count() && pieces(one).zip(pieces(other)).all(is_same)
}

#[cfg(test)]
mod tests {
    use super::is_same_but_for_rounding as same;

    #[test]
    fn only_the_last_digits_of_a_long_decimal_may_differ() {
        assert!(same(b"[0.3000000000000004, 1]", b"[0.3, 1]"));
        assert!(!same(b"[0.3000000000000004, 1]", b"[0.3100000000000004, 1]"));
        assert!(!same(b"[12345678901234567, 1]", b"[12345678901234568, 1]"));
        assert!(!same(b"[0.3, 1]", b"[0.3, 1] "));
    }
}
