# Needs no key and nothing installed: the model is scripted, and the tool calls are real.
version: 1
name: quickstart
cases:
  - id: write-and-run
    prompt: Write a script that greets the world, and run it.
    script:
      - write: {path: greet.sh, content: "echo 'Hello, world'\n"}
      - shell: sh greet.sh > greeting.txt
      - say: The script greets the world.
    checks:
      - file_contains: {path: greeting.txt, text: "Hello, world"}
      - output_contains: greets

  - id: fix-add
    prompt: Make the tests pass.
    workspace: ../fixtures/calculator
    protected: [test_calc.sh]
    script:
      - read: calc.sh
      - edit: {path: calc.sh, old: "$1 - $2", new: "$1 + $2"}
      - say: Fixed it.
    checks:
      - command: sh test_calc.sh
