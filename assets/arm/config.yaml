format: 2
study: arm
seed: 0
rate: 50.0
device: auto
compile: true
workers: 1
expected_minutes: 35
scene:
  class_path: nrd.chrono_bridge.scenes.m113.Arm
  init_args: {}
  python: null
  timeout_s: 120.0
plant:
  sensor_noise: {}
  command_delay: 0.0
conditions:
  vehicle: {}
  fixed:
    fixed_chassis: true
    collide: false
    step: 0.00125
  precise:
    task:
      tolerance: 0.02
robustness:
  base: null
  over: {}
collect:
  episodes: 150
  seconds: 5.0
  seed: 0
  conditions:
  - fixed
  manoeuvres:
    families:
      reach:
        command0:
          steps:
            level:
            - -3.1
            - 3.1
            hold:
            - 0.8
            - 2.5
        command1:
          steps:
            level:
            - -0.6
            - 1.55
            hold:
            - 0.8
            - 2
        command2:
          steps:
            level:
            - -1.55
            - 1.55
            hold:
            - 0.8
            - 2
        command3:
          steps:
            level:
            - -1.55
            - 1.55
            hold:
            - 0.8
            - 2
      shell:
        command0:
          steps:
            level:
            - -1.5
            - 1.5
            hold:
            - 0.5
            - 2
          noise:
            std: 0.3
            memory: 0.3
        command1:
          steps:
            level:
            - 0
            - 0.8
            hold:
            - 0.5
            - 2
          noise:
            std: 0.05
            memory: 0.2
        command2:
          steps:
            level:
            - -0.5
            - 0.5
            hold:
            - 0.5
            - 2
          noise:
            std: 0.05
            memory: 0.2
        command3:
          steps:
            level:
            - -0.5
            - 0.5
            hold:
            - 0.5
            - 2
          noise:
            std: 0.05
            memory: 0.2
      wander:
        command0:
          steps:
            level:
            - -2.5
            - 2.5
            hold:
            - 2
            - 5
          noise:
            std:
            - 0.05
            - 0.4
            memory: 0.3
        command1:
          steps:
            level:
            - -0.5
            - 1.5
            hold:
            - 1
            - 4
          noise:
            std:
            - 0.01
            - 0.1
            memory: 0.2
        command2:
          steps:
            level:
            - -1.5
            - 1.5
            hold:
            - 1
            - 4
          noise:
            std:
            - 0.01
            - 0.1
            memory: 0.2
        command3:
          steps:
            level:
            - -1.5
            - 1.5
            hold:
            - 1
            - 4
          noise:
            std:
            - 0.01
            - 0.1
            memory: 0.2
    bands: {}
    rate_limits:
      command0: 2.5
      command1: 2.0
      command2: 2.0
      command3: 2.0
    either_sign: []
  training_families: null
abstraction:
  state:
  - q0
  - q1
  - q2
  - q3
  - qd0
  - qd1
  - qd2
  - qd3
  action:
  - command0
  - command1
  - command2
  - command3
  context: []
  recovered:
    class_path: nrd.models.kinematics.ArmTip
    channels:
    - ee_x
    - ee_y
    - ee_z
    inputs:
    - q0
    - q1
    - q2
    - q3
    init_args:
      shoulder_height: 0.65
      lengths:
      - 2.54
      - 2.286
      - 0.714
  angles: []
  mirror:
    negate:
    - q0
    - qd0
    - command0
    - ee_y
    - torque0
    - base_roll
data:
  batch_size: 48
  crop: 32
  steps_per_epoch: 100
  extra: []
model:
  width: 48
  layers: 1
  heads: 3
  window: 4
  lags: 2
  learning_rate: 0.01
  weight_decay: 0.05
  input_noise: 0.02
  unroll: 24
  unroll_from: 0.4
  linear_rate: null
  cold_starts: null
  jitter: null
  dropout: null
  init_from: null
trainer:
  max_epochs: 12
  gradient_clip_val: 1.0
optimizer: null
lr_scheduler: null
rollout:
  horizons_s:
  - 0.5
  - 1.0
  - 2.0
  validation_rollouts: 256
  monitor: null
  tolerances: {}
  rigid_body: null
uncertainty:
  enabled: true
  penalty: null
  cut_off: null
task:
  class_path: nrd.rl.tasks.reach.ArmReaching
  init_args:
    controls:
      command0:
        low: -3.0
        high: 3.0
        rate: 2.5
        relative: true
      command1:
        low: -1.42
        high: 1.42
        rate: 2.0
        relative: true
      command2:
        low: -1.42
        high: 1.42
        rate: 2.0
        relative: true
      command3:
        low: -1.42
        high: 1.42
        rate: 2.0
        relative: true
    limits:
    - 3.1415
    - 1.5707
    - 1.5707
    - 1.5707
    lookahead:
    - 0.28
    - 0.1
    - 0.1
    - 0.04
    geometry:
      radius: 0.26
      ground: -2.45
      vehicle:
      - - -2.45
        - -1.35
        - -2.45
      - - 3.0
        - 1.35
        - 0.0
    goal_ranges:
    - - -1.5
      - 1.5
    - - 0.1
      - 0.7
    - - -0.4
      - 0.4
    - - -0.4
      - 0.4
tasks:
  workspace:
    whole_workspace: true
    hold: 0.5
ppo:
  iterations: 200
  num_envs: 2048
  steps: 16
  epochs: 3
  minibatches: 8
  hidden:
  - 64
  - 64
  learning_rate: 0.003
  gamma: 0.98
  gae_lambda: 0.92
  clip: 0.2
  entropy: 0.0
  initial_std: 0.4
  validate_every: 20
  validation_cases: 64
  init_from: null
gradient:
  iterations: 1200
  num_envs: 256
  steps: 48
  hidden:
  - 64
  - 64
  learning_rate: 0.01
  gamma: 0.99
  td_lambda: 0.95
  caution: 0.0
  value_weight: 0.0
  validate_every: 100
  validation_cases: 64
  init_from: null
classical:
  class_path: nrd.rl.tasks.reach.InverseKinematics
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
  - gradient
  - ppo
  - classical
  conditions:
  - vehicle
  - precise
  tasks:
  - default
  - workspace
  at_most:
    classical: 20
    precise/default: 0
    precise/ppo: 0
    precise/classical: 0
    gradient/vehicle/workspace: 0
  pass_score: 1.5
compare:
  variants: {}
  seeds:
  - 0
abstract:
  need: []
  groups: {}
  exclude:
  - ee_world_x
  - ee_world_y
  - ee_world_z
  - contacts
  - limit_violations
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
