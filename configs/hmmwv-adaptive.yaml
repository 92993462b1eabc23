# One policy, told nothing of the grip, the load, the ground, the steering, the delay or the noise.
extends: hmmwv
expected_minutes: 80

scene:
  init_args: {steering_lag: 0}
conditions:
  flat: {noise_scale: 0, command_delay: 0}  # or it would never learn how precise it can be
  rigid:
    vary: &vehicle {friction: [0.3, 1.0], payload: [0, 1000], steering_lag: [0, 0.2]}
  soft:  # soil, often met at speed
    vary:
      <<: *vehicle
      terrain:
        - soil
        - soil
        - {class_path: flat_then_soil, init_args: {rigid: 5}}
        - {class_path: flat_then_soil, init_args: {rigid: 9}}
        - {class_path: flat_then_soil, init_args: {rigid: 15}}
  drawn:
    vary: {<<: *vehicle, terrain: [flat, soil]}
    task: {min_distance: 10}
  ideal: {references: flat, noise_scale: 0, command_delay: 0}
  course: {terrain: flat_then_soil, noise_scale: 0, command_delay: 0}
collect:
  episodes: 168
  seconds: 12
  conditions: [flat, rigid, soft]  # the usual vehicle lies in a corner of the ranges

abstraction:
  state: [vx, vy, yaw_rate, engine_speed, engine_torque, gear, rack,
          spring_travel_fl, spring_travel_fr, spring_travel_rl, spring_travel_rr]
  context: &settings [friction, payload, steering_lag, soil_front, soil_rear]
  looked_up:  # under each axle
    soil_front: {map: soil, at: [1.7, 0]}
    soil_rear: {map: soil, at: [-1.7, 0]}
model: {width: 64, heads: 4}
trainer: {max_epochs: 100}

plant:
  hidden: *settings
  # White noise at 20 Hz, about that of an RTK-aided inertial unit.
  sensor_noise: {x: 0.02, y: 0.02, yaw: 0.005, vx: 0.05, vy: 0.05, yaw_rate: 0.005}
  noise_scale: [0, 1]
  command_delay: [0, 0.15]

task:
  init_args: {history: 4, fading: [0.15, 0.6, 2.5]}
gradient:
  iterations: 3000
  hidden: [96, 96]
  learning_rate: 0.007
  validate_every: 250
classical: {rounds: 20}

transfer:
  episodes: 40
  controllers: [gradient, classical]
  conditions: [drawn, ideal, course]
  at_most: {classical/ideal: 10, classical/course: 10}
  pass_score: 0.08
