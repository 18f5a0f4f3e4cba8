# A suite. `proofmark run` runs it; `proofmark schema` describes every key.
# In proofmark.yaml, every setting but the name and the cases is also a default for other suites.
# Evidence and reports go to .proofmark, which git ignores.
version: 1
name: starter

# Try other runtimes with `--runtime claude-code,codex`, after `proofmark runtimes install`.
# The model is scripted, so no key is needed. For a real one, pass `--model provider/name`.
cases:
  - id: greeting
    prompt: Write "hello" to greeting.txt, then say that you are done.
    script:
      - write: {path: greeting.txt, content: "hello\n"}
      - shell: cat greeting.txt
      - say: I am done.
    checks:
      - file_contains: {path: greeting.txt, text: hello}
      - output_contains: done
