# What the hmmwv policy tolerates, beside one trained for noisy sensors and late commands.
#   nrd run --from hmmwv --config hmmwv-robustness        the shipped policy alone
#   nrd compare --from hmmwv --config hmmwv-robustness    both
extends: hmmwv
expected_minutes: null

conditions:
  imperfect:
    references: flat
    # White noise at 20 Hz, about that of an RTK-aided inertial unit.
    sensor_noise: &noise {x: 0.02, y: 0.02, yaw: 0.005, vx: 0.05, vy: 0.05, yaw_rate: 0.005}
    command_delay: 0.1
    pass_score: 0.25
  ideal:
    references: flat
    friction: 0.9
    payload: 0
    sensor_noise: *noise
    noise_scale: 0
    command_delay: 0
    pass_score: 0.25
robustness:
  base: ideal
  over:
    friction: [0.4, 0.6]
    payload: [500, 1000]  # kg
    noise_scale: [1, 4]
    command_delay: [0.1, 0.2]
transfer:
  episodes: 20
  controllers: [gradient]
  conditions: [imperfect, ideal]
  at_most: {ideal: 10}  # and in its sweep

compare:
  variants:
    nominal: {}
    robust:
      plant: {sensor_noise: *noise, command_delay: 0.1}
      task.init_args.history: 4  # so that it sees the commands that are still on their way
