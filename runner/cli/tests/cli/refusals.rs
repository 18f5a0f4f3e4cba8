//! Specs that cannot mean what they say are refused.

use serde_json::{Value, json};

use crate::support::Project;

fn checking(check: Value) -> Value {
    let script = json!([{"write": {"path": "notes", "content": "TODO"}}, {"say": "{\"n\": 1}"}]);
    json!({"cases": [{"id": "a", "prompt": "Go.", "script": script, "checks": [check]}]})
}

fn under(mut harness: Value) -> Value {
    harness["inherits"] = json!("permissive");
    json!({"harness": harness, "cases": [{"id": "a", "prompt": "Go.", "script": [{"say": "Hi."}]}]})
}

#[test]
fn a_check_that_could_never_fail_is_refused_with_the_fix() {
    let project = Project::new();
    for (check, fix) in [
        (json!({"json_schema": {"tpye": "object"}}), "did you mean `type`"),
        (json!({"json_schema": {"properties": {"n": {"minimun": 2}}}}), "`minimum`"),
        (json!({"json_schema": {"type": "object", "n": {"type": "string"}}}), "`n` is no keyword"),
        (json!({"json_schema": {}}), "json_path: $"),
        (json!({"json_schema": true}), "could never fail"),
        (json!({"json_schema": {"title": "A", "properties": {"n": {}}}}), "could never fail"),
        (json!({"changed_only": ["**"]}), "name the paths"),
        (json!({"changed_only": ["src", "*"]}), "name the paths"),
        (json!({"changed_only": ["./"]}), "name the paths"),
        (json!({"changed_only": ["*.{ts"]}), "no partner"),
        (json!({"output_matches": "^.*"}), "matches any text"),
        (json!({"output_matches": "[^x]*"}), "matches any text"),
        (json!({"output_matches": "(?s)^.*$"}), "matches any text"),
        (json!({"file_absent": "*.log"}), "for a glob"),
        (json!({"not": {"file_exists": "build/*"}}), "for a glob"),
        (json!({"command": "sh test.sh || true"}), "always exits 0"),
        (json!({"any_of": [{"file_exists": "a"}, {"not": {"file_exists": "a"}}]}), "opposite"),
    ] {
        project.run(checking(check)).exits(2).says("suite.yaml:1").says(fix);
    }
    let typed = json!({"agents": [{"output_schema": {"requried": ["n"]}}]});
    project.run(under(typed)).exits(2).says("`required`");
}

#[test]
fn checks_that_only_look_like_those_are_judged() {
    let project = Project::new();
    for (check, code) in [
        (json!({"json_schema": {"x-owner": "me", "properties": {"tpye": {"const": 1}}}}), 0),
        (json!({"json_schema": {"properties": {"n": {"type": "string"}}}}), 1),
        (json!({"json_path": "$"}), 0),
        (json!({"changed_only": ["*.*"]}), 1),
        (json!({"output_matches": "^[^n]*$"}), 1),
    ] {
        project.run(checking(check)).exits(code);
    }
}

#[test]
fn a_command_of_several_lines_fails_with_any_of_them() {
    let project = Project::new();
    for (script, status) in [
        ("test -f built\necho checked\n", "fail"),
        ("! test -f notes\necho checked\n", "fail"),
        ("test -f built && test -f notes\necho checked\n", "fail"),
        ("test -f built || test -f notes\n! test -f built\n", "pass"),
        ("set +e\ntest -f built\n[ $? = 1 ]\n", "pass"),
    ] {
        project.run(checking(json!({"command": script}))).only().is(status);
    }
    let mut suite = checking(json!({"file_exists": "notes"}));
    suite["cases"][0]["setup"] = json!("false\necho ready");
    project.run(suite).only().is("error");
}

