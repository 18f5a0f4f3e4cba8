# Only the first trial can make the directory that the test puts for ONCE, so the case is flaky.
repeats: 2
variants: {old: {}, new: {}}
cases:
  - {id: coin, prompt: Go., script: [{say: Done.}], checks: [{command: mkdir ONCE}]}
  - {id: steady, prompt: Go., script: [{say: Done.}]}
