category: stress
description: Answers must stay right while the server is busy
launcher: slurm
thresholds: ["e2e.p90<60s"]

server:
  - name: llama
    command: [llama-server, --model, "{env.MODEL_GGUF}", --host, "{bind}", --port, "{port}", --parallel, 4, --threads, 1]
    fatal: [failed to load model, out of memory]

scenario:
  profile: concurrent
  streams: 2
  max-requests: 12
  prompt-tokens: 32
  output-tokens: 16

accuracy:
  - kind: pattern
    data: capitals.jsonl
    ignore-case: true
    streams: 1
    output-tokens: 24
    threshold: 60%
