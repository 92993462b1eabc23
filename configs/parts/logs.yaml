# What `nrd import` starts a study from. Minutes of data leave little to learn beyond the ridge
# fit, so the network is small and noisy, and the linear path moves slowly.
data:
  batch_size: 64
  steps_per_epoch: 60
model:
  width: 32
  layers: 1
  heads: 2
  window: 4
  lags: 12  # real robots have delays and states that no log shows
  weight_decay: 0.3
  input_noise: 0.0  # logs bring their own
  jitter: 2.0
  dropout: 0.05
  linear_rate: 0.3
  cold_starts: 0.12
trainer:
  max_epochs: 20
abstract: {windows: [1, 4], seeds: 2, steps: 300}  # a regression chooses the channels
ppo:
  iterations: 60
transfer:
  controllers: [ppo, mppi]
uncertainty:
  penalty: 1.0  # no simulator will catch a controller that leaves the data
