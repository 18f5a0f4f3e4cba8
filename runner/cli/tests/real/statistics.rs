//! The figures, as SciPy, statsmodels and NumPy work them out from the trials.

use std::collections::HashMap;
use std::sync::Mutex;

use serde_json::json;

use crate::support::{Provider, Response};
use crate::{project, python};

#[test]
fn intervals_and_tests_agree_with_scipy_and_statsmodels() {
    for (cases, repeats) in [(40, 1), (1, 12), (9, 3)] {
        // A prompt ends with how many of its repeats pass.
        let asked = Mutex::new(HashMap::<String, usize>::new());
        let provider = Provider::start(move |request| {
            let passes: usize = request.prompt().rsplit(' ').next().unwrap().parse().unwrap();
            let mut asked = asked.lock().unwrap();
            let times =
                asked.entry(request.prompt().into()).and_modify(|times| *times += 1).or_insert(1);
            Response::text(request.wire(), &[if *times <= passes { "yes" } else { "no" }])
        });
        let project = project();
        for (side, passes) in [
            (
                "old",
                (|case, repeats| repeats - usize::from(case % 5 == 0)) as fn(usize, usize) -> usize,
            ),
            ("new", |case, repeats| (case + 1) % 3 * repeats / 2),
        ] {
            let case = |case| json!({"id": format!("c{case}"), "prompt": format!("{side} {case} {}", passes(case, repeats)), "checks": [{"output_equals": "yes"}]});
            let mut suite = provider.suite((0..cases).map(case).collect());
            suite["repeats"] = json!(repeats);
            let gate = if side == "new" {
                &["--baseline", "old/summary.json", "--max-rounds", "1"][..]
            } else {
                &[]
            };
            project.run_with(suite, &[&["--out", side], gate].concat());
        }
        assert_eq!(python(&project, "figures.py", &[]), json!({"cases": cases}));
    }
}