#[test]
fn a_path_with_brackets_matches_itself() {
    let project = Project::new();
    for page in ["app/[id]/page.tsx", "app/[user-id]/[[...rest]]/page.tsx", "{name}/page.tsx"] {
        let script = json!([{"write": {"path": page, "content": "new"}}, {"say": "Done."}]);
        let beside = page.replace("page.tsx", "*.tsx");
        let mut cases = json!([
            {"protected": [page]},
            {"protected": [beside]},
            {"protected": ["{{ file }}"], "vars": {"file": page}},
            {"checks": [{"changed": [page]}, {"changed_only": [beside]}]},
        ]);
        for (index, case) in cases.as_array_mut().unwrap().iter_mut().enumerate() {
            (case["id"], case["prompt"], case["script"]) =
                (json!(index), json!("Go."), script.clone());
        }
        let run = project.run(json!({"cases": cases}));
        assert_eq!(run.column("status"), ["fail", "fail", "fail", "pass"], "{page}");

        let rules = json!([{"tool": "write", "pattern": beside, "action": "deny"}]);
        let mut suite = under(json!({"execution_policy": {"permission_rules": rules}}));
        suite["cases"][0]["script"] = script;
        assert_eq!(project.run(suite).exits(0).only().changes(), [""; 0], "{page}");
    }
}

#[test]
fn a_misspelt_category_or_tool_is_refused_with_the_nearest_name() {
    let project = Project::new();
    let policy = |policy: Value| json!({"execution_policy": policy});
    let denying =
        |tool: &str| policy(json!({"permission_rules": [{"tool": tool, "action": "deny"}]}));
    for (harness, nearest) in [
        (policy(json!({"blocked_categories": ["shel"]})), "did you mean `shell`"),
        (policy(json!({"blocked_categories": ["file-system"]})), "did you mean `filesystem`"),
        (policy(json!({"blocked_categories": ["bash"]})), "filesystem, shell, network"),
        (denying("shel"), "did you mean `shell`"),
        (denying("wirte_file"), "did you mean `write_file`"),
        (policy(json!({"config": {"deny_patterns": ["bsah:rm"]}})), "did you mean `bash`"),
        (json!({"agents": [{"tools": ["read", "grepp"]}]}), "did you mean `grep`"),
        (json!({"agents": [{"tools": ["python", "sql"]}]}), "would have none"),
    ] {
        project.run(under(harness)).exits(2).says("suite.yaml:1").says(nearest);
    }
    for harness in [
        policy(json!({"blocked_categories": ["destructive", "credential-access", "fetch"]})),
        denying("WebFetch"),
        denying("batch"),
        json!({"agents": [{"tools": ["read", "python"]}]}),
    ] {
        project.write("spec.yaml", under(harness)).proofmark(&["validate", "spec.yaml"]).exits(0);
    }
}

#[test]
fn a_skill_or_an_instruction_file_that_is_nowhere_is_refused() {
    let project = Project::new();
    let mut skilled = under(json!({"agents": [{"skills": ["birds"]}]}));
    project.run(&skilled).exits(2).says(".agents/skills/birds/SKILL.md");
    project.write("repo/README.md", "");
    skilled["cases"][0]["workspace"] = json!("repo");
    project.run(&skilled).exits(2).says("the skill `birds`");
    project.write("repo/.agents/skills/birds.md", "Birds.").run(&skilled).exits(0);

    let listing = |files: Value| under(json!({"context": {"instruction_files": files}}));
    project.run(listing(json!(["AGENTS.md", "STYLE.md"]))).exits(2).says("has no STYLE.md");
    project.run(listing(json!(["AGENTS.md", "SUPERQODE.md"]))).exits(0);
}

#[test]
fn a_template_that_would_be_sent_as_it_stands_is_refused() {
    let suite = |prompt: &str| json!({"cases": [{"id": "a", "vars": {"x": true}, "prompt": prompt, "script": [{"say": prompt}]}]});
    let project = Project::new();
    project.run(suite("{% if x %}Be brief.{% endif %}")).exits(2).says("if x else");
    let run = project.run(suite("{{ '{%' }} if {{ 'yes' if x else 'no' }} {%s}")).exits(0);
    assert_eq!(run.only().output(), "{% if yes {%s}");
}

#[test]
fn what_was_pasted_into_yaml_is_named() {
    let cases = "cases:\n  - id: a\n    prompt: Go.\n";
    for (text, place, cause) in [
        (format!("```yaml\n{cases}```\n"), ":1", "Markdown code fence"),
        (cases.replace("prompt: ", "prompt:\u{a0}"), ":3", "no-break space"),
        (cases.replace("id: ", "id:\u{a0}"), ":2", "no-break space"),
        ("{\n  // Ours.\n  \"cases\": []\n}".into(), ":2", "begin a comment with `#`"),
    ] {
        Project::new().run(text).exits(2).says(&format!("suite.yaml{place}")).says(cause);
    }
}
