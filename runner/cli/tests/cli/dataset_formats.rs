//! Datasets as people have them.

use parquet::basic::Compression;
use serde_json::{Value, json};

use crate::support::{Project, repository};

fn saying(dataset: impl Into<Value>, text: &str) -> Value {
    json!({"cases": [{"dataset": dataset.into(), "prompt": "Say it.", "script": [{"say": text}]}]})
}

/// A suite in which the agent says a row's `said`, and this check judges it.
fn judged(check: Value) -> Value {
    let mut suite = saying("rows.jsonl", "{{ said }}");
    suite["cases"][0]["checks"] = json!([check]);
    suite
}

#[test]
fn rows_are_found_inside_an_object() {
    let project = Project::new();
    let task = "{\"name\": \"sums\", \"authors\": [{\"mail\": \"x\"}], \"examples\": [\n{\"q\": \"a\"},\n{\"q\": \"b\"}\n]}";
    let run = project.write("task.json", task).run(saying("task.json", "{{ q }}"));
    assert_eq!(run.exits(0).column("output"), ["a", "b"]);
    project.write("task.json", task.replace("{\"q\": \"b\"}", "{}"));
    project.run(saying("task.json", "{{ q }}")).exits(2).says("task.json:3");

    project.write("splits.json", json!({"train": [{"q": "a"}], "test": [{"q": "b"}]}));
    project.run(saying("splits.json", "{{ q }}")).exits(2).says("name a `field`");
    let named = |field: &str| {
        project.run(saying(json!({"path": "splits.json", "field": field}), "{{ q }}"))
    };
    assert_eq!(named("test").exits(0).column("output"), ["b"]);
    named("tset").exits(2).says("`test`");
}

#[test]
fn an_object_of_columns_is_a_table() {
    let project = Project::new();
    for table in [
        json!({"q": {"0": "a", "1": "b"}, "n": {"0": 1, "1": 2}}),
        json!({"q": ["a", "b"], "n": [1, 2]}),
    ] {
        let run = project.write("table.json", table).run(saying("table.json", "{{ q }}{{ n }}"));
        assert_eq!(run.exits(0).column("output"), ["a1", "b2"]);
    }
}

#[test]
fn a_row_of_totals_is_not_taken_for_a_case() {
    let project = Project::new();
    project.write("rows.csv", "id,q,n\nsum,1 + 1,2\nTotal,,2\n");
    project.run(saying("rows.csv", "{{ n }}")).exits(2).says("rows.csv:3").says("row of totals");
}

#[test]
fn a_glob_reads_each_file_in_order() {
    let project = Project::new();
    project.write("data/b/rows.csv", "text\nthree\n").write("data/a/rows.csv", "text\none\ntwo\n");
    project.write("data/a/.rows.csv", "junk").write("data/[id].csv", "text\nitself\n");
    let run = project.run(saying("data/*/*.csv", "{{ text }}")).exits(0);
    assert_eq!(run.column("case"), ["a/rows-1", "a/rows-2", "b/rows-1"]);
    assert_eq!(run.column("output"), ["one", "two", "three"]);
    assert_eq!(project.run(saying("data/[id].csv", "{{ text }}")).only().output(), "itself");
    project.run(saying("data/*.jsonl", "{{ text }}")).exits(2).says("no file matches");

    let run =
        project.write("asks/first.md", "Why?\n").run(saying("asks/*.md", "{{ name }}: {{ text }}"));
    assert_eq!(run.exits(0).case("first").output(), "first: Why?");
}

#[test]
fn a_directory_is_a_case_and_its_answer_stays_out_of_the_workspace() {
    let project = Project::new();
    for (name, word) in [("one", "alpha"), ("two", "beta")] {
        project.write(&format!("cases/{name}/prompt.md"), "Read it.\n");
        project.write(&format!("cases/{name}/expected.txt"), "alpha\n");
        project.write(&format!("cases/{name}/repo/word"), word);
        project.write(&format!("cases/{name}/tests/check.sh"), "test -f word");
    }
    let suite = json!({"cases": [{
        "dataset": "cases", "prompt": "{{ prompt }}", "workspace": "{{ repo }}", "hidden": "{{ tests }}",
        "script": [{"say": "Done."}],
        "checks": [{"command": "sh check.sh"}, {"file_absent": "expected.txt"}, {"file_equals": {"path": "word", "text": "{{ expected }}"}}],
    }]});
    let run = project.run(&suite).exits(1);
    assert_eq!(run.column("case"), ["one", "two"]);
    assert_eq!(run.column("status"), ["pass", "fail"]);
    project
        .write("cases/zero/notes.md", "")
        .run(suite)
        .exits(2)
        .says("cases/zero")
        .says("`prompt`");
}

