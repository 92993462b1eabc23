# A four-joint arm on the braked M113 reaches points.
extends: parts/arm-manoeuvres.yaml
expected_minutes: 35
rate: 50.0

scene:
  class_path: nrd.chrono_bridge.scenes.m113.Arm
conditions:
  vehicle: {}
  # Ten times cheaper. Without collisions, any command can be recorded.
  fixed: {fixed_chassis: true, collide: false, step: 0.00125}
  precise: {task: {tolerance: 0.02}}  # on the vehicle

collect:
  episodes: 150
  seconds: 5.0
  conditions: [fixed]

abstraction:
  state: [q0, q1, q2, q3, qd0, qd1, qd2, qd3]
  action: [command0, command1, command2, command3]
  recovered:
    class_path: nrd.models.kinematics.ArmTip
    channels: [ee_x, ee_y, ee_z]
    inputs: [q0, q1, q2, q3]
    init_args: {shoulder_height: 0.65, lengths: [2.54, 2.286, 0.714]}
  mirror: {negate: [q0, qd0, command0, ee_y, torque0, base_roll]}
abstract:
  exclude: [ee_world_x, ee_world_y, ee_world_z, contacts, limit_violations]

model:
  layers: 1
  window: 4
  lags: 2
  input_noise: 0.02
trainer:
  max_epochs: 12
rollout:
  horizons_s: [0.5, 1.0, 2.0]

task:
  class_path: nrd.rl.tasks.reach.ArmReaching
  init_args:
    # The paper's largest steps. The bounds leave room to overshoot inside the joint limits.
    controls:
      command0: {low: -3.0, high: 3.0, rate: 2.5, relative: true}
      command1: {low: -1.42, high: 1.42, rate: 2.0, relative: true}
      command2: {low: -1.42, high: 1.42, rate: 2.0, relative: true}
      command3: {low: -1.42, high: 1.42, rate: 2.0, relative: true}
    limits: [3.1415, 1.5707, 1.5707, 1.5707]
    lookahead: [0.28, 0.1, 0.1, 0.04]
    geometry:  # in the base frame, on the roof
      radius: 0.26
      ground: -2.45
      vehicle: [[-2.45, -1.35, -2.45], [3.0, 1.35, 0.0]]
    goal_ranges: [[-1.5, 1.5], [0.1, 0.7], [-0.4, 0.4], [-0.4, 0.4]]  # the paper's
tasks:
  workspace: {whole_workspace: true, hold: 0.5}
ppo:
  iterations: 200
  gamma: 0.98
  initial_std: 0.4
gradient:
  iterations: 1200
  validate_every: 100
  steps: 48
  gamma: 0.99
classical:
  class_path: nrd.rl.tasks.reach.InverseKinematics

transfer:
  episodes: 100
  controllers: [gradient, ppo, classical]
  conditions: [vehicle, precise]
  tasks: [default, workspace]
  at_most:
    classical: 20
    precise/default: 0
    precise/ppo: 0
    precise/classical: 0
    gradient/vehicle/workspace: 0  # `precise` asks more on the same goals
  pass_score: 1.5  # s
