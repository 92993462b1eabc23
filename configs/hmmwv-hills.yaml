# The HMMWV follows timed paths over hills that it has never seen, with slopes to 20 degrees.
extends: hmmwv
expected_minutes: 45

conditions:
  hills: {terrain: hills}  # other ones in each episode
collect:
  episodes: 168
  seconds: 12
  conditions: [hills]
  manoeuvres:
    bands:  # with less throttle, it would seldom climb
      low: {throttle: [0.30, 0.50]}
      medium: {throttle: [0.40, 0.65]}
      fast: {throttle: [0.55, 0.90]}
      mixed: {throttle: [0.20, 0.80]}

abstraction:
  state: [level_vx, level_vy, heading_rate, roll, pitch, roll_rate, pitch_rate, vz,
          engine_speed, engine_torque, gear,
          spring_travel_fl, spring_travel_fr, spring_travel_rl, spring_travel_rr]
  recovered: {inputs: [level_vx, level_vy, heading_rate]}
  context: &ground [ground_fl, ground_fr, ground_rl, ground_rr]
  looked_up:  # the height under each wheel, over that under the middle
    ground_fl: {map: height, at: [1.7, 0.9], less: [0, 0]}
    ground_fr: {map: height, at: [1.7, -0.9], less: [0, 0]}
    ground_rl: {map: height, at: [-1.7, 0.9], less: [0, 0]}
    ground_rr: {map: height, at: [-1.7, -0.9], less: [0, 0]}
plant:
  hidden: *ground  # so that the robot needs no map: only its attitude, and the heights of its path

task:
  init_args:
    observed: [engine_speed, gear, roll, pitch]
    heights: height
    calmness: 5  # with less, its throttle answers every bump
classical:
  rounds: 24
  init_args: {attitude: [roll, pitch]}

transfer:
  episodes: 40
  controllers: [gradient, classical]
  conditions: [hills]
  pass_score: 0.08
