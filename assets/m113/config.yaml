format: 2
study: m113
seed: 0
rate: 10.0
device: auto
compile: true
workers: 1
expected_minutes: 130
scene:
  class_path: nrd.chrono_bridge.scenes.m113.M113
  init_args: {}
  python: null
  timeout_s: 120.0
plant:
  sensor_noise: {}
  command_delay: 0.0
conditions:
  flat: {}
robustness:
  base: null
  over: {}
collect:
  episodes: 50
  seconds: 14.0
  seed: 0
  conditions:
  - flat
  manoeuvres:
    families:
      turn_and_run:
        steering:
          steps:
            level:
            - 0.4
            - 1
            hold:
            - 1
            - 8
            cycle:
            - level:
              - -0.05
              - 0.05
              hold: 20
          noise:
            std:
            - 0.02
            - 0.1
            memory: 0.5
        throttle:
          steps:
            level:
            - 0.55
            - 0.6
            hold: 20
      launch_and_stop:
        steering:
          steps:
            level:
            - -0.15
            - 0.15
            hold:
            - 0.5
            - 2
        throttle/braking:
          steps:
            level:
            - 0.5
            - 0.6
            hold:
            - 6
            - 10
            cycle:
            - level:
              - -0.6
              - -0.15
              hold:
              - 1.5
              - 3
      arcs:
        steering:
          steps:
            level:
            - -0.6
            - 0.6
            hold:
            - 1
            - 4
        throttle:
          steps:
            level:
            - 0.35
            - 0.6
            hold:
            - 2
            - 5
      run_and_swerve:
        steering:
          steps:
            level:
            - -0.8
            - 0.8
            hold:
            - 0.3
            - 1.5
            cycle:
            - level: 0
              hold:
              - 0.5
              - 2
          after:
          - 3
          - 8
        throttle:
          steps:
            level:
            - 0.5
            - 0.6
            hold:
            - 2
            - 6
      random:
        steering:
          noise:
            std:
            - 0.1
            - 0.4
            memory:
            - 0.2
            - 1
        throttle/braking:
          steps:
            level:
            - 0.4
            - 0.6
            hold:
            - 2
            - 5
            cycle:
            - level:
              - -0.6
              - 0.3
              hold:
              - 0.3
              - 1
            - level:
              - -0.3
              - 0.5
              hold:
              - 0.3
              - 1
    bands: {}
    rate_limits: {}
    either_sign:
    - steering
  training_families: null
abstraction:
  state:
  - vx
  - vy
  - yaw_rate
  action:
  - steering
  - throttle
  - braking
  context: []
  recovered:
    class_path: nrd.models.kinematics.PlanarPose
    channels:
    - x
    - 'y'
    - yaw
    inputs:
    - vx
    - vy
    - yaw_rate
  angles:
  - yaw
  mirror:
    negate:
    - 'y'
    - yaw
    - vy
    - yaw_rate
    - steering
    - roll
    - roll_rate
    - ay
    swap:
    - - sprocket_speed_left
      - sprocket_speed_right
data:
  batch_size: 48
  crop: 32
  steps_per_epoch: 100
  extra: []
model:
  width: 32
  layers: 1
  heads: 2
  window: 8
  lags: 2
  learning_rate: 0.01
  weight_decay: 0.05
  input_noise: 0.15
  unroll: 24
  unroll_from: 0.4
  linear_rate: null
  cold_starts: null
  jitter: null
  dropout: null
  init_from: null
trainer:
  max_epochs: 8
  gradient_clip_val: 1.0
optimizer: null
lr_scheduler: null
rollout:
  horizons_s:
  - 1.0
  - 2.0
  - 5.0
  validation_rollouts: 256
  monitor: null
  tolerances: {}
  rigid_body: null
uncertainty:
  enabled: true
  penalty: null
  cut_off: null
task:
  class_path: nrd.rl.tasks.goal.GoalReaching
  init_args:
    controls:
      steering:
        low: -1
        high: 1
      throttle/braking:
        low: -0.6
        high: 0.6
    stop: false
tasks:
  stop:
    stop: true
ppo:
  iterations: 150
  num_envs: 2048
  steps: 24
  epochs: 3
  minibatches: 8
  hidden:
  - 64
  - 64
  learning_rate: 0.003
  gamma: 0.99
  gae_lambda: 0.95
  clip: 0.2
  entropy: 0.0
  initial_std: 0.5
  validate_every: 25
  validation_cases: 64
  init_from: null
gradient:
  iterations: 1000
  num_envs: 256
  steps: 48
  hidden:
  - 64
  - 64
  learning_rate: 0.01
  gamma: 0.99
  td_lambda: 0.95
  caution: 6
  value_weight: 1
  validate_every: 50
  validation_cases: 64
  init_from: null
classical:
  class_path: nrd.rl.tasks.goal.GoalSeeker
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
  seed: 12345
  split: test
  references: []
  controllers:
  - gradient
  - ppo
  - classical
  conditions:
  - flat
  tasks:
  - default
  - stop
  at_most:
    gradient: 20
    classical: 20
    stop: 20
    gradient/stop/simulator: 10
    classical/stop/simulator: 0
  pass_score: 20.2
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
  rounds: 4
  episodes: 16
  checks: 8
  simulator_seconds: null
  patience: 2
  effort: 0.5
  source: policy
wandb:
  mode: null
  project: nrd
  entity: null
  group: null
  artifacts: false
