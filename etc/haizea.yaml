# A site of four simulated hosts: haizea serve --config etc/haizea.yaml
# Every key is optional, and these values are the defaults. See docs/reference/configuration.md.

listen: 127.0.0.1:42493
state: haizea.db              # a SQLite file, beside this one
# timezone: Europe/Madrid     # for times without an offset; the default is the machine's

hosts:
  - name: node[1-4]
    cpu: 4                    # cores
    memory: 8G
  # - name: gpu[01-02]
  #   cpu: 32
  #   memory: 256G
  #   resources: {gpu: 2}     # anything countable
  #   tags: [a100]

driver:
  type: simulated             # logs what it would do, and takes the time given under overheads

scheduling:
  backfilling: aggressive     # off, aggressive, conservative, or how many queued leases get a planned slot
  suspension: all             # none, serial-only, all
  migration: true             # a suspended lease may resume on other hosts

overheads:
  suspend_rate: 50            # MB/s of memory, on each host
  resume_rate: 50
  network_rate: 10            # MB/s into each host, for saved VMs
  boot: 0                     # seconds held before a lease's start
  shutdown: 0                 # seconds held after its end
