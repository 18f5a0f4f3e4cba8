//! How often the gate trips on made-up agents. `docs/regressions.md` quotes these figures.

use proofmark_evidence::Setup;
use proofmark_report::gate::{DEFAULT_LEVEL, test_each};
use proofmark_report::stats::{Interval, Pair, Score};

/// SplitMix64.
struct Dice(u64);

impl Dice {
    fn roll(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) >> 11) as f64 / (1u64 << 53) as f64
    }

    fn score(&mut self, chance: f64, repeats: u64) -> Score {
        Score {
            passed: (0..repeats).filter(|_| self.roll() < chance).count() as u64,
            judged: repeats,
        }
    }
}

/// Each case passes with its own chance, drawn evenly from 40% to 100%, less `drop` in the new run.
fn tripping_rate(cases: usize, repeats: u64, setups: usize, drop: f64, rounds: usize) -> f64 {
    let mut dice = Dice(1);
    let setups: Vec<Setup> = (0..setups)
        .map(|n| Setup { harness: "h".into(), runtime: n.to_string(), model: "m".into() })
        .collect();
    let trips = |_: &usize| {
        let pair = |setup| {
            let chance = 0.4 + 0.6 * dice.roll();
            (
                setup,
                Pair {
                    before: dice.score(chance, repeats),
                    after: dice.score(chance - drop, repeats),
                },
            )
        };
        let pairs: Vec<_> = setups.iter().cycle().take(cases * setups.len()).map(pair).collect();
        test_each(&pairs, DEFAULT_LEVEL).iter().any(|test| test.is_worse)
    };
    (0..rounds).filter(trips).count() as f64 / rounds as f64
}

#[test]
fn unchanged_agents_trip_the_gate_no_more_often_than_its_level() {
    for (cases, repeats, setups) in [(10, 1, 1), (50, 1, 1), (20, 5, 1), (200, 1, 1), (20, 3, 4)] {
        let rate = tripping_rate(cases, repeats, setups, 0.0, 1000);
        assert!(rate <= DEFAULT_LEVEL, "{cases} cases, {repeats} repeats, {setups} setups: {rate}");
    }
    assert!(tripping_rate(200, 3, 1, 0.1, 50) > 0.9);
}

#[test]
fn intervals_cover_the_true_rate_where_repeats_of_a_case_agree() {
    let mut dice = Dice(2);
    let covers = |_: &usize| {
        let case = |_| {
            let chance = if dice.roll() < 0.7 { 1.0 } else { 0.0 };
            dice.score(chance, 10)
        };
        let Interval { low, high } = Interval::of(&(0..20).map(case).collect::<Vec<_>>()).unwrap();
        (low..=high).contains(&0.7)
    };
    assert!((0..1000).filter(covers).count() >= 950);
}

#[test]
#[ignore = "a sweep for .ci/full"]
fn the_guides_table_of_power_is_current() {
    let guide =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/regressions.md"))
            .unwrap();
    let row = |cases| {
        let rates = [(1, 0.1), (3, 0.1), (5, 0.1), (1, 0.0), (5, 0.0)]
            .map(|(repeats, drop)| tripping_rate(cases, repeats, 1, drop, 2000));
        format!("| {cases} | {} |\n", rates.map(|rate| format!("{:.1}%", 100.0 * rate)).join(" | "))
    };
    let table = [50, 200, 1000].map(row).concat();
    assert!(guide.contains(&table), "the guide should have:\n{table}");
}
