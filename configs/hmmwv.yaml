# Chrono's HMMWV on flat ground follows timed paths.
extends: [parts/wheeled-manoeuvres.yaml, parts/hmmwv-abstraction.yaml]
expected_minutes: 45

scene:
  class_path: nrd.chrono_bridge.scenes.hmmwv.HMMWV
  init_args: {iterations: 100, relaxation: 1.65}  # short of convergence, the vehicle shakes in yaw
conditions:
  flat: {}
  # Starts to come back from, for `nrd transfer "--transfer.conditions=[astray,behind]"`.
  astray: {references: flat, task: {start_offset: {beside: 5, degrees: 30}}, pass_score: 0.2}
  behind: {references: flat, task: {start_offset: {behind: 10}}, pass_score: 0.2}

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
    limit:  # sliding in fast turns and under hard braking, where a model's small errors grow
      steering: {scale: [0.15, 0.7], steps: {level: [-1, 1], hold: [1, 4]}}
      throttle/braking:
        scale: [0.6, 1]
        steps: {level: [0.7, 1], hold: [4, 6.5], cycle: [{level: [-1.1, -0.3], hold: [1, 2.5]}]}
    cruise:  # small, smooth changes
      steering:
        scale: [0.03, 0.35]
        sine: {frequency: [0.02, 0.2], end_frequency: [0.02, 0.4]}
        noise: {std: [0, 0.4], memory: 3}
      throttle/braking:
        scale: 1
        steps: {level: [0.2, 0.9], hold: [3, 8], cycle: [{level: [-0.1, 0.3], hold: [4, 9]}]}
        sine: {frequency: [0.05, 0.4], amplitude: [0.03, 0.3]}

abstraction:  # what `nrd abstract` suggests; it predicts better than the paper's 15 channels
  state: [vx, vy, yaw_rate, engine_speed, engine_torque, gear,
          spring_travel_fl, spring_travel_fr, spring_travel_rl, spring_travel_rr]
data:
  batch_size: 64
  crop: 60
model:
  unroll: 52
  learning_rate: 0.007
  input_noise: 0.1
trainer:
  max_epochs: 60

task:
  class_path: nrd.rl.tasks.tracking.PathTracking
  init_args:
    controls:
      steering: {low: -1, high: 1, rate: 2.0}  # the paper's 0.1 per step
      throttle/braking: {low: -1, high: 1}
    observed: [engine_speed, gear]
    calmness: 1.5
gradient:
  iterations: 600
  steps: 32
  gamma: 0.99
ppo:
  iterations: 240
classical:
  class_path: nrd.rl.tasks.tracking.PathFollower
  rounds: 12
  cases: 32

transfer:
  episodes: 100
  controllers: [gradient, ppo, classical]
  conditions: [flat]
  at_most: {ppo: 40, classical: 40}
  pass_score: 0.157  # m; the paper's median
