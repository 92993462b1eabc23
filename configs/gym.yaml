# Any Gymnasium environment, learned in rounds:
#   nrd refine --config gym --scene.init_args.env=Hopper-v4 --refine.steps=100000
# The scene fills in what is empty here: the rate, the channels, their bounds and the lengths.
rate: null
scene:
  class_path: nrd.chrono_bridge.scenes.environment.GymScene
  python: self
  fills_in: true
  init_args: {env: Pendulum-v1}
collect: {episodes: null, seconds: null}
abstraction:
  state: []
  action: []
  recovered: {class_path: nrd.models.flags.Flags}

data: {batch_size: 1024, crop: 2, steps_per_epoch: 300}
model:  # an observation is taken to be the whole state
  width: 48
  layers: 3
  heads: 1
  window: 1
  learning_rate: 0.006
  weight_decay: 0.02
  input_noise: 0.0
  unroll: 1
  unroll_from: 1
trainer: {max_epochs: 1}
rollout: {horizons_s: [], monitor: last}

task:
  class_path: nrd.rl.tasks.rewarded.SceneReward
  init_args: {failure: failed, success: reached_goal}
ppo:
  iterations: 48
  num_envs: 512
  epochs: 2
  minibatches: 4
  optimiser: soap
  learning_rate: 0.001
  gamma: 0.99
  gae_lambda: 0.93
  initial_std: 0.35
  least_std: 0.35
  disturbance: 1.0
  validate_every: 48
  validation_cases: 0

refine:
  always: true
  steps: 30000
  growth: 0.15
  noise: 0.25
  checks: 4
  effort: 1.0
  rounds: null
  patience: null
transfer: {episodes: 10, controllers: [ppo]}