#[test]
fn a_workbook_is_read_as_its_sheet_shows_it() {
    let (project, path) = (Project::new(), repository("fixtures/datasets/cases.xlsx"));
    let run =
        project.run(saying(&*path, "{{ code }} {{ version }} {{ due }} {{ note }}.")).exits(0);
    assert_eq!(run.column("output"), ["007 3.10 2027-03-04 é, \"x\".", "012 3.12 2027-12-31 ."]);
    let sheet =
        |name: &str| project.run(saying(json!({"path": path, "sheet": name}), "{{ about }}"));
    assert_eq!(sheet("Read me").exits(0).column("output"), ["Two cases."]);
    let run = project.run(saying(&*path, "{{ group }} {{ 'null' if total is none else total }}"));
    assert_eq!(run.exits(0).column("output"), ["both null", "both 5"]);
    sheet("Readme").exits(2).says("Read me");
    project
        .write("bad.xlsx", "id\n1\n")
        .run(saying("bad.xlsx", "x"))
        .exits(2)
        .says("cannot be read");
}

#[test]
fn a_table_that_needs_an_option_names_it() {
    let project = Project::new();
    std::fs::write(project.path("old.csv"), b"q,a\ncaf\xe9,\x80 5\n").unwrap();
    project.write("bare.csv", "one;1\ntwo;2\n");
    for (file, option, value, outputs) in [
        ("old.csv", "encoding", json!("cp1252"), &["café € 5"][..]),
        ("bare.csv", "columns", json!(["q", "a"]), &["one 1", "two 2"]),
    ] {
        project.run(saying(file, "{{ q }} {{ a }}")).exits(2).says(&format!("`{option}`"));
        let run = project.run(saying(json!({"path": file, option: value}), "{{ q }} {{ a }}"));
        assert_eq!(run.exits(0).column("output"), outputs);
    }
    project
        .run(saying(json!({"path": "bare.csv", "sheet": "a"}), "x"))
        .exits(2)
        .says("`sheet` has no meaning");
}

#[test]
fn spaces_after_commas_a_repeated_header_and_nan_are_read() {
    let project = Project::new();
    for (name, text) in [
        ("spaced.csv", "q, \"a\"\none, \"1, 2\"\nq, a\ntwo,  3\n"),
        (
            "python.jsonl",
            "{\"q\": \"one\", \"a\": \"1, 2\", \"n\": NaN}\n{\"q\": \"two\", \"a\": 3, \"n\": -Infinity}\n",
        ),
    ] {
        let run = project.write(name, text).run(saying(name, "{{ q }}={{ a }}"));
        assert_eq!(run.exits(0).column("output"), ["one=1, 2", "two=3"], "{name}");
    }
    project.run(saying("python.jsonl", "{{ n }}")).exits(2).says("`n` is null");
}

#[test]
fn a_slip_in_json_is_named_with_its_line() {
    let project = Project::new();
    for (name, text, line, cause) in [
        ("a.json", "```json\n[{\"q\": 1}]\n```\n", 1, "Markdown code fence"),
        ("b.jsonl", "{\"q\": 1}\n# More.\n{\"q\": 2}\n", 2, "a comment"),
        ("c.json", "[\n{\"q\": 1},\n]\n", 3, "trailing comma"),
        ("d.jsonl", "{\"q\": 1},\n{\"q\": 2}\n", 1, "trailing comma"),
        ("e.jsonl", "{\"q\": 1,}\n", 1, "trailing comma"),
        ("f.jsonl", "{'q': 1}\n", 1, "double quotes"),
        ("g.jsonl", "{\"q\": True}\n", 1, "lower case"),
        ("h.csv", "```csv\nq\n1\n```\n", 4, "Markdown code fence"),
    ] {
        project
            .write(name, text)
            .run(saying(name, "{{ q }}"))
            .exits(2)
            .says(&format!("{name}:{line}"))
            .says(cause);
    }
}

