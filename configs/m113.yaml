# Chrono's tracked M113, with its arm held, drives to goals.
extends: parts/tracked-manoeuvres.yaml
expected_minutes: 130
rate: 10.0

scene:
  class_path: nrd.chrono_bridge.scenes.m113.M113
conditions:
  flat: {}

collect:
  episodes: 50
  seconds: 14.0
  conditions: [flat]

abstraction:
  state: [vx, vy, yaw_rate]
  action: [steering, throttle, braking]
  recovered:
    class_path: nrd.models.kinematics.PlanarPose
    channels: [x, y, yaw]
    inputs: [vx, vy, yaw_rate]
  angles: [yaw]
  mirror:
    negate: [y, yaw, vy, yaw_rate, steering, roll, roll_rate, ay]
    swap: [[sprocket_speed_left, sprocket_speed_right]]

model:
  width: 32
  layers: 1
  heads: 2
  lags: 2
trainer:
  max_epochs: 8
rollout:
  horizons_s: [1.0, 2.0, 5.0]

task:
  class_path: nrd.rl.tasks.goal.GoalReaching
  init_args:
    controls:
      steering: {low: -1, high: 1}
      throttle/braking: {low: -0.6, high: 0.6}  # the paper's cap on either pedal
    stop: false
tasks:
  stop: {stop: true}
ppo:
  iterations: 150
  steps: 24
  gamma: 0.99
  gae_lambda: 0.95
  initial_std: 0.5
  validate_every: 25
gradient:
  iterations: 1000
  steps: 48
  gamma: 0.99
  value_weight: 1  # the goal is further off than a rollout reaches
  caution: 6  # or it sets off with a flick of the steering that pays in the model alone
classical:
  class_path: nrd.rl.tasks.goal.GoalSeeker

transfer:
  episodes: 100
  seed: 12345  # gives the paper's own 100 goals
  controllers: [gradient, ppo, classical]
  conditions: [flat]
  tasks: [default, stop]
  at_most:
    gradient: 20
    classical: 20
    stop: 20
    gradient/stop/simulator: 10
    classical/stop/simulator: 0
  pass_score: 20.2  # s; the paper's median
