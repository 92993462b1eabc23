# An arm whose URDF is a path of the model. It needs the pin extra.
expected_minutes: 3
rate: 50
scene:
  class_path: three_joints.py:ThreeJoints
collect:
  episodes: 60
  seconds: 3
  manoeuvres:
    families:
      pushes:
        torque0: {steps: {level: [-0.7, 0.7], hold: [0.1, 0.4]}}
        torque1: {steps: {level: [-4, 4], hold: [0.1, 0.4]}}
        torque2: {steps: {level: [-0.8, 0.8], hold: [0.1, 0.4]}}

abstraction:
  state: [q0, q1, q2, v0, v1, v2]
  action: [torque0, torque1, torque2]
model:
  prior:
    urdf: three_joints.urdf
    positions: [q0, q1, q2]
    velocities: [v0, v1, v2]
    torques: [torque0, torque1, torque2]
  width: 32
  window: 1
  heads: 1
  input_noise: 0.0
rollout: {horizons_s: [0.1, 0.5]}
