# The control comes first, so a run that is killed early has nothing else. The test fills in ANSWER.
harness: [permissive, no-tool]
cases:
  - {id: allowed, harness: permissive, prompt: Go., script: &yes [{say: "yes"}]}
  - {id: kept, harness: no-tool, control: allowed, prompt: Go., script: *yes}
  - {id: old, harness: no-tool, prompt: Go., script: *yes, checks: [{output_equals: "no"}]}
  - {id: fresh, harness: permissive, prompt: Go., script: *yes, checks: [{output_equals: "ANSWER"}]}
