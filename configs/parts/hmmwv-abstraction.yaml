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
  mirror:  # of every channel that a wheeled scene records
    negate: [y, yaw, vy, roll, roll_rate, yaw_rate, ay, steering, "tyre_fy_*", "slip_angle_*",
             "level_vy*", "heading_rate*", "rack*"]  # with a *, a channel may be absent
    swap:
      - ["*_fl", "*_fr"]
      - ["*_rl", "*_rr"]
      - ["*_m1l", "*_m1r"]
      - ["*_m2l", "*_m2r"]
      - ["*_m3l", "*_m3r"]
abstract:
  groups:
    attitude: [roll, pitch, roll_rate, pitch_rate]
    heave: [z, vz]
    acceleration: [ax, ay, az]
    drivetrain: [engine_speed, engine_torque, gear]
