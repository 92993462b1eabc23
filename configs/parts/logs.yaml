# What `nrd import` starts a study from.
model:
  lags: 8  # real robots have delays and states that no log shows
ppo:
  iterations: 60
transfer:
  controllers: [ppo, mppi]