#[test]
fn any_of_a_list_of_answers_will_do() {
    let project = Project::new();
    let rows = ["a.c", "Lima", "abc"].map(|said| {
        json!({"said": said, "answer": ["a.c", "Lima"], "span": {"text": "x"}}).to_string()
    });
    project.write("rows.jsonl", rows.join("\n"));
    for check in [
        json!({"output_contains": "{{ answer }}"}),
        json!({"output_matches": "^{{ answer }}$"}),
        json!({"output_equals": "{{ answer | any_of }}"}),
    ] {
        assert_eq!(project.run(judged(check.clone())).column("status"), ["pass", "pass", "fail"]);
        assert_eq!(
            project.run(judged(json!({"not": check}))).column("status"),
            ["fail", "fail", "pass"]
        );
    }
    project
        .run(judged(json!({"output_equals": "{{ answer }}"})))
        .exits(2)
        .says("any_of")
        .says("tojson");
    project
        .run(judged(json!({"output_contains": "{{ span }}"})))
        .exits(2)
        .says("name a part of it");
    for answers in [json!([]), json!(["a", ""])] {
        project.write("rows.jsonl", json!({"said": "a", "answer": answers}));
        project.run(judged(json!({"output_contains": "{{ answer }}"}))).exits(2).says("empty");
    }
}

#[test]
fn json_text_a_map_of_files_and_an_odd_name_can_be_used() {
    let project = Project::new();
    let row = json!({"said": "Hi.", "meta": "{\"v\": 1.10}", "175b": {"answer": "big"}, "files": {"src/a.txt": "{{ kept }}"}, "tests": "{\"t.sh\": \"test -f src/a.txt\"}"});
    project.write("rows.jsonl", row);
    let mut suite = saying("rows.jsonl", "{{ (meta | fromjson).v }} {{ row['175b'].answer }}");
    let case = &mut suite["cases"][0];
    (case["files"], case["hidden"]) = (json!("{{ files }}"), json!("{{ tests | fromjson }}"));
    case["checks"] = json!([{"command": "sh t.sh"}, {"file_contains": {"path": "src/a.txt", "text": "kept }}"}}]);
    assert_eq!(project.run(&suite).exits(0).only().output(), "1.10 big");

    project.run(saying("rows.jsonl", "{{ 175b.answer }}")).exits(2).says("row[\"175b\"]");
    project.run(saying("rows.jsonl", "{{ meta.v }}")).exits(2).says("meta | fromjson");
    project.write("rows.jsonl", json!({"meta": "{\"v\": 1}", "175b": {"answer": 1}, "files": {"../out": "x"}, "tests": "{}"}));
    project.run(suite).exits(2).says("inside the workspace");
}

#[test]
fn chat_messages_are_never_sent_as_their_json() {
    let project = Project::new();
    let mut suite = saying("rows.jsonl", "Hi.");
    suite["cases"][0]["prompt"] = json!("{{ messages }}");
    let (system, user) = (
        json!({"role": "system", "content": "Be brief."}),
        json!({"role": "user", "content": "Why?"}),
    );
    let trial =
        project.write("rows.jsonl", json!({"messages": [user]})).run(&suite).exits(0).only();
    assert_eq!(trial.text("turn.started", "prompt"), "Why?");
    project.write("rows.jsonl", json!({"messages": [system, user]}));
    project.run(suite).exits(2).says("messages[-1].content");
}

#[test]
fn values_stay_as_typed_at_any_depth() {
    const TEXT: &str = "{{ v }} {{ deep.list[0] }} {{ deep.list[1] }} {{ deep.big }} {{ n + 1 }}";
    const TYPED: &str = "3.10 1234e56 1234e567 123456789012345678901234567890 3";
    let row = r#"{"v": 3.10, "deep": {"list": [1234e56, 1234e567], "big": 123456789012345678901234567890}, "n": 2}"#;
    let project = Project::new();
    assert_eq!(
        project.write("rows.jsonl", row).run(saying("rows.jsonl", TEXT)).only().output(),
        TYPED
    );
    let suite = format!(
        "repeats: \"2\"\ncases:\n  - {{id: é, tags: 3.10, vars: &v {row}, prompt: Go., script: [say: '{TEXT}']}}\n  - {{id: b, tags: [3.10], vars: *v, prompt: Go., script: [say: '{TEXT}']}}"
    );
    assert_eq!(project.run_with(suite, &["--tag", "3.10"]).exits(0).column("output"), [TYPED; 4]);
}

