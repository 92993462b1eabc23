# hmmwv-terrain with the paper's model size, rate, window and PPO batch. It needs a GPU.
extends: [hmmwv-terrain, parts/hmmwv-abstraction.yaml]  # the paper's channels
task:
  init_args: {observed: []}
expected_minutes: null

rate: 100.0
collect:
  episodes: 2000  # as many as the paper has on soil
data:
  batch_size: 8  # as many tokens as the paper's 64 windows
  crop: 1024  # our window slides in each layer, so a prediction depends on 1,017 steps
  steps_per_epoch: 2000
model:
  layers: 8
  heads: 8
  width: 256
  window: 128
  learning_rate: 0.0003
  weight_decay: 0.1
  input_noise: 0.0
  unroll_from: 1
trainer:
  max_epochs: 80
rollout:
  validation_rollouts: 12
uncertainty:
  enabled: false  # it is estimated on the CPU
ppo:
  iterations: 1000
  num_envs: 2048  # their caches take 4.3 GB
  steps: 64
  epochs: 5
  hidden: [512, 256, 128]
  learning_rate: 0.0003
  gamma: 0.998  # the paper's 0.99 at 20 Hz
  gae_lambda: 0.99
transfer:
  controllers: [ppo, classical]
  at_most: {ppo: 40, classical: 40}
