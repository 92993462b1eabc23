# For `nrd run --config` on an import whose model must run free over thousands of steps.
# docs/contact.md says when to unroll further.
data: {batch_size: 16, crop: 178, steps_per_epoch: 300}
model:
  layers: 0  # with a channel or two, hidden states hold the past better than attention does
  width: 2
  gates: 16
  linear_actions: true
  hidden: 2
  lags: 1
  jitter: null
  dropout: null
  linear_rate: null
  cold_starts: 0
  unroll: 128
  unroll_from: 0
trainer: {max_epochs: 5}
rollout: {free_run: 50, monitor: last}
task: {class_path: null}
