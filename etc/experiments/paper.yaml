# The study of Sotomayor, Keahey and Foster (HPDC 2008): make paper DATA=folder. See docs/explanation/paper.md.

workloads:
  10%: [30days.swf, reservations-10.lwf]
  20%: [30days.swf, reservations-20.lwf]
  30%: [30days.swf, reservations-30.lwf]

config: blue-horizon.yaml

settings:
  configuration:
    NOVM-NOSR:
      scheduling: {suspension: none, migration: false}
    NOVM-SR: {}
    VM-PREDEPLOY: &vms
      overheads: {boot: 10, shutdown: 10, runtime: 5%}
    VM-MULT: &transfers
      <<: *vms
      images: {transfers: true, multicast: true}
      simulation.images: {count: 37, size: 4G, popularity: even}
    VM-REUSE-UNIFORM: &caches
      <<: *transfers
      images.cache: 20G
    VM-REUSE-SKEWED:
      <<: *caches
      simulation.images: {count: 37, size: 4G, popularity: skewed}
