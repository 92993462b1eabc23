# The hmmwv study on a small budget.
extends: [hmmwv, parts/wheeled-abstraction.yaml]
expected_minutes: 5

collect:
  episodes: 28
data:
  batch_size: 48
  crop: 40
model:
  unroll: 32
  learning_rate: 0.01
trainer:
  max_epochs: 11
rollout:
  horizons_s: [1.0, 10.0]
task:
  init_args: {observed: []}
gradient:
  iterations: 150
  steps: 24
ppo:
  iterations: 120
classical:
  rounds: 5
  cases: 16
transfer:
  episodes: 12
  controllers: [gradient, classical]
  at_most: {classical: 6}