#[test]
fn the_advice_for_a_null_keeps_zero_and_false() {
    const ADVICE: &str = "{{ n if n is not none else \"\" }}";
    let project = Project::new();
    project
        .write("rows.jsonl", "{\"n\": 0}\n{\"n\": false}\n{\"n\": null, \"m\": {\"k\": null}}\n");
    project.run(saying("rows.jsonl", "{{ n }}")).exits(2).says("rows.jsonl:3").says(ADVICE);
    let run = project.run(saying("rows.jsonl", &format!("[{ADVICE}]"))).exits(0);
    assert_eq!(run.column("output"), ["[0]", "[false]", "[]"]);
    project.run(saying("rows.jsonl", "{{ m.k if m is defined else 1 }}")).exits(2).says("is null");
}

#[test]
fn a_row_never_runs_in_a_shell_within_a_command() {
    let project = Project::new();
    let marker = project.path("ran");
    project.write(
        "rows.jsonl",
        json!({"said": format!("$(touch {})", marker.display()), "test": "exit 1"}),
    );
    for (command, code) in [
        (json!(["sh", "-c", "printf %s \"{{ said }}\" > f; [ -s f ]"]), 0),
        (json!(["env", "sh", "-ec", "[ -n {{ said }} ]"]), 0),
        (json!("sh -c '[ -n \"$1\" ]' sh {{ said }}"), 0),
        (json!(["sh", "-c", "{{ test }}"]), 1),
        (json!("sh -c {{ test }}"), 1),
        (json!("sh -c 'echo \"{{ said }}\"'"), 2),
        (json!("eval \"echo {{ said }}\""), 2),
        (json!("echo \"${A:-${B}{{ said }}}\""), 2),
        (json!("echo \"$(case a in a) echo {{ said }};; esac)\""), 2),
        (json!(": \"${A:-\"it's\"}\"; echo {{ said }}"), 2),
    ] {
        project.run(judged(json!({"command": command}))).exits(code);
        assert!(!marker.exists(), "{command}");
    }
}

#[test]
fn a_filter_may_work_on_a_large_value_but_not_without_end() {
    let project = Project::new();
    project.write(
        "rows.jsonl",
        json!({"list": vec!["word"; 6000], "text": format!(" {} ", "x".repeat(1 << 20))}),
    );
    let run = project.run(saying(
        "rows.jsonl",
        "{{ list | tojson | fromjson | length }} {{ text | trim | length }}",
    ));
    assert_eq!(run.exits(0).only().output(), "6000 1048576");
    project
        .run(saying("rows.jsonl", "{{ (text * 90) | length }}"))
        .exits(2)
        .says("limit of 10000 steps");
}

#[test]
fn no_width_or_count_takes_an_expression_past_its_limits() {
    let project = Project::new();
    project.write("rows.jsonl", json!({"n": 3, "list": [1], "text": "x".repeat(1 << 16)}));
    let say =
        |expression: &str| project.run(saying("rows.jsonl", &format!("{{{{ {expression} }}}}")));
    for expression in [
        "[1] | tojson(99999999999)",
        "[1] | tojson(indent=99999999999)",
        "[[1]] | map('tojson', 99999999999)",
        "'a' | indent(99999999999)",
        "'%99999999999s' | format('a')",
        "'%.99999999999f' | format(1.5)",
        "('%(a)s' * 99999) | format(a=text)",
        "'a' * 99999999999",
        "[1] | batch(99999999999, 0)",
        "[1] | batch(9999, [1] | batch(9999, text)) | string",
        "[1] | slice(9999, [1] | slice(9999, text)) | string",
        "range(9999) | map(attribute='a', default=range(9999)) | string",
    ] {
        say(expression).exits(2).says("limit of 10000 steps");
    }
    for expression in ["list * 99999999", "99999999 * [text] ~ ''", "(n * (list * n)) | string"] {
        say(expression).exits(2).says("no list");
    }
    say(&format!("[{}]", "text,".repeat(1100))).exits(2).says("limit of 64 MiB");
    let within = "'*' * n ~ -n * 2 ** 2 ~ list | tojson(1) ~ range(n) | batch(2, 9) | last";
    assert_eq!(say(within).exits(0).only().output(), "***-12[\n 1\n][2, 9]");
}

