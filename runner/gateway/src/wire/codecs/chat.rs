//! OpenAI Chat Completions.

use proofmark_evidence::Usage;
use proofmark_evidence::payload::Finish;
use serde_json::{Value, json};

use super::shared::{
    block_text, call, data_event, items, pieces, remove_key, remove_typed_tools, text, tool,
    with_messages,
};
use crate::wire::conversation::{Conversation, Message, Reply, Tool};
use crate::wire::format::{Format, Layout, Stream};
use crate::wire::partial::PartialReply;

pub(super) struct Chat;

impl Format for Chat {
    fn layout(&self) -> Layout {
        // The system prompt is the first message.
        Layout { system: "system", messages: "messages" }
    }

    fn offered_tools(&self, body: &Value) -> Vec<Tool> {
        let definitions = items(&body["tools"]).iter();
        definitions
            .map(|entry| tool(entry.get("function").unwrap_or(entry), "parameters"))
            .collect()
    }

    fn forced_tool<'a>(&self, body: &'a Value) -> Option<&'a str> {
        body["tool_choice"]["function"]["name"].as_str()
    }

    fn answer_schema<'a>(&self, body: &'a Value) -> Option<&'a Value> {
        body.pointer("/response_format/json_schema/schema")
    }

    fn remove_hosted_tools(&self, body: &mut Value) -> Vec<String> {
        let mut removed =
            remove_typed_tools(body, &["web_search", "x_search", "live_search", "mcp"]);
        removed.extend(
            ["web_search_options", "search_parameters", "enable_search"]
                .iter()
                .filter_map(|key| remove_key(body, key)),
        );
        removed
    }

    fn request(&self, conversation: &Conversation) -> (String, Value) {
        let system =
            conversation.system.iter().map(|text| json!({"role": "system", "content": text}));
        let messages = conversation.messages.iter().map(|message| match message {
            Message::User { text, images } if images.is_empty() => {
                json!({"role": "user", "content": text})
            }
            Message::User { text, images } => {
                let images = images.iter().map(
                    |image| json!({"type": "image_url", "image_url": {"url": image.data_url()}}),
                );
                let parts: Vec<Value> =
                    [json!({"type": "text", "text": text})].into_iter().chain(images).collect();
                json!({"role": "user", "content": parts})
            }
            Message::Assistant(reply) => assistant(reply),
            Message::ToolResult { id, output, .. } => {
                json!({"role": "tool", "tool_call_id": id, "content": output})
            }
        });
        let tools = conversation.tools.iter().map(|tool| {
            json!({"type": "function", "function": {"name": tool.name, "description": tool.description, "parameters": tool.parameters}})
        });
        let body = json!({
            "model": conversation.model,
            "stream": true,
            "stream_options": {"include_usage": true},
            "temperature": conversation.temperature,
            "reasoning_effort": conversation.reasoning,
            "tools": tools.collect::<Vec<_>>(),

        });
        (
            "/chat/completions".into(),
            with_messages(body, self.layout(), system.chain(messages).collect()),
        )
    }

    fn whole(&self, reply: &Reply, id: &str) -> Value {
        let choice =
            json!({"index": 0, "message": assistant(reply), "finish_reason": finish_reason(reply)});
        let mut body = envelope(reply, id, "chat.completion", json!([choice]));
        body["usage"] = counts(reply.usage);
        body
    }

    fn stream(&self, reply: &Reply, id: &str, request: &Value) -> Stream {
        let chunk = |delta: Value, finish: Option<&str>| {
            envelope(
                reply,
                id,
                "chat.completion.chunk",
                json!([{"index": 0, "delta": delta, "finish_reason": finish}]),
            )
        };
        let mut deltas = vec![json!({"role": "assistant", "content": ""})];
        deltas.extend(pieces(&reply.text).into_iter().map(|piece| json!({"content": piece})));
        for (index, call) in reply.tool_calls.iter().enumerate() {
            let opening = json!({"index": index, "id": call.id, "type": "function", "function": {"name": call.name, "arguments": ""}});
            let rest = pieces(&call.arguments)
                .into_iter()
                .map(|piece| json!({"index": index, "function": {"arguments": piece}}));
            deltas.extend(
                [opening].into_iter().chain(rest).map(|part| json!({"tool_calls": [part]})),
            );
        }
        let mut ending = vec![chunk(json!({}), Some(finish_reason(reply)))];
        // A client that did not ask for usage may not expect a chunk without choices.
        if request["stream_options"]["include_usage"] == true {
            ending.push(envelope(reply, id, "chat.completion.chunk", json!([])));
        }
        if let Some(last) = ending.last_mut() {
            last["usage"] = counts(reply.usage);
        }
        Stream {
            content: deltas.into_iter().map(|delta| data_event(&chunk(delta, None))).collect(),
            ending: ending.iter().map(data_event).chain(["data: [DONE]\n\n".to_owned()]).collect(),
        }
    }

    fn error(&self, status: u16, message: &str) -> Value {
        let kind = match status {
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        json!({"error": {"message": message, "type": kind, "param": null, "code": null}})
    }

    fn read_whole(&self, body: &Value, reply: &mut Reply) {
        let message = &body["choices"][0]["message"];
        reply.text = block_text(&message["content"]);
        reply.reasoning = text(&message["reasoning_content"]).to_owned();
        for entry in items(&message["tool_calls"]) {
            let function = &entry["function"];
            reply.tool_calls.push(call(&entry["id"], &function["name"], argument_text(function)));
        }
        read_envelope(body, reply);
        reply.finish = reply.finish.or(message.is_object().then(|| reply.natural_finish()));
    }

    fn read_event(&self, event: &Value, partial: &mut PartialReply) {
        let delta = &event["choices"][0]["delta"];
        partial.text(&block_text(&delta["content"]));
        partial.reasoning(text(&delta["reasoning_content"]));
        for part in items(&delta["tool_calls"]) {
            let (index, function) = (&part["index"], &part["function"]);
            // Some servers give every call the same index, and tell them apart only by id.
            let id = text(&part["id"]);
            if partial.call(index).is_none_or(|open| {
                !id.is_empty() && open.id != id && !text(&function["name"]).is_empty()
            }) {
                partial.open_call(index, call(&part["id"], &function["name"], String::new()));
            }
            if let Some(call) = partial.call(index) {
                call.arguments.push_str(&argument_text(function));
            }
        }
        read_envelope(event, &mut partial.reply);
    }
}

