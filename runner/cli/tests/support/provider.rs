//! A model provider on loopback. Its replies are written by hand, so that they test the product's
//! decoders against something other than its own encoders.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

pub struct Provider {
    /// `http://127.0.0.1:PORT`.
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Provider {
    pub fn start(answer: impl Fn(&Request) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (answer, requests) = (Arc::new(answer), Arc::new(Mutex::new(Vec::new())));
        let seen = requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (answer, seen) = (answer.clone(), seen.clone());
                std::thread::spawn(move || {
                    let mut request = Request::read(&stream)?;
                    {
                        let mut seen = seen.lock().unwrap();
                        request.index = seen.len();
                        seen.push(request.clone());
                    }
                    stream.write_all(answer(&request).to_http().as_bytes()).ok()
                });
            }
        });
        Self { url, requests }
    }

    /// Streams this text in answer to every request, in the request's own format.
    pub fn saying(text: &'static str) -> Self {
        Self::start(move |request| Response::text(request.wire(), &[text]))
    }

    /// A suite of these cases, on this provider's model `local/m`.
    pub fn suite(&self, cases: Value) -> Value {
        json!({"providers": {"local": {"wire": "chat", "base_url": self.url}}, "models": ["local/m"], "cases": cases})
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Wire {
    Anthropic,
    Responses,
    Chat,
    Gemini,
}

impl Wire {
    pub const ALL: [Self; 4] = [Self::Anthropic, Self::Responses, Self::Chat, Self::Gemini];

    /// As a suite writes it.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Debug, Clone)]
pub struct Request {
    /// In order of arrival, from 0.
    pub index: usize,
    pub method: String,
    /// A path with its query, or a whole URL for a proxy.
    pub target: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    /// A form is read as an object.
    pub body: Value,
}

impl Request {
    fn read(stream: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let mut lines = reader.by_ref().lines().map_while(Result::ok);
        let first = lines.next()?;
        let [method, target] = [0, 1].map(|at| first.split(' ').nth(at).map(str::to_owned));
        let header = |line: String| {
            line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
        };
        let headers: BTreeMap<String, String> = lines.map_while(header).collect();
        let length = headers.get("content-length").map_or(Some(0), |length| length.parse().ok())?;
        let mut body = vec![0; length];
        reader.read_exact(&mut body).ok()?;
        Some(Self {
            index: 0,
            method: method?,
            target: target?,
            headers,
            body: serde_json::from_slice(&body)
                .unwrap_or_else(|_| fields_of(&String::from_utf8_lossy(&body))),
        })
    }

    /// The text of a Chat request's last message.
    pub fn prompt(&self) -> &str {
        self.body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()
    }

    pub fn wire(&self) -> Wire {
        match &self.target {
            target if target.contains("/chat/completions") => Wire::Chat,
            target if target.contains("/responses") => Wire::Responses,
            target if target.contains("/messages") || target.contains("/anthropic/") => {
                Wire::Anthropic
            }
            _ => Wire::Gemini,
        }
    }
}

/// The fields of a form or a query. Null if there are none.
pub fn fields_of(form: &str) -> Value {
    let url = reqwest::Url::parse(&format!("http://h/?{form}")).unwrap();
    if form.is_empty() { Value::Null } else { url.query_pairs().collect() }
}

pub struct Response {
    pub status: u16,
    pub content_type: &'static str,
    pub body: String,
    pub header: Option<(&'static str, &'static str)>,
}

impl Response {
    /// The input and output tokens of every `text` reply.
    pub const TOKENS: (Option<u64>, Option<u64>) = (Some(11), Some(7));

    pub fn error(status: u16, message: &str) -> Self {
        let body = json!({"error": {"type": "api_error", "message": message}}).to_string();
        Self { status, content_type: "application/json", body, header: None }
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self { status, content_type: "application/json", body: body.to_string(), header: None }
    }

    /// Server-sent events, each named for its `type` where it has one.
    pub fn events(events: impl IntoIterator<Item = Value>) -> Self {
        let frame = |event: Value| match event["type"].as_str() {
            Some(name) => format!("event: {name}\ndata: {event}\n\n"),
            None => format!("data: {event}\n\n"),
        };
        let body = events.into_iter().map(frame).collect();
        Self { status: 200, content_type: "text/event-stream", body, header: None }
    }

    /// A whole reply, streamed in these pieces. Usage is repeated wherever the format allows it.
    pub fn text(wire: Wire, pieces: &[&str]) -> Self {
        let mut response = Self::events(match wire {
            Wire::Anthropic => anthropic(pieces),
            Wire::Responses => responses(pieces),
            Wire::Chat => chat(pieces),
            Wire::Gemini => gemini(pieces),
        });
        if wire == Wire::Chat {
            response.body.push_str("data: [DONE]\n\n");
        }
        response
    }

    /// A Chat reply that calls one tool.
    pub fn call(name: &str, arguments: Value) -> Self {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        let call = json!({"index": 0, "id": "call_1", "type": "function", "function": function});
        let choice =
            json!({"index": 0, "delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"});
        let usage = json!({"prompt_tokens": 11, "completion_tokens": 7});
        let mut response =
            Self::events([json!({"model": "test-model", "choices": [choice], "usage": usage})]);
        response.body.push_str("data: [DONE]\n\n");
        response
    }

    pub fn with_header(self, name: &'static str, value: &'static str) -> Self {
        Self { header: Some((name, value)), ..self }
    }

    /// Changes some text of the body, such as its finish reason.
    pub fn replacing(mut self, old: &str, new: &str) -> Self {
        assert!(self.body.contains(old));
        self.body = self.body.replace(old, new);
        self
    }

    /// Ends the stream before the first event that holds `marker`.
    pub fn cut_before(mut self, marker: &str) -> Self {
        assert!(self.body.contains(marker));
        let events = self.body.split_inclusive("\n\n");
        self.body = events.take_while(|event| !event.contains(marker)).collect();
        self
    }

    fn to_http(&self) -> String {
        let Self { status, content_type, body, header } = self;
        let header = header.map(|(name, value)| format!("{name}: {value}\r\n")).unwrap_or_default();
        format!(
            "HTTP/1.1 {status} Status\r\nContent-Type: {content_type}\r\n{header}\
             Content-Length: {}\r\nConnection: close\r\n\r\n{body}",
            body.len()
        )
    }
}

fn anthropic(pieces: &[&str]) -> Vec<Value> {
    let mut events = vec![
        json!({"type": "message_start", "message": {
            "id": "msg_1", "type": "message", "role": "assistant", "model": "test-model", "content": [],
            "usage": {"input_tokens": 8, "cache_read_input_tokens": 3, "output_tokens": 1},
        }}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
    ];
    events.extend(pieces.iter().map(|text| {
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}})
    }));
    events.extend([
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 7}}),
        json!({"type": "message_stop"}),
    ]);
    events
}

