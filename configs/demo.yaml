# The hmmwv study on a small budget.
extends: hmmwv
expected_minutes: 9

collect:
  episodes: 91
data:
  batch_size: 64
  crop: 24
model:
  unroll: 12
trainer:
  max_epochs: 12
ppo:
  iterations: 60
classical:
  rounds: 6
  cases: 16
transfer:
  episodes: 20
