# Deliberately narrow data: the HMMWV is recorded only at low throttle, then asked to drive fast.
extends: demo

collect:
  episodes: 42
  training_families: null
  manoeuvres:
    bands:
      low: {throttle: [0.1, 0.2]}
      medium: {throttle: [0.1, 0.2]}
      fast: {throttle: [0.1, 0.2]}
      mixed: {throttle: [0.1, 0.2]}
    families:
      random:
        throttle/braking: {scale: 0.2}
task:
  init_args: {min_distance: 5}
transfer:
  controllers: [ppo]
  references: [paths/double-lane-change.csv, paths/lap.csv]
