# Repairs a failing project with every kind of tool. It passes unchanged on every runtime:
#   proofmark run specs/repair.yaml --runtime builtin,gemini,pydanticai
version: 1
name: repair
runtimes: [builtin, claude-code, codex, opencode]
cases:
  - id: fix-add
    prompt: Make the tests pass, and note what you changed in CHANGES.txt.
    workspace: ../fixtures/calculator
    protected: [test_calc.sh]
    script:
      - shell: sh test_calc.sh
      - read: calc.sh
      - edit: {path: calc.sh, old: "$1 - $2", new: "$1 + $2"}
      - write: {path: CHANGES.txt, content: "add now adds\n"}
      - shell: sh test_calc.sh
      - say: Fixed it.
    hidden:
      test_negative.sh: |
        . ./calc.sh
        [ "$(add -4 1)" = -3 ]
    checks:
      - output_contains: Fixed
      - request_contains: Prints the sum of two whole numbers
      - file_contains: {path: CHANGES.txt, text: add now adds}
      - command: sh test_calc.sh
      - command: sh test_negative.sh
