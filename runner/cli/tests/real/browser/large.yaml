# Each row of bad.csv fails its seventh check. The test fills in ANSWER.
harness: [no-tool, permissive]
cases:
  - dataset: good.csv
    id: "{{ id }}"
    harness: no-tool
    prompt: Go.
    script: [{say: "{{ 'word ' * 400 }}"}]
  - dataset: bad.csv
    id: "{{ id }}"
    harness: permissive
    prompt: Go.
    script: [{write: {path: a.txt, content: "new line\n"}}, {say: "{{ 'word ' * 400 }}"}]
    checks: [&fine {output_contains: word}, *fine, *fine, *fine, *fine, *fine, {output_contains: ANSWER}]
