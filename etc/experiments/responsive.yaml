# The two queue orders on the paper's site: make responsive DATA=folder.

workloads:
  10%: [30days.swf, reservations-10.lwf]
  20%: [30days.swf, reservations-20.lwf]
  30%: [30days.swf, reservations-30.lwf]

config: blue-horizon.yaml

settings:
  scheduling.queue_order: [arrival, responsive]
  arrivals:  # the longest delay is noisy, so it is judged by the median of five shifts
    exact: {}
    shift-1: {simulation: {shift: 60s, seed: 1}}
    shift-2: {simulation: {shift: 60s, seed: 2}}
    shift-3: {simulation: {shift: 60s, seed: 3}}
    shift-4: {simulation: {shift: 60s, seed: 4}}
    shift-5: {simulation: {shift: 60s, seed: 5}}
