# The paper's 15 channels. Pose is integrated from the velocities.
abstraction:
  state: [vx, vy, roll, pitch, roll_rate, pitch_rate, yaw_rate,
          tyre_load_fl, tyre_load_fr, tyre_load_rl, tyre_load_rr,
          wheel_speed_fl, wheel_speed_fr, wheel_speed_rl, wheel_speed_rr]
  action: [steering, throttle, braking]
  recovered:
    class_path: nrd.models.kinematics.PlanarPose
    channels: [x, y, yaw]
    inputs: [vx, vy, yaw_rate]
  angles: [yaw]
  mirror:
    negate: [y, yaw, vy, roll, roll_rate, yaw_rate, ay, steering]
    swap:
      - [tyre_load_fl, tyre_load_fr]
      - [tyre_load_rl, tyre_load_rr]
      - [wheel_speed_fl, wheel_speed_fr]
      - [wheel_speed_rl, wheel_speed_rr]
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
