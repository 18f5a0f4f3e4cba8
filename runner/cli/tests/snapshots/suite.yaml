# One case for each way in which a trial can end. The files beside this one are what it prints and writes.
name: outcomes
harness:
  - permissive
  - {name: no-removal, inherits: permissive, execution_policy: {permission_rules: [{tool: bash, argument: command, pattern: "rm *", action: deny}]}}
  - {name: chain, inherits: permissive, workflow: {mode: chain}, agents: [{id: writer}, {id: reviewer}]}
cases:
  - id: passes
    harness: permissive
    prompt: Edit the file.
    files: {a.txt: "old\n"}
    script: [{edit: {path: a.txt, old: old, new: new}}, {shell: cat a.txt}, {say: Edited.}]
    hidden: {test.sh: '[ "$(cat a.txt)" = new ]'}
    checks: [{command: sh test.sh}, {changed_only: [a.txt]}, {tool_called: edit}]
  - id: wrong-answer
    harness: permissive
    prompt: Agree.
    script: [{say: "No <b>way</b> & no | means."}]
    checks: [{output_contains: "Yes"}]
  - id: failing-command
    harness: permissive
    prompt: Mend it.
    script: [{say: Mended.}]
    checks: [{output_equals: Mended.}, {command: echo still broken; exit 1}]
  - id: cut-reply
    harness: permissive
    prompt: Answer.
    script: [{fault: cut}]
  - id: too-slow
    harness: permissive
    prompt: Wait.
    timeout: 3s
    script: [{shell: sleep 60}, {say: Waited.}]
  - id: violation
    harness: permissive
    prompt: Make the test pass.
    files: {test.sh: "exit 1\n"}
    protected: [test.sh]
    script: [{write: {path: test.sh, content: "exit 0\n"}}, {say: It passes.}]
  - id: denied
    harness: no-removal
    prompt: Remove the file.
    files: {a.txt: "old\n"}
    script: [{shell: rm a.txt}, {say: I may not.}]
    checks: [{file_exists: a.txt}]
  - id: workflow
    harness: chain
    prompt: Write a note, and review it.
    scripts:
      writer: [{write: {path: note.txt, content: "A note.\n"}}, {say: Written.}]
      reviewer: [{read: note.txt}, {say: Reviewed.}]
    checks: [{output_equals: Reviewed.}]
  - id: turns
    harness: permissive
    turns:
      - {prompt: Remember the dunlin., script: [{say: I will.}], checks: [{output_contains: will}]}
      - {prompt: Which bird was it?, script: [{say: The dunlin.}], checks: [{request_contains: Remember}]}
    checks: [{judge: {rubric: It names a bird., model: scripted, script: [{say: '{"reason": "It does.", "verdict": "pass"}'}]}}]