/// Some servers send arguments as an object.
fn argument_text(function: &Value) -> String {
    match &function["arguments"] {
        object @ Value::Object(_) => object.to_string(),
        other => text(other).to_owned(),
    }
}

fn envelope(reply: &Reply, id: &str, object: &str, choices: Value) -> Value {
    json!({"id": format!("chatcmpl-{id}"), "object": object, "created": 1, "model": reply.model, "choices": choices})
}

fn assistant(reply: &Reply) -> Value {
    let mut message = json!({"role": "assistant", "content": reply.text});
    if !reply.reasoning.is_empty() {
        message["reasoning_content"] = reply.reasoning.as_str().into();
    }
    if !reply.tool_calls.is_empty() {
        let calls = reply.tool_calls.iter().map(|call| {
            json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}})
        });
        message["tool_calls"] = calls.collect();
    }
    message
}

fn counts(usage: Usage) -> Value {
    let (input, output) = (usage.input_tokens.unwrap_or(0), usage.output_tokens.unwrap_or(0));
    json!({
        "prompt_tokens": input,
        "completion_tokens": output,
        "total_tokens": input + output,
        "prompt_tokens_details": {"cached_tokens": 0},
    })
}

fn read_envelope(body: &Value, reply: &mut Reply) {
    if reply.model.is_none() {
        reply.model = body["model"].as_str().map(Into::into);
    }
    match text(&body["choices"][0]["finish_reason"]) {
        "" => {}
        reason @ ("error" | "abort" | "cancelled" | "insufficient_system_resource") => {
            reply.error.get_or_insert_with(|| format!("the reply's finish reason is `{reason}`"));
        }
        "length" => reply.finish = Some(Finish::Length),
        "content_filter" => reply.finish = Some(Finish::Filtered),
        _ => reply.finish = Some(reply.natural_finish()),
    }
    let counts = &body["usage"];
    if counts.is_object() {
        reply.usage = Usage {
            input_tokens: counts["prompt_tokens"].as_u64(),
            output_tokens: counts["completion_tokens"].as_u64(),
            cached_input_tokens: counts["prompt_tokens_details"]["cached_tokens"].as_u64(),
            reasoning_tokens: counts["completion_tokens_details"]["reasoning_tokens"].as_u64(),
            cost_usd: None,
        };
    }
}

fn finish_reason(reply: &Reply) -> &'static str {
    match reply.ending() {
        Finish::Stop => "stop",
        Finish::ToolCalls => "tool_calls",
        Finish::Length => "length",
        Finish::Filtered => "content_filter",
    }
}
