format: 2
study: hexacopter
seed: 0
rate: 50
device: auto
compile: true
workers: null
expected_minutes: 15
scene:
  class_path: nrd.chrono_bridge.scenes.hexacopter.Hexacopter
  init_args: {}
  python: null
  timeout_s: 120.0
  fills_in: false
plant:
  sensor_noise: {}
  command_delay: 0.0
conditions: {}
robustness:
  base: null
  over: {}
collect:
  episodes: 40
  seconds: 2
  seed: 0
  conditions:
  - default
  manoeuvres:
    families:
      random:
        rotor0:
          steps:
            level:
            - 130
            - 380
            hold:
            - 0.02
            - 0.15
        rotor1:
          steps:
            level:
            - 130
            - 380
            hold:
            - 0.02
            - 0.15
        rotor2:
          steps:
            level:
            - 130
            - 380
            hold:
            - 0.02
            - 0.15
        rotor3:
          steps:
            level:
            - 130
            - 380
            hold:
            - 0.02
            - 0.15
        rotor4:
          steps:
            level:
            - 130
            - 380
            hold:
            - 0.02
            - 0.15
        rotor5:
          steps:
            level:
            - 130
            - 380
            hold:
            - 0.02
            - 0.15
    bands: {}
    rate_limits: {}
    either_sign: []
  training_families: null
abstraction:
  state:
  - vx
  - vy
  - vz
  - wx
  - wy
  - wz
  - up_x
  - up_y
  - up_z
  - rotor_speed0
  - rotor_speed1
  - rotor_speed2
  - rotor_speed3
  - rotor_speed4
  - rotor_speed5
  action:
  - rotor0
  - rotor1
  - rotor2
  - rotor3
  - rotor4
  - rotor5
  context: []
  recovered:
    class_path: nrd.models.kinematics.SpatialPose
    channels:
    - x
    - 'y'
    - z
    - qw
    - qx
    - qy
    - qz
    inputs:
    - vx
    - vy
    - vz
    - wx
    - wy
    - wz
    implies:
    - up_x
    - up_y
    - up_z
  outputs: []
  angles: []
  mirror:
    negate:
    - 'y'
    - qx
    - qz
    - vy
    - wx
    - wz
    - up_y
    swap:
    - - '*0'
      - '*5'
    - - '*1'
      - '*4'
    - - '*2'
      - '*3'
data:
  batch_size: 512
  crop: 2
  steps_per_epoch: 300
  extra: []
model:
  width: 48
  layers: 2
  heads: 1
  window: 1
  lags: 1
  learning_rate: 0.004
  weight_decay: 0.01
  input_noise: 0.0
  unroll: 1
  unroll_from: 1
  linear_rate: null
  cold_starts: null
  jitter: null
  dropout: null
  init_from: null
trainer:
  max_epochs: 6
  gradient_clip_val: 1.0
optimizer: null
lr_scheduler: null
rollout:
  horizons_s:
  - 0.2
  - 1
  validation_rollouts: 256
  monitor: last
  tolerances: {}
  rigid_body: null
uncertainty:
  enabled: true
  penalty: null
  cut_off: null
task:
  class_path: nrd.rl.tasks.flight.FlightTracking
  init_args:
    controls:
      rotor0:
        low: 100
        high: 420
      rotor1:
        low: 100
        high: 420
      rotor2:
        low: 100
        high: 420
      rotor3:
        low: 100
        high: 420
      rotor4:
        low: 100
        high: 420
      rotor5:
        low: 100
        high: 420
tasks: {}
ppo:
  iterations: 100
  num_envs: 2048
  steps: 16
  epochs: 3
  minibatches: 8
  hidden:
  - 64
  - 64
  learning_rate: 0.003
  gamma: 0.97
  gae_lambda: 0.92
  clip: 0.2
  entropy: 0.0
  initial_std: 0.3
  least_std: null
  disturbance: null
  optimiser: null
  validate_every: 20
  validation_cases: 64
  init_from: null
gradient:
  iterations: 400
  num_envs: 128
  steps: 48
  hidden:
  - 64
  - 64
  learning_rate: 0.005
  gamma: 0.995
  td_lambda: 0.95
  caution: 0.0
  value_weight: 0.0
  validate_every: 100
  validation_cases: 16
  init_from: null
classical:
  class_path: nrd.rl.tasks.flight.Geometric
  init_args:
    hover: 253.6
    degrees:
    - 30
    - 90
    - 150
    - 210
    - 270
    - 330
    spins:
    - -1
    - 1
    - -1
    - 1
    - -1
    - 1
    speeds:
    - rotor_speed0
    - rotor_speed1
    - rotor_speed2
    - rotor_speed3
    - rotor_speed4
    - rotor_speed5
  rounds: 20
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
  - classical
  conditions:
  - default
  tasks:
  - default
  at_most: {}
  pass_score: 0.08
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
  always: true
  rounds: 4
  steps: null
  simulator_seconds: null
  patience: null
  episodes: 8
  growth: null
  noise: 0.08
  checks: 4
  effort: 1.0
  source: policy
wandb:
  mode: null
  project: nrd
  entity: null
  group: null
  artifacts: false
