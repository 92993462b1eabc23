format: 2
study: hmmwv-adaptive
seed: 0
rate: 20.0
device: auto
compile: true
workers: 1
expected_minutes: 80
scene:
  class_path: nrd.chrono_bridge.scenes.hmmwv.HMMWV
  init_args:
    iterations: 100
    relaxation: 1.65
    steering_lag: 0
  python: null
  timeout_s: 120.0
  fills_in: false
plant:
  sensor_noise:
    x: 0.02
    'y': 0.02
    yaw: 0.005
    vx: 0.05
    vy: 0.05
    yaw_rate: 0.005
  noise_scale:
  - 0
  - 1
  command_delay:
  - 0
  - 0.15
  hidden:
  - friction
  - payload
  - steering_lag
  - soil_front
  - soil_rear
  told: null
conditions:
  flat:
    noise_scale: 0
    command_delay: 0
  astray:
    references: flat
    task:
      start_offset:
        beside: 5
        degrees: 30
    pass_score: 0.2
  behind:
    references: flat
    task:
      start_offset:
        behind: 10
    pass_score: 0.2
  rigid:
    vary:
      friction:
      - 0.3
      - 1.0
      payload:
      - 0
      - 1000
      steering_lag:
      - 0
      - 0.2
  soft:
    vary:
      friction:
      - 0.3
      - 1.0
      payload:
      - 0
      - 1000
      steering_lag:
      - 0
      - 0.2
      terrain:
      - soil
      - soil
      - class_path: flat_then_soil
        init_args:
          rigid: 5
      - class_path: flat_then_soil
        init_args:
          rigid: 9
      - class_path: flat_then_soil
        init_args:
          rigid: 15
  drawn:
    vary:
      friction:
      - 0.3
      - 1.0
      payload:
      - 0
      - 1000
      steering_lag:
      - 0
      - 0.2
      terrain:
      - flat
      - soil
    task:
      min_distance: 10
  ideal:
    references: flat
    noise_scale: 0
    command_delay: 0
  course:
    terrain: flat_then_soil
    noise_scale: 0
    command_delay: 0
robustness:
  base: null
  over: {}
collect:
  episodes: 168
  seconds: 12
  seed: 0
  conditions:
  - flat
  - rigid
  - soft
  manoeuvres:
    families:
      steps:
        steering:
          steps:
            level:
            - -1
            - 1
            hold:
            - 0.35
            - 3.2
          after:
          - 0
          - 1.5
        throttle/braking:
          steps:
            level:
            - 0.7
            - 1
            hold:
            - 3
            - 7
            cycle:
            - level:
              - -0.5
              - 0.3
              hold:
              - 0.3
              - 1.2
      turn:
        steering:
          steps:
            level:
            - 0.6
            - 1
            hold:
            - 8
            - 20
          after:
          - 0
          - 3
        throttle:
          steps:
            level:
            - 0.7
            - 1
            hold:
            - 2
            - 6
      slalom:
        steering:
          sine:
            frequency:
            - 0.08
            - 0.9
        throttle:
          steps:
            level:
            - 0.7
            - 1
            hold:
            - 2
            - 6
      chirp:
        steering:
          sine:
            frequency:
            - 0.05
            - 0.25
            end_frequency:
            - 0.45
            - 1.45
        throttle:
          steps:
            level:
            - 0.7
            - 1
            hold:
            - 2
            - 6
      doublet:
        steering:
          steps:
            level: 0
            hold:
            - 1
            - 3
            cycle:
            - level: 1
              hold:
              - 0.4
              - 1.8
            - level: 0
              hold:
              - 0.1
              - 0.9
            - level: -1
              hold:
              - 0.4
              - 1.8
        throttle/braking:
          steps:
            level:
            - 0.7
            - 1
            hold:
            - 2
            - 6
          noise:
            std: 0.3
            memory: 0.3
      stop:
        steering:
          steps:
            level:
            - -1
            - 1
            hold:
            - 1
            - 5
        throttle/braking:
          steps:
            level:
            - 0.8
            - 1.3
            hold:
            - 4
            - 7
            cycle:
            - level:
              - -0.9
              - -0.15
              hold:
              - 1.5
              - 3
      random:
        steering:
          steps:
            level:
            - -0.7
            - 0.7
            hold:
            - 0.5
            - 3
          noise:
            std: 0.5
            memory:
            - 0.1
            - 0.6
        throttle/braking:
          scale: 1
          steps:
            level:
            - -0.15
            - 0.8
            hold:
            - 0.4
            - 2.5
          noise:
            std:
            - 0.1
            - 0.35
            memory:
            - 0.05
            - 0.5
    bands:
      low:
        throttle:
        - 0.14
        - 0.3
        steering:
        - 0.2
        - 0.9
      medium:
        throttle:
        - 0.24
        - 0.48
        steering:
        - 0.12
        - 0.75
      fast:
        throttle:
        - 0.38
        - 0.7
        steering:
        - 0.05
        - 0.42
      mixed:
        throttle:
        - 0.1
        - 0.62
        steering:
        - 0.05
        - 0.82
    rate_limits:
      steering: 2.0
    either_sign:
    - steering
  training_families:
    halt:
      steering:
        scale:
        - 0.1
        - 1.3
        steps:
          level:
          - -1
          - 1
          hold:
          - 1
          - 4
      throttle/braking:
        scale: 1
        steps:
          level:
          - -1.2
          - 0
          hold:
          - 0.1
          - 2
          cycle:
          - level:
            - 0.3
            - 1.3
            hold:
            - 1
            - 6
          - level:
            - -1.3
            - -0.3
            hold:
            - 2.5
            - 5
          - level:
            - 0.1
            - 1.2
            hold:
            - 1
            - 3
          - level:
            - -0.8
            - -0.05
            hold:
            - 1
            - 3
    creep:
      steering:
        scale:
        - 0.1
        - 1
        steps:
          level:
          - -0.6
          - 0.6
          hold:
          - 2
          - 8
        sine:
          frequency:
          - 0.03
          - 0.25
      throttle/braking:
        scale:
        - 0.5
        - 1.5
        steps:
          level:
          - 0.05
          - 0.3
          hold:
          - 1.5
          - 4
          cycle:
          - level:
            - -0.25
            - 0.05
            hold:
            - 1
            - 3
        sine:
          frequency:
          - 0.1
          - 0.6
          amplitude:
          - 0
          - 0.12
    limit:
      steering:
        scale:
        - 0.15
        - 0.7
        steps:
          level:
          - -1
          - 1
          hold:
          - 1
          - 4
      throttle/braking:
        scale:
        - 0.6
        - 1
        steps:
          level:
          - 0.7
          - 1
          hold:
          - 4
          - 6.5
          cycle:
          - level:
            - -1.1
            - -0.3
            hold:
            - 1
            - 2.5
    cruise:
      steering:
        scale:
        - 0.03
        - 0.35
        sine:
          frequency:
          - 0.02
          - 0.2
          end_frequency:
          - 0.02
          - 0.4
        noise:
          std:
          - 0
          - 0.4
          memory: 3
      throttle/braking:
        scale: 1
        steps:
          level:
          - 0.2
          - 0.9
          hold:
          - 3
          - 8
          cycle:
          - level:
            - -0.1
            - 0.3
            hold:
            - 4
            - 9
        sine:
          frequency:
          - 0.05
          - 0.4
          amplitude:
          - 0.03
          - 0.3
