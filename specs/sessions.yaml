# One case for each session capability, checked at the model wire. A runtime that does not
# declare a capability is `unsupported` on its case, so run this with --allow-unsupported.
version: 1
name: sessions
approvals: deny
cases:
  - id: second-turn
    turns:
      - &remember
        prompt: Remember the word ALBATROSS.
        script: [{say: Noted as WORD-ONE.}]
      - prompt: Which word was it?
        script: [{say: That one.}]
        checks: &remembers
          - request_contains: ALBATROSS
          - request_contains: WORD-ONE
          # An earlier turn's answer is not counted again.
          - not: {output_contains: WORD-ONE}

  - id: resume
    turns:
      - *remember
      - {resume: true, prompt: "Which word was it?", script: [{say: That one.}], checks: *remembers}

  - id: fork
    turns:
      - *remember
      - {fork: true, prompt: Now remember BARNACLE., script: [{say: Noted.}], checks: *remembers}
      - prompt: Which words do you know?
        script: [{say: Just one.}]
        checks:
          - request_contains: ALBATROSS
          - not: {request_contains: BARNACLE}

  - id: steer
    turns:
      - prompt: Make a file.
        steer: Mention CORMORANT too.
        script: [{shell: echo made > made.txt}, {say: Made it.}, {say: Made it.}]
        checks: [{request_contains: CORMORANT}, {output_contains: Made it.}]

  - id: interrupt
    turns:
      - *remember
      - {prompt: Write a long essay., interrupt: true, script: [{write: {path: essay.txt, content: "long\n"}}]}
      - {prompt: "Which word was it?", script: [{say: That one.}], checks: *remembers}
    checks: [{file_absent: essay.txt}, {output_contains: That one.}]

  - id: compact
    turns:
      - *remember
      - compact: true
        script: [{say: <summary>In short DUNLIN.</summary>}, {say: <summary>In short DUNLIN.</summary>}]
      - {prompt: Go on., script: [{say: Going on.}], checks: [{request_contains: DUNLIN}]}

  - id: configure
    turns:
      - *remember
      - model: second-model
        prompt: Which word was it?
        script: [{say: That one.}]
        checks: [{request_contains: ALBATROSS}, {request_contains: second-model}]

  - id: history
    turns:
      - *remember
      - {history: true, checks: [{output_contains: ALBATROSS}, {output_contains: WORD-ONE}]}

  - id: permissions
    turns:
      - prompt: Make the first file.
        script: [{shell: echo one > first.txt}, {say: Done.}]
      - permission_mode: balanced
        prompt: Make the second file.
        script: [{shell: echo two > second.txt}, {say: I was refused.}]
    checks: [{file_exists: first.txt}, {file_absent: second.txt}]

  - id: images
    prompt: What colour is this?
    images: [../fixtures/images/red.png]
    script: [{say: Red.}]
    # How every PNG begins, in base64.
    checks: [{request_contains: iVBORw0KGgo}]
