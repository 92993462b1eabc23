# For `nrd compare`: one policy for all terrains against one for each, all replayed on all three.
extends: [hmmwv-terrain, parts/hmmwv-abstraction.yaml]  # the paper's channels
task:
  init_args: {observed: []}

transfer:
  controllers: [ppo]
  at_most: {ppo: 40, classical: 40}
compare:
  seeds: [0, 1, 2]
  variants:
    generalist: {}
    flat-only: {collect.conditions: [flat], abstraction.context: []}
    soil-only: {collect.conditions: [soil], abstraction.context: []}
    classical: {transfer.controllers: [classical], seed: 0}  # tuned in the generalist's model
