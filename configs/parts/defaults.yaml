# Every setting of a study, with its default. A study file gives only what differs.

study: null  # its name; by default that of the file
seed: 0  # of fitting and PPO
rate: 20.0  # Hz: of the data, the model and the controller
device: auto  # of the model and PPO: auto, cpu, cuda, cuda:1, ...
compile: true  # torch.compile the environment's step
workers: null  # simulator processes; by default one per usable core
expected_minutes: null  # of a whole run on two cores, to tell the user at the start

scene:
  class_path: null  # package.module.Class or file.py:Class; null if there is no simulator
  init_args: {}
  python: null  # the interpreter that runs it: a path, or self for nrd's own; by default Chrono's
  timeout_s: 120.0  # a step that takes longer has hung

conditions: {}  # named sets of scene settings, over scene.init_args

collect:
  episodes: 100  # per condition; raising it adds to what is recorded
  seconds: 16.0  # of each episode
  seed: 0
  conditions: [default]
  manoeuvres:
    families: {}
    bands: {}
    rate_limits: {}
    either_sign: []

abstraction:
  state: []  # channels that the model learns
  action: []
  context: []  # regime labels, held constant in a rollout
  recovered: null  # {class_path, channels, inputs, init_args}: computed by known kinematics
  angles: []  # channels that wrap
  mirror: null  # {negate, swap}: a symmetry that doubles the training data

data:
  batch_size: 48
  crop: 32  # rows in a training window; more than model.unroll
  steps_per_epoch: 100

model:
  width: 48
  layers: 2
  heads: 3
  window: 8  # tokens that each layer attends to
  lags: 1  # tokens that the linear path sees
  learning_rate: 0.01
  weight_decay: 0.05
  input_noise: 0.15  # in units of each channel's typical step
  unroll: 24  # multi-step training grows to this many steps
  unroll_from: 0.4  # the share of the fit after which it begins; 1 for never

trainer:  # any argument of Lightning's Trainer
  max_epochs: 10
  gradient_clip_val: 1.0
optimizer: null  # as in LightningCLI; by default SOAP with a cosine schedule
lr_scheduler: null

rollout:
  horizons_s: [1.0, 5.0, 10.0]  # reported; the last one selects the checkpoint
  validation_rollouts: 256  # per condition

task:
  class_path: null  # a subclass of nrd.rl.Task; null to stop after the fit
  init_args: {}
tasks: {}  # named options of the task, over task.init_args, for transfer.tasks

ppo:
  iterations: 100
  num_envs: 2048
  steps: 16  # of each environment, per iteration
  epochs: 3
  minibatches: 8
  hidden: [64, 64]  # of the actor and of the critic
  learning_rate: 0.003  # falls linearly
  gamma: 0.97
  gae_lambda: 0.92
  reward_scale: null  # should bring returns to about 1; by default 1 - gamma
  clip: 0.2
  entropy: 0.0
  initial_std: 0.3
  validate_every: 20  # iterations between validations and checkpoints
  validation_cases: 64

classical:
  class_path: null  # a subclass of nrd.rl.Classical
  rounds: 10  # of tuning its gains on validation cases
  candidates: 30  # in each round
  cases: 16

transfer:  # on `nrd transfer`, these hold for that call alone
  episodes: 20
  seed: 0  # of the references or goals
  split: test  # or validation
  controllers: [ppo, classical]
  conditions: [default]
  tasks: [default]
  at_most: {}  # fewer episodes for a controller, condition or task, by its name
  pass_score: null  # the largest median score that the report calls good

wandb:
  mode: null  # offline, online or disabled; by default WANDB_MODE, or else offline
  project: nrd
  entity: null
