# For `nrd run --config` on an import of cube tosses. docs/contact.md has the commands.
abstraction:
  symmetries:  # three mirrors make all 48 of a cube. A spin turns the other way in a mirror.
    - {negate: ["*vx", up_x, wy, wz], fold_by: up_x}
    - {negate: [wx, wy, wz], swap: [["*vx", "*vy"], [wx, wy], [up_x, up_y]], fold_by: up_y}
    - {negate: [wx, wy, wz], swap: [["*vy", "*vz"], [wy, wz], [up_y, up_z]], fold_by: up_z}
data: {batch_size: 64, crop: 65, steps_per_epoch: 300, openings: 0.25}
model:  # the state is complete, so it needs no history
  gates: 96
  width: 32
  heads: 1
  window: 1
  lags: 1
  learning_rate: 0.004
  weight_decay: 0.03
  jitter: null
  dropout: null
  linear_rate: null
  cold_starts: null
  unroll: 64
  unroll_from: 0.25
trainer: {max_epochs: 10}
rollout: {free_run: 1}
