use proofmark_evidence::Usage;
use proofmark_evidence::payload::Finish;

use super::*;

const WIRES: [Wire; 4] = [Wire::Anthropic, Wire::Responses, Wire::Chat, Wire::Gemini];

fn sample() -> Reply {
    let calls = ["a", "b"].map(|id| {
        call(&id.into(), &"shell".into(), json!({"command": format!("echo é {id}")}).to_string())
    });
    Reply {
        model: Some("m".into()),
        text: "naïve ✓ text".into(),
        tool_calls: calls.into(),
        usage: Usage { input_tokens: Some(11), output_tokens: Some(7), ..Usage::default() },
        ..Reply::default()
    }
}

fn decode(wire: Wire, streamed: bool, body: &str) -> Reply {
    let mut decoder = Decoder::new(wire, streamed);
    body.as_bytes().chunks(7).for_each(|bytes| decoder.feed(bytes));
    decoder.finish()
}

#[test]
fn a_reply_survives_every_format_streamed_and_whole() {
    let sent = sample();
    for wire in WIRES {
        let Stream { content, ending } = format(wire).stream(&sent, "1", &json!({}));
        let whole = format(wire).whole(&sent, "1").to_string();
        for read in
            [decode(wire, true, &[content, ending].concat().concat()), decode(wire, false, &whole)]
        {
            assert_eq!(
                (&read.text, &read.tool_calls, &read.model),
                (&sent.text, &sent.tool_calls, &sent.model),
                "{wire}"
            );
            assert_eq!(
                (read.usage.input_tokens, read.usage.output_tokens),
                (Some(11), Some(7)),
                "{wire}"
            );
            assert_eq!(read.finish, Some(Finish::ToolCalls), "{wire}");
        }
    }
}

#[test]
fn a_reply_cut_before_its_ending_is_never_complete() {
    for wire in WIRES {
        let content = format(wire).stream(&sample(), "1", &json!({})).content.concat();
        let whole = format(wire).whole(&sample(), "1").to_string();
        for (streamed, body) in [(true, content.as_str()), (false, &whole[..whole.len() - 1])] {
            for end in (0..=body.len()).filter(|end| body.is_char_boundary(*end)).rev().step_by(5) {
                assert!(!decode(wire, streamed, &body[..end]).is_complete(), "{wire} cut at {end}");
            }
        }
        assert!(!decode(wire, false, "{}").is_complete(), "{wire}");
    }
}

#[test]
fn an_error_inside_a_stream_spoils_a_finished_reply() {
    for wire in WIRES {
        let Stream { content, ending } = format(wire).stream(&sample(), "1", &json!({}));
        let error = vec![data_event(&format(wire).error(500, "overloaded"))];
        let read = decode(wire, true, &[content, error, ending].concat().concat());
        assert_eq!(read.error.as_deref(), Some("overloaded"), "{wire}");
    }
}

#[test]
fn anthropic_input_tokens_gain_the_cache() {
    let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 10, "cache_creation_input_tokens": 1000, "output_tokens": 1});
    let events = [
        json!({"type": "message_start", "message": {"usage": usage}}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 9}}),
        json!({"type": "message_stop"}),
    ];
    let usage =
        decode(Wire::Anthropic, true, &events.map(|event| named_event(&event)).concat()).usage;
    assert_eq!(
        (usage.input_tokens, usage.cached_input_tokens, usage.output_tokens),
        (Some(1110), Some(10), Some(9))
    );
}

#[test]
fn hosted_tools_are_removed_and_others_stay() {
    for (wire, mut body, kept) in [
        (
            Wire::Anthropic,
            json!({"mcp_servers": [{}], "tools": [{"type": "web_search_20250305"}, {"name": "a"}]}),
            "a",
        ),
        (
            Wire::Responses,
            json!({"tools": [{"type": "web_search"}, {"type": "mcp"}, {"type": "function", "name": "a"}]}),
            "a",
        ),
        (
            Wire::Chat,
            json!({"web_search_options": {}, "tools": [{"type": "function", "function": {"name": "a"}}]}),
            "a",
        ),
        (
            Wire::Gemini,
            json!({"tools": [{"googleSearch": {}}, {"functionDeclarations": [{"name": "a"}]}]}),
            "a",
        ),
    ] {
        assert!(!format(wire).remove_hosted_tools(&mut body).is_empty(), "{wire}");
        let names: Vec<String> =
            format(wire).offered_tools(&body).into_iter().map(|tool| tool.name).collect();
        assert_eq!(names, [kept], "{wire}");
        assert_eq!(body.as_object().unwrap().len(), 1, "{wire}");
    }
}

#[test]
fn chat_servers_may_send_parts_and_objects_and_may_abort() {
    let message = json!({"content": [{"text": "a"}, {"text": "b"}], "tool_calls": [{"function": {"name": "t", "arguments": {"k": 1}}}]});
    let body = |reason: &str| {
        json!({"choices": [{"message": message, "finish_reason": reason}]}).to_string()
    };
    let read = decode(Wire::Chat, false, &body("tool_calls"));
    assert_eq!(
        (&*read.text, &*read.tool_calls[0].arguments, read.is_complete()),
        ("ab", r#"{"k":1}"#, true)
    );
    assert!(!decode(Wire::Chat, false, &body("abort")).is_complete());
}
