//! Limits on rates, and runs that cannot be judged.

use proofmark_evidence::Shard;
use proofmark_report::gate::Gate;
use proofmark_report::gate::GateVerdict::{Fail, NotJudged, Pass};

use crate::made_up::{SCRIPT, against, new, no_limits, old};

fn judged(words: &str, min_pass_rate: Option<f64>, max_error_rate: Option<f64>) -> Gate {
    let mut terms = no_limits();
    (terms.settings.min_pass_rate, terms.settings.max_error_rate) = (min_pass_rate, max_error_rate);
    Gate::judge(&terms, &new(SCRIPT, words))
}

#[test]
fn each_setup_keeps_the_pass_rate_by_itself_and_may_equal_it() {
    for (words, floor, verdict) in [
        ("a:+ b:-", 0.5, Pass),
        ("a:+ b:t", 0.500_001, Fail),
        ("a:-", 0.0, Pass),
        ("10*a:+------+-+", 0.3, Pass),
        ("a:+++ b:-", 0.6, Fail),
        ("9*a:+ a@two:-", 0.5, Fail),
    ] {
        assert_eq!(judged(words, Some(floor), None).verdict, verdict, "{words} {floor}");
    }
    assert_eq!(
        judged("a:+ b:- c:!", Some(0.6), Some(0.5)).failures,
        [
            "builtin (scripted): the pass rate is 50.0% over 2 cases, which is under --min-pass-rate 60.0%"
        ]
    );
}

#[test]
fn errors_block_the_gate_past_their_rate_and_excuse_no_failure() {
    for (words, limit, verdict, tolerated) in [
        ("a:+", 0.0, Pass, false),
        ("a:+++ b:!!", 0.4, Pass, true),
        ("a:+++ b:!!", 0.399, NotJudged, false),
        ("a:++- b:!!", 0.4, Fail, true),
        ("a:+ a@two:!", 1.0, NotJudged, false),
        ("a:++! a@two:+!", 0.4, NotJudged, false),
    ] {
        let gate = judged(words, None, Some(limit));
        assert_eq!((gate.verdict, gate.tolerates_errors), (verdict, tolerated), "{words} {limit}");
    }
    assert_eq!(
        judged("a:+++ b:!!", None, Some(0.3)).obstacles,
        ["builtin (scripted): 2 of 5 trials are errors, which is over --max-error-rate 30.0%"]
    );
    assert_eq!(judged("a:+-t-+", None, Some(0.1)).failures, ["3 trials failed or timed out"]);
}

#[test]
fn what_was_not_judged_is_an_obstacle() {
    for (words, obstacles) in [
        ("a:+", &[][..]),
        ("a:+!", &["1 trial ended as `error`"]),
        ("a:+uu", &["2 trials ended as `unsupported`"]),
        ("a:+c", &["1 trial ended as `cancelled`"]),
        ("", &["no trial was judged"]),
    ] {
        assert_eq!(judged(words, Some(0.5), None).obstacles, obstacles, "{words}");
    }
    let mut terms = no_limits();
    terms.settings.allow_unsupported = true;
    assert_eq!(Gate::judge(&terms, &new(SCRIPT, "a:+ b:u")).verdict, Pass);
}

#[test]
fn only_a_sealed_shard_may_be_empty() {
    for (words, sealed, verdict) in [("", true, Pass), ("", false, NotJudged), ("a:-", true, Fail)]
    {
        let mut shard = new(SCRIPT, words);
        (shard.selection.shard, shard.origin.sealed) = (Some(Shard { index: 1, count: 2 }), sealed);
        assert_eq!(Gate::judge(&no_limits(), &shard).verdict, verdict, "{words} {sealed}");
    }
}

#[test]
fn the_heading_says_that_a_gate_failed_even_where_it_was_not_wholly_judged() {
    let terms = against(old(SCRIPT, "a:+ b:+"));
    for (words, verdict, heading) in [
        ("a:+ b:+", Pass, "Gate: passed"),
        ("a:- b:+", Fail, "Gate: failed"),
        ("a:+ b:!", NotJudged, "Gate: not judged"),
        ("a:- b:!", NotJudged, "Gate: failed, and in part not judged"),
    ] {
        let gate = Gate::judge(&terms, &new(SCRIPT, words));
        assert_eq!((gate.verdict, gate.headline()), (verdict, heading));
    }
}
