# For `nrd compare`: what each part of the hmmwv-terrain model is worth.
# By rollout error alone, over more seeds: --task.class_path=null "--compare.seeds=[0,1,2]"
extends: [hmmwv-terrain, parts/hmmwv-abstraction.yaml]  # the paper's channels
task:
  init_args: {observed: []}

transfer:
  episodes: 40
  controllers: [ppo]
  at_most: {ppo: 40}
  conditions: [soil]
compare:
  variants:
    full: {}
    no-context: {abstraction.context: []}
    no-wheels: {abstraction.state: [vx, vy, roll, pitch, roll_rate, pitch_rate, yaw_rate]}
    memoryless: {model.window: 1}
    chosen-by-one-step-loss: {rollout.monitor: validation/one_step_loss}
    no-multi-step: {model.unroll_from: 1}
