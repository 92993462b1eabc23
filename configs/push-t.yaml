# A round pusher brings a T-shaped block to a pose on a table.
expected_minutes: 10
rate: 10

scene:
  class_path: nrd.chrono_bridge.scenes.push_t.PushT
collect:
  episodes: 3000
  seconds: 1.2  # or the pusher would wander off
  manoeuvres:
    families:
      strokes:
        push_x: &strokes {steps: {level: [-0.15, 0.15], hold: [0.2, 0.8]}}
        push_y: *strokes
      taps:
        push_x: &taps {steps: {level: [-0.17, 0.17], hold: [0.1, 0.3]}}
        push_y: *taps
      nudges:
        push_x: &nudges {steps: {level: [-0.06, 0.06], hold: [0.3, 1.5]}}
        push_y: *nudges

abstraction:
  state: [vx, vy, yaw_rate, pusher_x, pusher_y]
  action: [push_x, push_y]
  recovered:
    class_path: nrd.models.kinematics.ObjectPose
    channels: [object_x, object_y, object_yaw]
    inputs: [vx, vy, yaw_rate]
    init_args: {differences: true}
    implies: [pusher_x, pusher_y]
  angles: [object_yaw]
  mirror:
    negate: ["*_y", vy, object_yaw, yaw_rate]
    fold_by: pusher_y

data: {batch_size: 128, crop: 9, steps_per_epoch: 800, openings: 0.3}
model:
  gates: 64
  width: 16
  layers: 1
  heads: 1
  window: 1
  learning_rate: 0.005
  weight_decay: 0.01
  input_noise: 0.0
  unroll: 8
  unroll_from: 0.6
trainer: {max_epochs: 8}
rollout: {horizons_s: [0.2, 1]}

task:
  class_path: nrd.rl.tasks.pushing.Pushing
  init_args:
    controls:
      push_x: &push {low: -0.15, high: 0.15}
      push_y: *push
    boxes: [[0.00893, 0.03393, -0.05, 0.05], [-0.06607, 0.00893, -0.0125, 0.0125]]
    radius: 0.01
ppo:
  iterations: 400
  num_envs: 2048
  steps: 32
  epochs: 2
  hidden: [96, 96]
  optimiser: soap
  gamma: 0.99
  gae_lambda: 0.93
  initial_std: 0.6
  entropy: 0.003
  validate_every: 50
  validation_cases: 256

transfer:
  episodes: 100
  controllers: [ppo]
  pass_score: 15  # s
