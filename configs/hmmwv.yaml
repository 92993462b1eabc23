# Chrono's HMMWV on flat ground follows timed paths.
extends: [parts/wheeled-manoeuvres.yaml, parts/hmmwv-abstraction.yaml]
expected_minutes: 35

scene:
  class_path: nrd.chrono_bridge.scenes.hmmwv.HMMWV
  init_args: {iterations: 100, relaxation: 1.65}  # short of convergence, the vehicle shakes in yaw
conditions:
  flat: {}

collect:
  episodes: 210
  conditions: [flat]
  training_families:  # where a controller goes on a real route
    halt:  # pulling away at up to full throttle and full lock, braking to rest, and standing
      steering: {scale: [0.1, 1.3], steps: {level: [-1, 1], hold: [1, 4]}}
      throttle/braking:
        scale: 1
        steps:
          level: [-1.2, 0]
          hold: [0.1, 2]
          cycle:
            - {level: [0.3, 1.3], hold: [1, 6]}
            - {level: [-1.3, -0.3], hold: [2.5, 5]}
            - {level: [0.1, 1.2], hold: [1, 3]}
            - {level: [-0.8, -0.05], hold: [1, 3]}
    creep:
      steering: {scale: [0.1, 1], steps: {level: [-0.6, 0.6], hold: [2, 8]}, sine: {frequency: [0.03, 0.25]}}
      throttle/braking:
        scale: [0.5, 1.5]
        steps: {level: [0.05, 0.3], hold: [1.5, 4], cycle: [{level: [-0.25, 0.05], hold: [1, 3]}]}
        sine: {frequency: [0.1, 0.6], amplitude: [0, 0.12]}
    cruise:  # small, smooth changes
      steering:
        scale: [0.03, 0.35]
        sine: {frequency: [0.02, 0.2], end_frequency: [0.02, 0.4]}
        noise: {std: [0, 0.4], memory: 3}
      throttle/braking:
        scale: 1
        steps: {level: [0.2, 0.9], hold: [3, 8], cycle: [{level: [-0.1, 0.3], hold: [4, 9]}]}
        sine: {frequency: [0.05, 0.4], amplitude: [0.03, 0.3]}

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
