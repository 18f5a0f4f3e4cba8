//! The text of a first suite.

use super::project::Project;
use super::quoted;

const HEAD: &str = "\
# A suite. `proofmark run` runs it; `proofmark schema` describes every key.
# In proofmark.yaml, every setting but the name and the cases is also a default for other suites.
# Evidence and reports go to .proofmark, which git ignores.
version: 1
name: starter
";

const GREETING: &str = r#"
# Each `script` plays the model, so no key is needed. That tests the runtime, the policy and the
# checks, and says nothing of a model. For a real one, pass
# `--runtime NAME --model provider/name`.
cases:
  - id: greeting
    prompt: Write "hello" to proofmark-greeting.txt, then say that you are done.
    script:
      - write: {path: proofmark-greeting.txt, content: "hello\n"}
      - say: I am done.
    checks:
      - file_contains: {path: proofmark-greeting.txt, text: hello}
      - changed_only: [proofmark-greeting.txt]
      - output_contains: done
"#;

/// It passes as it is, so the case that runs the project's own tests is left for the user to switch on.
pub fn suite(project: &Project) -> String {
    let mut text = HEAD.to_owned();
    text += &match &project.agents[..] {
        [] => "\n# Try other runtimes with `--runtime claude-code,codex`, after `proofmark runtimes install`.\n".into(),
        agents => format!("runtimes: [builtin, {}]\n", agents.join(", ")),
    };
    if !project.instruction_files.is_empty() {
        let files = project.instruction_files.join(", ");
        text += &format!(
            "harness:\n  name: project\n  inherits: permissive\n  context: {{instruction_files: [{files}]}}\n"
        );
    }
    text += GREETING;
    text.extend(
        project
            .instruction_files
            .iter()
            .map(|file| format!("      - instructions_loaded: {file}\n")),
    );
    if project.is_known() {
        text += "    # Each trial works in a copy, without what git ignores.\n    workspace: .\n";
    }
    if let Some(tests) = project.tests {
        text +=
            "\n  # To judge a real task by your own tests, write its prompt and remove the `#`.\n";
        text += "  # - id: task\n  #   prompt: Describe the change here.\n  #   workspace: .\n";
        text.extend(project.setup.map(|setup| format!("  #   setup: {}\n", quoted(setup))));
        text += &format!(
            "  #   script: [{{say: I changed nothing.}}]\n  #   checks:\n  #     - command: {}\n",
            quoted(tests)
        );
    }
    text
}
