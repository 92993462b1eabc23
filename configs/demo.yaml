# The hmmwv study on a small budget.
extends: [hmmwv, parts/wheeled-abstraction.yaml]
expected_minutes: 3

scene:
  init_args: {step: 0.003}  # a third cheaper, and still no shake in yaw
collect:
  episodes: 49
  training_families: null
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
  init_args: {observed: [], calmness: 4}
gradient:
  iterations: 300
  num_envs: 64
  validate_every: 100
ppo:
  iterations: 120
classical:
  rounds: 5
  cases: 16
transfer:
  episodes: 12
  controllers: [gradient, classical]
  at_most: {classical: 6}
