# The hmmwv study on a small budget.
extends: hmmwv
expected_minutes: 9

collect:
  episodes: 91
data:
  batch_size: 64
  crop: 28
model:
  unroll: 16
trainer:
  max_epochs: 14
ppo:
  iterations: 80
classical:
  rounds: 8
  cases: 16
transfer:
  episodes: 20
