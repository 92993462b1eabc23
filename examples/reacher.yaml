# Bring the two joints of MuJoCo's Reacher to set points. It needs: pip install "gymnasium[mujoco]"
expected_minutes: 3
rate: 25
scene:
  class_path: nrd.chrono_bridge.scenes.environment.GymScene
  python: self
  init_args:
    env: Reacher-v5
    channels: {shoulder: [0, 2], elbow: [1, 3], shoulder_rate: 6, elbow_rate: 7}
    actions: [shoulder_torque, elbow_torque]
    options: {max_episode_steps: 1000}  # its own limit is one second

collect:
  episodes: 80
  seconds: 3
  manoeuvres:
    families:
      pushes:
        shoulder_torque: &push {steps: {level: [-0.06, 0.06], hold: [0.1, 0.5]}, noise: {std: 0.02, memory: 0.1}}
        elbow_torque: *push

abstraction:
  state: [shoulder, elbow, shoulder_rate, elbow_rate]
  action: [shoulder_torque, elbow_torque]
  angles: [shoulder]  # the elbow has stops

model: {width: 32, layers: 1, heads: 2, window: 2, unroll: 12, input_noise: 0.02}
trainer: {max_epochs: 5}
rollout: {horizons_s: [0.2, 1]}

task:
  class_path: nrd.rl.tasks.channels.SetPoint
  init_args:
    controls:
      shoulder_torque: {low: -0.1, high: 0.1}
      elbow_torque: {low: -0.1, high: 0.1}
    tolerances: {shoulder: 0.05, elbow: 0.05}
    set_points: {shoulder: [-3, 3], elbow: [-2, 2]}
    seconds: 3
ppo: {iterations: 60, num_envs: 1024}
transfer:
  controllers: [ppo, mppi]
  pass_score: 1.0  # within the tolerances