#[test]
fn an_expression_that_minijinja_panics_on_is_refused() {
    let project = Project::new();
    project.write("rows.jsonl", json!({"n": 3}));
    project.run(saying("rows.jsonl", "{{ '%(é)s' | format(a=n) }}")).exits(2).says("cannot fill");
}

fn write_parquet(project: &Project, compression: Compression, texts: &[&str]) {
    write_parquet_of("UTF8", project, compression, texts);
}

fn write_parquet_of(kind: &str, project: &Project, compression: Compression, texts: &[&str]) {
    use parquet::data_type::ByteArrayType;
    use parquet::file::properties::WriterProperties;
    use parquet::file::writer::SerializedFileWriter;
    use parquet::schema::parser::parse_message_type;

    let schema =
        parse_message_type(&format!("message row {{ required binary q ({kind}); }}")).unwrap();
    let properties = WriterProperties::builder().set_compression(compression).build();
    let file = std::fs::File::create(project.path("rows.parquet")).unwrap();
    let mut writer = SerializedFileWriter::new(file, schema.into(), properties.into()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let values = Vec::from_iter(texts.iter().map(|text| (*text).into()));
    column.typed::<ByteArrayType>().write_batch(&values, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.close().unwrap();
}

#[test]
fn a_parquet_row_is_held_to_the_limit_of_any_other() {
    let (project, long) = (Project::new(), "x".repeat(41 << 20));
    // The first is refused by the file's own counts, and the second once it has been read.
    for (texts, line) in [(&[&*long][..], 1), (&["short", &long], 2)] {
        write_parquet(&project, Compression::UNCOMPRESSED, texts);
        let run = project.run(saying("rows.parquet", "{{ q }}")).exits(2);
        run.says(&format!("rows.parquet:{line}")).says("limit of 32 MiB");
    }
}

#[test]
fn a_parquet_decimal_has_at_most_a_thousand_places() {
    let project = Project::new();
    let read = |places: u32| {
        let kind = format!("DECIMAL(2000, {places})");
        write_parquet_of(&kind, &project, Compression::UNCOMPRESSED, &["\x07"]);
        project.run(saying("rows.parquet", "{{ q }}"))
    };
    assert_eq!(read(1000).exits(0).only().output(), format!("0.{}7", "0".repeat(999)));
    read(1001).exits(2).says("limit of 1000 decimal places");
}

#[test]
fn no_room_is_made_for_values_that_a_parquet_page_only_claims() {
    let project = Project::new();
    write_parquet(&project, Compression::UNCOMPRESSED, &["once"]);
    let mut bytes = std::fs::read(project.path("rows.parquet")).unwrap();
    // In the first page's header, the dictionary has one value.
    let header = bytes.windows(3).position(|field| field == b"\x4c\x15\x02").unwrap();
    bytes[header + 2] = 0x7e;
    std::fs::write(project.path("rows.parquet"), bytes).unwrap();
    project.run(saying("rows.parquet", "{{ q }}")).exits(2).says("the column `q` is damaged");
}

#[test]
fn parquet_is_read_under_each_usual_compression() {
    let (project, long) = (Project::new(), "again".repeat(100));
    for compression in [
        Compression::UNCOMPRESSED,
        Compression::SNAPPY,
        Compression::GZIP(Default::default()),
        Compression::ZSTD(Default::default()),
        Compression::BROTLI(Default::default()),
        Compression::LZ4,
        Compression::LZ4_RAW,
    ] {
        write_parquet(&project, compression, &["once", &long]);
        let run = project.run(saying("rows.parquet", "{{ q }}")).exits(0);
        assert_eq!(run.column("output"), ["once", &long], "{compression:?}");
    }
}
