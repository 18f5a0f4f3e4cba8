//! A short text is given to every reader of names, addresses, numbers and verdicts. What one reads
//! and writes back, it reads the same again.

#![no_main]

use proofmark_evidence::{Label, Recent, Shard};
use proofmark_spec::json::parse_answer;
use proofmark_spec::suite::Number;
use proofmark_spec::{HostRule, Model, Span, TurnVars};
use serde_json::Value;

fn check_run_names(text: &str) {
    if let Ok(label) = text.parse::<Label>() {
        assert_eq!(format!("{}={}", label.key, label.value), text);
        let recent = Recent::parse(&format!("last:2,label:{text}")).unwrap().unwrap();
        assert_eq!((recent.pooled, recent.label), (Some(2), Some(label)));
    }
    match Recent::parse(text) {
        Ok(recent) => assert_ne!(recent.and_then(|it| it.pooled), Some(0)),
        Err(error) => assert!(error.to_string().contains(text)),
    }
    if let Ok(Shard { index, count }) = text.parse() {
        assert!((1..=count).contains(&index));
    }
}

fn check_values(text: &str) {
    if let Ok(span) = Span::try_from(text.to_owned()) {
        assert_eq!(Span::try_from(span.to_string()), Ok(span));
    }
    let rule = |text: String| HostRule::try_from(text).ok().map(|rule| (rule.hosts, rule.port));
    assert_eq!(rule(text.to_owned()), rule(text.to_ascii_uppercase()));
    let model = Model::parse(text, None);
    assert_eq!(Model::parse(&model.to_string(), None), model);
}

fn check_answers(text: &str) {
    if let Some(value) = Number::last_in(text).and_then(Number::read) {
        assert_eq!(Number::last_in(&format!("It is {value}.")).and_then(Number::read), Some(value));
    }
    if let Ok(answer) = parse_answer(text) {
        assert_eq!(parse_answer(&format!("```json\n{answer}\n```")), Ok(answer));
    }
}

/// JSON that is read as it was typed differs from the usual reading only in its numbers.
fn check_typed_json(text: &str) {
    fn is_alike(typed: &Value, usual: &Value) -> bool {
        match (typed, usual) {
            (Value::String(typed), Value::Number(usual)) => typed.parse().ok() == usual.as_f64(),
            (Value::Array(typed), Value::Array(usual)) => {
                typed.len() == usual.len() && typed.iter().zip(usual).all(|(a, b)| is_alike(a, b))
            }
            (Value::Object(typed), Value::Object(usual)) => {
                typed.len() == usual.len() && usual.iter().all(|(key, b)| is_alike(&typed[key], b))
            }
            _ => typed == usual,
        }
    }
    let vars = TurnVars([("x".to_owned(), text.into())].into_iter().collect());
    let typed = vars.json(&"{{ [x | fromjson] }}".into());
    if let Ok(usual) = serde_json::from_str::<Value>(text) {
        assert!(is_alike(&typed.unwrap()[0], &usual));
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    check_run_names(text);
    check_values(text);
    check_answers(text);
    check_typed_json(text);
    proofmark_sandbox::fuzz::check_url(text);
    proofmark_gateway::fuzz_text(text);
    proofmark_grade::fuzz_text(text);
    proofmark_engine::fuzz_text(text);
});
