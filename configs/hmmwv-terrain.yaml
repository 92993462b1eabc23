# One policy drives Chrono's HMMWV on rigid ground and on soil, and is also tried on bumps.
extends: [hmmwv, parts/wheeled-abstraction.yaml]
expected_minutes: 60

conditions:
  flat: {pass_score: 0.157}  # m; the paper's medians
  soil: {terrain: soil, task: {min_distance: 10}, pass_score: 0.18}
  bumpy: {terrain: bumpy, task: {min_distance: 10}, pass_score: 0.149}
  course: {terrain: flat_then_soil, pass_score: 0.18}
collect:
  episodes: 140
  conditions: [flat, soil]
  training_families: null
abstraction:
  context: [soil]
data:
  batch_size: 32
  crop: 110
model:
  unroll: 100
  unroll_from: 0.25
trainer:
  max_epochs: 26
task:
  init_args: {calmness: 4}  # with less, its throttle chatters in Chrono
transfer:
  episodes: 40
  conditions: [flat, soil, bumpy]
  at_most: {ppo: 10, classical: 10}
