category: accuracy
description: A few maths problems. For a real model, drop the limit and raise the threshold
launcher: slurm

server:
  - name: llama
    command: [llama-server, --model, "{env.MODEL_GGUF}", --host, "{bind}", --port, "{port}", --threads, 1]
    fatal: [failed to load model, out of memory]

accuracy:
  - name: gsm8k
    kind: gsm8k
    data: "{env.GSM8K_JSONL}"
    shots: 1
    limit: 3
    streams: 1
    output-tokens: 48
    threshold: 0
