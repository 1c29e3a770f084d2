# Three pretend hosts, whose VMs are sleeping processes on this machine. See docs/how-to/command-driver.md.
state: haizea.db
auth: tokens
hosts:
  - name: node[1-3]
    cpu: 1
    memory: 1G
driver:
  type: command
  start: [./machine, start]
  stop: [./machine, stop]
  suspend: [./machine, suspend]
  resume: [./machine, resume]
  migrate: [./machine, migrate]
  status: [./machine, status]
  health: [./machine, health]
  timeout: 10
overheads:            # what the scheduler plans for; these VMs have no memory to save
  suspend_rate: 1024
  resume_rate: 1024
  network_rate: 1024
health:
  every: 5
  failures: 2
