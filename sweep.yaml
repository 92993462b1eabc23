# A W&B sweep over the model's settings, on the data that the hmmwv study ships with:
#   wandb sweep sweep.yaml && wandb agent SWEEP_ID
# For your own data, name your run after --from. Each run gets the folder runs/sweep/<its id>.
method: bayes
run_cap: 30
metric: {name: validation/best_rollout_error, goal: minimize}
command: [nrd, fit, --from, hmmwv, --out, runs/sweep, "${args}"]
parameters:
  model.width: {values: [24, 48, 96]}
  model.layers: {values: [1, 2, 3]}
  model.window: {values: [4, 8, 16]}
  model.learning_rate: {distribution: log_uniform_values, min: 0.002, max: 0.02}
  model.input_noise: {distribution: uniform, min: 0.0, max: 0.3}