abstraction:
  state:
  - vx
  - vy
  - yaw_rate
  - engine_speed
  - engine_torque
  - gear
  - rack
  - spring_travel_fl
  - spring_travel_fr
  - spring_travel_rl
  - spring_travel_rr
  action:
  - steering
  - throttle
  - braking
  context:
  - friction
  - payload
  - steering_lag
  - soil_front
  - soil_rear
  looked_up:
    soil_front:
      map: soil
      at:
      - 1.7
      - 0
    soil_rear:
      map: soil
      at:
      - -1.7
      - 0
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
  outputs: []
  angles:
  - yaw
  mirror:
    negate:
    - 'y'
    - yaw
    - vy
    - roll
    - roll_rate
    - yaw_rate
    - ay
    - steering
    - tyre_fy_*
    - slip_angle_*
    - level_vy*
    - heading_rate*
    - rack*
    swap:
    - - '*_fl'
      - '*_fr'
    - - '*_rl'
      - '*_rr'
    - - '*_m1l'
      - '*_m1r'
    - - '*_m2l'
      - '*_m2r'
    - - '*_m3l'
      - '*_m3r'
  symmetries: []
data:
  batch_size: 64
  crop: 60
  steps_per_epoch: 100
  openings: null
  extra: []
model:
  width: 64
  layers: 2
  heads: 4
  window: 8
  lags: 1
  learning_rate: 0.007
  weight_decay: 0.05
  input_noise: 0.1
  unroll: 52
  unroll_from: 0.4
  linear_rate: null
  cold_starts: null
  jitter: null
  dropout: null
  gates: null
  hidden: null
  linear_actions: null
  prior: null
  init_from: null
trainer:
  max_epochs: 100
  gradient_clip_val: 1.0
optimizer: null
lr_scheduler: null
rollout:
  horizons_s:
  - 1.0
  - 5.0
  - 10.0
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
  class_path: nrd.rl.tasks.tracking.PathTracking
  init_args:
    controls:
      steering:
        low: -1
        high: 1
        rate: 2.0
      throttle/braking:
        low: -1
        high: 1
    observed:
    - engine_speed
    - gear
    calmness: 1.5
    history: 4
    fading:
    - 0.15
    - 0.6
    - 2.5
tasks: {}
ppo:
  iterations: 240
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
  iterations: 3000
  num_envs: 256
  steps: 32
  hidden:
  - 96
  - 96
  learning_rate: 0.007
  gamma: 0.99
  td_lambda: 0.95
  caution: 0.0
  value_weight: 0.0
  validate_every: 250
  validation_cases: 64
  init_from: null
classical:
  class_path: nrd.rl.tasks.tracking.PathFollower
  init_args: {}
  rounds: 20
  candidates: 30
  cases: 32
mppi:
  samples: 64
  steps: 16
  knots: 4
  std: 0.5
  temperature: 0.1
controllers: {}
transfer:
  episodes: 40
  seed: 0
  split: test
  references: []
  controllers:
  - gradient
  - classical
  conditions:
  - drawn
  - ideal
  - course
  tasks:
  - default
  at_most:
    ppo: 40
    classical: 40
    classical/ideal: 10
    classical/course: 10
  pass_score: 0.08
compare:
  variants: {}
  seeds:
  - 0
abstract:
  need: []
  groups:
    attitude:
    - roll
    - pitch
    - roll_rate
    - pitch_rate
    heave:
    - z
    - vz
    acceleration:
    - ax
    - ay
    - az
    drivetrain:
    - engine_speed
    - engine_torque
    - gear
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
