format: 2
study: push-t
seed: 0
rate: 10
device: auto
compile: true
workers: 1
expected_minutes: 10
scene:
  class_path: nrd.chrono_bridge.scenes.push_t.PushT
  init_args: {}
  python: null
  timeout_s: 120.0
  fills_in: false
plant:
  sensor_noise: {}
  noise_scale: null
  command_delay: 0.0
  hidden: []
  told: null
conditions: {}
robustness:
  base: null
  over: {}
collect:
  episodes: 3000
  seconds: 1.2
  seed: 0
  conditions:
  - default
  manoeuvres:
    families:
      strokes:
        push_x:
          steps:
            level:
            - -0.15
            - 0.15
            hold:
            - 0.2
            - 0.8
        push_y:
          steps:
            level:
            - -0.15
            - 0.15
            hold:
            - 0.2
            - 0.8
      taps:
        push_x:
          steps:
            level:
            - -0.17
            - 0.17
            hold:
            - 0.1
            - 0.3
        push_y:
          steps:
            level:
            - -0.17
            - 0.17
            hold:
            - 0.1
            - 0.3
      nudges:
        push_x:
          steps:
            level:
            - -0.06
            - 0.06
            hold:
            - 0.3
            - 1.5
        push_y:
          steps:
            level:
            - -0.06
            - 0.06
            hold:
            - 0.3
            - 1.5
    bands: {}
    rate_limits: {}
    either_sign: []
  training_families: null
abstraction:
  state:
  - vx
  - vy
  - yaw_rate
  - pusher_x
  - pusher_y
  action:
  - push_x
  - push_y
  context: []
  looked_up: {}
  recovered:
    class_path: nrd.models.kinematics.ObjectPose
    channels:
    - object_x
    - object_y
    - object_yaw
    inputs:
    - vx
    - vy
    - yaw_rate
    init_args:
      differences: true
    implies:
    - pusher_x
    - pusher_y
  outputs: []
  angles:
  - object_yaw
  mirror:
    negate:
    - '*_y'
    - vy
    - object_yaw
    - yaw_rate
    fold_by: pusher_y
  symmetries: []
data:
  batch_size: 128
  crop: 9
  steps_per_epoch: 800
  openings: 0.3
  extra: []
model:
  width: 16
  layers: 1
  heads: 1
  window: 1
  lags: 1
  learning_rate: 0.005
  weight_decay: 0.01
  input_noise: 0.0
  unroll: 8
  unroll_from: 0.6
  linear_rate: null
  cold_starts: null
  jitter: null
  dropout: null
  gates: 64
  hidden: null
  linear_actions: null
  prior: null
  init_from: null
trainer:
  max_epochs: 8
  gradient_clip_val: 1.0
optimizer: null
lr_scheduler: null
rollout:
  horizons_s:
  - 0.2
  - 1
  validation_rollouts: 256
  monitor: null
  free_run: null
  tolerances: {}
  rigid_body: null
uncertainty:
  enabled: true
  penalty: null
  cut_off: null
task:
  class_path: nrd.rl.tasks.pushing.Pushing
  init_args:
    controls:
      push_x:
        low: -0.15
        high: 0.15
      push_y:
        low: -0.15
        high: 0.15
    boxes:
    - - 0.00893
      - 0.03393
      - -0.05
      - 0.05
    - - -0.06607
      - 0.00893
      - -0.0125
      - 0.0125
    radius: 0.01
tasks: {}
ppo:
  iterations: 400
  num_envs: 2048
  steps: 32
  epochs: 2
  minibatches: 8
  hidden:
  - 96
  - 96
  learning_rate: 0.003
  gamma: 0.99
  gae_lambda: 0.93
  clip: 0.2
  entropy: 0.003
  initial_std: 0.6
  least_std: null
  disturbance: null
  optimiser: soap
  validate_every: 50
  validation_cases: 256
  init_from: null
gradient:
  iterations: 400
  num_envs: 256
  steps: 24
  hidden:
  - 64
  - 64
  learning_rate: 0.01
  gamma: 0.98
  td_lambda: 0.95
  caution: 0.0
  value_weight: 0.0
  validate_every: 50
  validation_cases: 64
  init_from: null
classical:
  class_path: null
  init_args: {}
  rounds: 10
  candidates: 30
  cases: 16
mppi:
  samples: 64
  steps: 16
  knots: 4
  std: 0.5
  temperature: 0.1
controllers: {}
transfer:
  episodes: 100
  seed: 0
  split: test
  references: []
  controllers:
  - ppo
  conditions:
  - default
  tasks:
  - default
  at_most: {}
  pass_score: 15
compare:
  variants: {}
  seeds:
  - 0
abstract:
  need: []
  groups: {}
  exclude: []
  windows:
  - 1
  - 4
  - 8
  seeds: 3
  steps: 500
  minutes: 40.0
refine:
  always: false
  rounds: 4
  steps: null
  simulator_seconds: null
  patience: 2
  episodes: 16
  growth: null
  noise: null
  checks: 8
  effort: 0.5
  source: policy
adapt:
  base: null
  checksum: null
  steps: 800
  noise: 2.0
  effort: 0.8
wandb:
  mode: null
  project: nrd
  entity: null
  group: null
  artifacts: false
