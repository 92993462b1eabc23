# The hmmwv study on a small budget.
extends: hmmwv
expected_minutes: 5

collect:
  episodes: 42
data:
  batch_size: 48
  crop: 40
model:
  unroll: 32
  learning_rate: 0.01
trainer:
  max_epochs: 11
rollout:
  horizons_s: [10.0]
ppo:
  iterations: 60
classical:
  rounds: 5
  cases: 16
transfer:
  episodes: 20
  at_most: {classical: 10}
