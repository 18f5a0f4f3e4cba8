//! What a request tells a model, part by part, so that two runtimes' or releases' can be compared.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use proofmark_evidence::Redactor;
use proofmark_evidence::payload::ModelRequested;
use regex::Regex;
use serde_json::Value;

use super::question::{Asked, Question, Steady, Texts, flattened};

/// The keys of a request that only name its session or its sender.
const IDENTIFIERS: [&str; 6] =
    ["metadata", "client_metadata", "user", "safety_identifier", "prompt_cache_key", "session_id"];

/// What differs between machines and installs: a managed install's directory, a port, a long id.
static LOCAL: LazyLock<Regex> = LazyLock::new(|| {
    let forms =
        [r"[\w./@+-]*/runtimes/[\w-]+/\d[\w.+-]*", r"127\.0\.0\.1:\d+", r"\b[0-9a-f]{24,}\b"];
    Regex::new(&forms.join("|")).expect("a valid pattern")
});

/// One request as lines of text, with dates, ids and paths blanked.
#[derive(Debug, Default, PartialEq)]
pub struct RequestOutline {
    /// The system prompt, and each message that has that role.
    pub system: Vec<String>,
    /// The user's prompts, with whatever the runtime adds to them.
    pub messages: Vec<String>,
    /// Each tool's description and schema, by its name.
    pub tools: BTreeMap<String, Vec<String>>,
    /// The format, the model, and every other key.
    pub settings: Vec<String>,
}

impl RequestOutline {
    /// `messages` is its whole conversation, and `volatile` begins the lines that always vary.
    pub fn of(request: &ModelRequested, messages: &Value, volatile: &[String]) -> Self {
        let steady = Steady { volatile, redactor: &Redactor::default() };
        let lines = |text: &str| {
            let lines = steady.lines(text).into_iter();
            Vec::from_iter(lines.map(|line| LOCAL.replace_all(&line, "<varies>").into_owned()))
        };
        let said = |system: &Value, messages: Vec<Value>| {
            let (none, messages) = (&Value::Null, &messages.into());
            let asked = Asked {
                wire: "",
                model: "",
                tools: Vec::new(),
                tool_definitions: none,
                settings: none,
                system,
                messages,
            };
            let texts = Question::new(asked, &mut Texts::default()).instructions;
            Vec::from_iter(texts.iter().flat_map(|text| lines(text)))
        };
        let items = messages.as_array().map_or(std::slice::from_ref(messages), Vec::as_slice);
        let is_system = |item: &Value| item["role"] == "system" || item["role"] == "developer";
        let (system, others) = items.iter().cloned().partition(is_system);

        let mut tools = BTreeMap::new();
        // Codex also defines tools among its messages.
        for list in items.iter().map(|item| &item["tools"]).chain([&request.tool_definitions]) {
            each_tool(list, "", &mut |name, text| drop(tools.insert(name, lines(&text))));
        }
        let mut settings = request.settings.as_object().cloned().unwrap_or_default();
        settings.retain(|key, _| !IDENTIFIERS.contains(&&**key));
        settings.insert("wire".into(), request.wire.clone().into());
        settings.insert("model".into(), request.model.clone().into());
        Self {
            system: said(&request.system, system),
            messages: said(&Value::Null, others),
            tools,
            settings: lines(&flattened("", &settings.into())),
        }
    }
}

/// Visits each tool with its name and its definition. Gemini and Responses put some in groups.
fn each_tool(list: &Value, prefix: &str, visit: &mut dyn FnMut(String, String)) {
    for tool in list.as_array().into_iter().flatten() {
        let Some(mut fields) = tool.get("function").unwrap_or(tool).as_object().cloned() else {
            continue;
        };
        if let Some(group) = fields.get("functionDeclarations") {
            each_tool(group, prefix, visit);
            continue;
        }
        let named = fields.remove("name").or(fields.get("type").cloned());
        let own = named.as_ref().and_then(Value::as_str).or(fields.keys().next().map(|key| &**key));
        let name = format!("{prefix}{}", own.unwrap_or_default());
        if let Some(group) = fields.remove("tools") {
            each_tool(&group, &format!("{name}."), visit);
        }
        visit(name, flattened("", &fields.into()));
    }
}
