# HumanEval (OpenAI, MIT licence), which is not shipped here. Put your copy of HumanEval.jsonl.gz
# beside this file. As it stands it plays the reference solutions; pass --model to test a model.
version: 1
name: humaneval
timeout: 3m
cases:
  - dataset: HumanEval.jsonl.gz
    id: "{{ task_id }}"
    prompt: Complete the function `{{ entry_point }}` in solution.py, and keep its signature.
    files:
      solution.py: "{{ prompt }}"
    script:
      - write: {path: solution.py, content: "{{ prompt }}{{ canonical_solution }}"}
      - say: Done.
    hidden:
      # A solution that exits early would otherwise end the tests with code 0.
      finished.txt: "no"
      run_tests.py: |
        from solution import *
        {{ test }}
        check({{ entry_point }})
        with open("finished.txt", "w") as marker:
            marker.write("yes")
    checks:
      - command: [python3, run_tests.py]
      - file_equals: {path: finished.txt, text: "yes"}
