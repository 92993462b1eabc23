format: 1
study: hmmwv
seed: 0
rate: 20.0
device: auto
compile: true
workers: null
expected_minutes: 27
scene:
  class_path: nrd.chrono_bridge.scenes.hmmwv.HMMWV
  init_args: {}
  python: null
  timeout_s: 120.0
conditions:
  flat: {}
collect:
  episodes: 210
  seconds: 16.0
  seed: 0
  conditions:
  - flat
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
abstraction:
  state:
  - vx
  - vy
  - roll
  - pitch
  - roll_rate
  - pitch_rate
  - yaw_rate
  - tyre_load_fl
  - tyre_load_fr
  - tyre_load_rl
  - tyre_load_rr
  - wheel_speed_fl
  - wheel_speed_fr
  - wheel_speed_rl
  - wheel_speed_rr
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
    - roll
    - roll_rate
    - yaw_rate
    - ay
    - steering
    swap:
    - - tyre_load_fl
      - tyre_load_fr
    - - tyre_load_rl
      - tyre_load_rr
    - - wheel_speed_fl
      - wheel_speed_fr
    - - wheel_speed_rl
      - wheel_speed_rr
data:
  batch_size: 64
  crop: 60
  steps_per_epoch: 100
model:
  width: 48
  layers: 2
  heads: 3
  window: 8
  lags: 1
  learning_rate: 0.007
  weight_decay: 0.05
  input_noise: 0.1
  unroll: 52
  unroll_from: 0.4
trainer:
  max_epochs: 26
  gradient_clip_val: 1.0
optimizer: null
lr_scheduler: null
rollout:
  horizons_s:
  - 1.0
  - 5.0
  - 10.0
  validation_rollouts: 256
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
tasks: {}
ppo:
  iterations: 140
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
  validate_every: 20
  validation_cases: 64
classical:
  class_path: nrd.rl.tasks.tracking.PathFollower
  rounds: 12
  candidates: 30
  cases: 32
transfer:
  episodes: 100
  seed: 0
  split: test
  controllers:
  - ppo
  - classical
  conditions:
  - flat
  tasks:
  - default
  at_most: {}
  pass_score: 0.157
wandb:
  mode: null
  project: nrd
  entity: null
abstract:
  groups:
    attitude: [roll, pitch, roll_rate, pitch_rate]
    heave: [z, vz]
    acceleration: [ax, ay, az]
    drivetrain: [engine_speed, engine_torque, gear]
  mirror:
    negate: [y, yaw, vy, roll, roll_rate, yaw_rate, ay, steering,
             tyre_fy_fl, tyre_fy_fr, tyre_fy_rl, tyre_fy_rr,
             slip_angle_fl, slip_angle_fr, slip_angle_rl, slip_angle_rr]
    swap:
      - [tyre_fx_fl, tyre_fx_fr]
      - [tyre_fx_rl, tyre_fx_rr]
      - [tyre_fy_fl, tyre_fy_fr]
      - [tyre_fy_rl, tyre_fy_rr]
      - [tyre_load_fl, tyre_load_fr]
      - [tyre_load_rl, tyre_load_rr]
      - [wheel_speed_fl, wheel_speed_fr]
      - [wheel_speed_rl, wheel_speed_rr]
      - [slip_fl, slip_fr]
      - [slip_rl, slip_rr]
      - [slip_angle_fl, slip_angle_fr]
      - [slip_angle_rl, slip_angle_rr]
      - [sinkage_fl, sinkage_fr]
      - [sinkage_rl, sinkage_rr]
      - [spring_travel_fl, spring_travel_fr]
      - [spring_travel_rl, spring_travel_rr]
      - [damper_speed_fl, damper_speed_fr]
      - [damper_speed_rl, damper_speed_rr]