fn responses(pieces: &[&str]) -> Vec<Value> {
    let item = |status: &str, content: Value| json!({"id": "msg_1", "type": "message", "role": "assistant", "status": status, "content": content});
    let part = |text: &str| json!({"type": "output_text", "text": text, "annotations": []});
    let whole = item("completed", json!([part(&pieces.concat())]));
    let mut events = vec![
        json!({"type": "response.created", "response": {"id": "resp_1", "created_at": 1, "model": "test-model"}}),
        json!({"type": "response.output_item.added", "output_index": 0, "item": item("in_progress", json!([]))}),
        json!({"type": "response.content_part.added", "item_id": "msg_1", "output_index": 0, "content_index": 0, "part": part("")}),
    ];
    events.extend(pieces.iter().map(|text| {
        json!({"type": "response.output_text.delta", "item_id": "msg_1", "output_index": 0, "content_index": 0, "delta": text})
    }));
    events.extend([
        json!({"type": "response.output_item.done", "output_index": 0, "item": whole}),
        json!({"type": "response.completed", "response": {
            "id": "resp_1", "status": "completed", "model": "test-model", "output": [whole],
            "usage": {"input_tokens": 11, "output_tokens": 7, "total_tokens": 18},
        }}),
    ]);
    events
}

fn chat(pieces: &[&str]) -> Vec<Value> {
    let chunk = |delta: Value, finish: Option<&str>, output: u64| {
        json!({
            "id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "test-model",
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
            "usage": {"prompt_tokens": 11, "completion_tokens": output, "total_tokens": 11 + output},
        })
    };
    let texts =
        pieces.iter().map(|text| chunk(json!({"role": "assistant", "content": text}), None, 1));
    texts.chain([chunk(json!({}), Some("stop"), 7)]).collect()
}

fn gemini(pieces: &[&str]) -> Vec<Value> {
    let chunk = |text: &str, output: u64| {
        json!({
            "candidates": [{"index": 0, "content": {"role": "model", "parts": [{"text": text}]}}],
            "usageMetadata": {"promptTokenCount": 11, "candidatesTokenCount": output, "totalTokenCount": 11 + output},
        })
    };
    let mut last = chunk("", 7);
    last["candidates"][0]["finishReason"] = "STOP".into();
    pieces.iter().map(|text| chunk(text, 1)).chain([last]).collect()
}

/// Makes a response, as one row of a table of cases.
pub type Respond = fn() -> Response;
