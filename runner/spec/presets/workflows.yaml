# What `workflow.preset` supplies.
single: {mode: single, agents: []}
plan-implement-review:
  mode: chain
  agents:
    - {id: plan, role: "Study the task and write a short, ordered plan. Change nothing."}
    - {id: implement, role: "Carry out the plan, and say what you changed."}
    - {id: review, role: "Hold the changes against the task. Mend what is wrong, and report how things stand."}
fix-and-verify:
  mode: chain
  agents:
    - {id: fix, role: "Find the cause of the fault, and fix that cause."}
    - {id: verify, role: "Run whatever shows whether the fix works, and report what you saw."}
release-check:
  mode: chain
  agents:
    - {id: inspect, role: "List what has changed, and anything unfinished or undocumented. Change nothing."}
    - {id: test, role: "Run the project's build and tests. Add their results to the findings that you were given."}
    - {id: decide, role: "Say whether this can be released, and name each thing that stands in the way."}
parallel-review:
  mode: orchestrator
  agents:
    - {id: correctness, role: "Look for wrong results and unhandled cases. Change nothing."}
    - {id: tests, role: "Look for behaviour that no test would catch breaking. Change nothing."}
    - {id: clarity, role: "Look for what a newcomer would misread, and for what stands twice. Change nothing."}
security-review:
  mode: orchestrator
  agents:
    - {id: input, role: "Follow untrusted input to wherever it is parsed, run or shown. Change nothing."}
    - {id: access, role: "Check who may do what, and how secrets are kept. Change nothing."}
    - {id: dependencies, role: "Check the dependencies and the build for needless trust. Change nothing."}
router:
  mode: router
  agents:
    - {id: router, role: Choose who should take the task.}
    - {id: code, role: "Write or change code, and check that it works."}
    - {id: review, role: Find faults in existing work.}
    - {id: explain, role: Answer a question about the project.}
evaluator-optimizer:
  mode: evaluator_optimizer
  agents:
    - {id: propose, role: Do the task.}
    - {id: evaluate, role: Judge strictly whether the answer does all that the task asks.}
    - {id: improve, role: "Meet each objection, and give the whole answer again."}
