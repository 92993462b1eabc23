# The hmmwv study on a small budget.
extends: hmmwv
expected_minutes: 9

collect:
  episodes: 91
data:
  batch_size: 48
  crop: 40
model:
  unroll: 32
  learning_rate: 0.01
trainer:
  max_epochs: 11
ppo:
  iterations: 60
classical:
  rounds: 6
  cases: 16
transfer:
  episodes: 20
