# A site that uses the plugins in this folder. See docs/reference/plugins.md.
hosts:
  - {name: "node[1-4]", cpu: 4, memory: 8G}
plugins:
  folder: .
  admit: [{name: office_hours, args: {opens: 9, closes: 17, max_nodes: 8}}]
  filters: [{name: max_vms, args: {maximum_vm_count: 3}}]
  scores: [{name: even_spread}]  # or power_saving
  balance: {name: vm_balance, every: 60}
