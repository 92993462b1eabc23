# Chrono's Little Hexy follows timed paths in space, commanded by its rotors' speeds.
# Random commands turn it over within two seconds. All further data is its own policy's.
expected_minutes: 15
rate: 50

scene:
  class_path: nrd.chrono_bridge.scenes.hexacopter.Hexacopter
collect:
  episodes: 40
  seconds: 2
  manoeuvres:
    families:
      random:
        rotor0: &random {steps: {level: [130, 380], hold: [0.02, 0.15]}}
        rotor1: *random
        rotor2: *random
        rotor3: *random
        rotor4: *random
        rotor5: *random

abstraction:
  state: [vx, vy, vz, wx, wy, wz, up_x, up_y, up_z,
          rotor_speed0, rotor_speed1, rotor_speed2, rotor_speed3, rotor_speed4, rotor_speed5]
  action: [rotor0, rotor1, rotor2, rotor3, rotor4, rotor5]
  recovered:
    class_path: nrd.models.kinematics.SpatialPose
    channels: [x, y, z, qw, qx, qy, qz]
    inputs: [vx, vy, vz, wx, wy, wz]
    implies: [up_x, up_y, up_z]
  mirror:
    negate: [y, qx, qz, vy, wx, wz, up_y]
    swap: [["*0", "*5"], ["*1", "*4"], ["*2", "*3"]]

data: {batch_size: 512, crop: 2, steps_per_epoch: 300}
model:  # the state is complete, so it needs no history
  width: 48
  layers: 2
  heads: 1
  window: 1
  learning_rate: 0.004
  weight_decay: 0.01
  input_noise: 0.0
  unroll: 1
  unroll_from: 1
trainer: {max_epochs: 6}
rollout: {horizons_s: [0.2, 1], monitor: last}

task:
  class_path: nrd.rl.tasks.flight.FlightTracking
  init_args:
    controls:
      rotor0: &rotor {low: 100, high: 420}
      rotor1: *rotor
      rotor2: *rotor
      rotor3: *rotor
      rotor4: *rotor
      rotor5: *rotor
gradient:
  iterations: 400
  num_envs: 128
  steps: 48
  learning_rate: 0.005
  gamma: 0.995
  validate_every: 100
  validation_cases: 16
classical:
  class_path: nrd.rl.tasks.flight.Geometric
  init_args:
    hover: 253.6
    degrees: [30, 90, 150, 210, 270, 330]
    spins: [-1, 1, -1, 1, -1, 1]
    speeds: [rotor_speed0, rotor_speed1, rotor_speed2, rotor_speed3, rotor_speed4, rotor_speed5]
  rounds: 20

refine:
  always: true
  rounds: 4
  patience: null
  episodes: 8
  checks: 4
  noise: 0.08
  effort: 1.0
transfer:
  episodes: 100
  controllers: [gradient, classical]
  pass_score: 0.08  # m
