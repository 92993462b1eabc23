# Move a crane's trolley to a set point, and leave its load hanging still.
expected_minutes: 3
rate: 10
scene:
  class_path: crane.py:Crane
  python: null  # nrd's own Chrono; or the path of any Python that has yours

collect:
  episodes: 40
  seconds: 8
  manoeuvres:
    families:
      pushes:
        force: {steps: {level: [-30, 30], hold: [0.3, 1.5]}, noise: {std: [1, 8], memory: 0.2}}

abstraction:
  state: [position, speed, swing, swing_rate]
  action: [force]
  mirror: {negate: [position, speed, swing, swing_rate, force]}

model: {width: 16, layers: 1, heads: 2, window: 2, unroll: 12, input_noise: 0.02}
trainer: {max_epochs: 5}
rollout: {horizons_s: [1, 3]}

task:
  class_path: nrd.rl.tasks.channels.SetPoint
  init_args:
    controls:
      force: {low: -40, high: 40}
    tolerances: {position: 0.1, swing: 0.05}
    set_points: {position: [-2, 2], swing: 0}
    seconds: 8
ppo: {iterations: 100, num_envs: 1024}
mppi: {samples: 128, steps: 20, knots: 6}
transfer:
  controllers: [ppo, mppi]
  pass_score: 1.0  # within the tolerances
