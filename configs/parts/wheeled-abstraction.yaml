# Channels that any wheeled vehicle has: the paper's, and the engine's, without which a policy's
# throttle chatters more in Chrono.
abstraction:
  state: [vx, vy, roll, pitch, roll_rate, pitch_rate, yaw_rate,
          tyre_load_fl, tyre_load_fr, tyre_load_rl, tyre_load_rr,
          wheel_speed_fl, wheel_speed_fr, wheel_speed_rl, wheel_speed_rr,
          engine_speed, engine_torque, gear]
