# For `nrd compare`: a model and a policy that tell the ground from how the vehicle has just moved.
extends: [hmmwv-terrain, parts/hmmwv-abstraction.yaml]  # the paper's channels
task:
  init_args: {observed: []}

transfer:
  controllers: [ppo]
  at_most: {ppo: 40}
  conditions: [flat, soil, bumpy, course]
compare:
  variants:
    labelled: {}
    no-label:
      abstraction.context: []
      task.init_args:
        observed: [wheel_speed_fl, wheel_speed_fr, wheel_speed_rl, wheel_speed_rr]
        history: 4
