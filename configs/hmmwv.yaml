# Chrono's HMMWV on flat ground follows timed paths.
extends: [parts/wheeled-manoeuvres.yaml, parts/hmmwv-abstraction.yaml]
expected_minutes: 35

scene:
  class_path: nrd.chrono_bridge.scenes.hmmwv.HMMWV
conditions:
  flat: {}

collect:
  episodes: 210
  conditions: [flat]

data:
  batch_size: 64
  crop: 60
model:
  unroll: 52
  learning_rate: 0.007
  input_noise: 0.1
trainer:
  max_epochs: 26

task:
  class_path: nrd.rl.tasks.tracking.PathTracking
  init_args:
    controls:
      steering: {low: -1, high: 1, rate: 2.0}  # the paper's 0.1 per step
      throttle/braking: {low: -1, high: 1}
ppo:
  iterations: 140
classical:
  class_path: nrd.rl.tasks.tracking.PathFollower
  rounds: 12
  cases: 32

transfer:
  episodes: 100
  conditions: [flat]
  pass_score: 0.157  # m; the paper's median
