//! Counts, rates and setups in words, for the gate's reasons and for every output.

use proofmark_evidence::Setup;

/// A count with its noun, such as "1 case" and "2 cases".
pub fn counted(count: impl ToString, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// A name for each setup. The harness is in it only where there are several.
pub(crate) fn labels(setups: &[&Setup]) -> Vec<String> {
    let one_harness = setups.iter().all(|setup| setup.harness == setups[0].harness);
    let label = |Setup { harness, runtime, model }: &Setup| match one_harness {
        true => format!("{runtime} ({model})"),
        false => format!("{runtime} ({model}, {harness})"),
    };
    setups.iter().map(|setup| label(setup)).collect()
}

/// A rate as a percentage. Only all is shown as 100%, and only none as 0%.
pub(crate) fn percent(rate: f64) -> String {
    let shown = if 0.0 < rate && rate < 1.0 { rate.clamp(0.001, 0.999) } else { rate };
    format!("{:.1}%", shown * 100.0)
}

/// An interval of a change in a rate, such as "-35.2 to +1.4 points".
pub(crate) fn points(low: f64, high: f64) -> String {
    format!("{:+.1} to {:+.1} points", low * 100.0, high * 100.0)
}
