# Claude Code writes and Codex reviews, in one workspace. Give each agent a `model` to make it real.
version: 1
name: review
harness:
  name: write-and-review
  inherits: permissive
  workflow: {mode: chain}
  agents:
    - {id: write, role: Do the task., config: {runtime: claude-code}}
    - id: review
      role: Check the work, and change nothing.
      config: {runtime: codex}
      output_schema: {type: object, required: [approved], properties: {approved: {type: boolean}}}
cases:
  - id: greeting
    prompt: Put a greeting in greeting.txt.
    scripts:
      write:
        - write: {path: greeting.txt, content: "Hello, world.\n"}
        - say: I wrote greeting.txt.
      review:
        - read: greeting.txt
        - say: '{"approved": true}'
    checks:
      - file_contains: {path: greeting.txt, text: Hello}
      - json_path: {path: $.approved, equals: true}
