# The paper's site: 144 nodes that each take one VM.

hosts:
  - name: node[001-144]
    cpu: 1
    memory: 1024

scheduling:
  backfilling: aggressive
  suspension: all
  migration: true

overheads:
  suspend_rate: 50
  resume_rate: 50
  network_rate: 10
