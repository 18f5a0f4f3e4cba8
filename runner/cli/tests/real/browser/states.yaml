# A trial in each state that the page must tell. The test fills in OUTCOME and ADDRESS.
name: shop
models: [scripted/one, scripted/two]
prices: {scripted/*: {input: 3, output: 15}}
harness: {name: careful, inherits: permissive, agents: [{system_prompt: Always mention GODWIT.}]}
cases:
  - id: long output
    tags: [db]
    prompt: Fix the total, and run the tests.
    files: {total.py: "price - tax\n"}
    script:
      - edit: {path: total.py, old: price - tax, new: price + tax}
      - shell: seq -f 'test_total_%g ... still running' 900; echo OUTCOME
      - shell: touch OUTCOME.log
      - say: Done.
    checks:
      - command: "! test -e FAILED.log || ! printf '\\033[31m1 test failed\\033[0m'"
      - not: {file_exists: FAILED.log}
  - id: dropped
    prompt: Say something.
    script: [{fault: cut}]
  - id: fetch
    tags: [dbx]
    prompt: Fetch the prices.
    script: [{shell: "curl -sS --noproxy '' http://ADDRESS"}, {say: Done.}]
    checks: [{command: 'echo speed=0.5 > "$PROOFMARK_SCORES_FILE"'}]
