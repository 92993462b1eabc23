# Every setting of a study, with its default. A study file gives only what differs.

study: null  # its name; by default that of the file
seed: 0  # of fitting and learning
rate: 20.0  # Hz: of the data, the model and the controller
device: auto  # for PyTorch: auto (the best one present), cpu, cuda, cuda:1, ...
compile: true  # use native kernels on a CPU, and torch.compile and CUDA graphs on a GPU
workers: null  # simulator processes; by default one per usable core
expected_minutes: null  # of a whole run on two cores, to tell the user at the start

scene:
  class_path: null  # package.module.Class or file.py:Class; null if there is no simulator
  init_args: {}
  python: null  # the interpreter that runs it: a path, or self for nrd's own; by default Chrono's
  timeout_s: 120.0  # a step that takes longer has hung
  fills_in: false  # whether the scene's `study` gives the settings that are null or empty

plant:  # in training, and in transfer unless a condition says otherwise
  sensor_noise: {}  # per channel, the standard deviation of the noise that controllers see
  noise_scale: null  # on all of that noise; or [low, high], from which each episode draws one
  command_delay: 0.0  # s; a whole number of steps, or such a range
  hidden: []  # context channels that no controller is told
  told: null  # true tells a policy those, its delay and its noise after all: for comparison

# Named sets of scene settings, over scene.init_args. A condition may also set sensor_noise,
# noise_scale, command_delay, pass_score, task (arguments), references (whose to follow), and
# vary: per scene setting, the [low, high] or the choices from which each episode draws.
conditions: {}
robustness:  # replays of one condition with one setting changed at a time
  base: null  # one of transfer.conditions; by default the first recorded one
  over: {}  # per setting, a list of values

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
  training_families: null  # further families, for training and validation alone

abstraction:
  state: []  # channels that the model learns
  action: []
  context: []  # what the model is told: labels and drawn settings, held constant in a rollout
  looked_up: {}  # per context channel that the pose finds in the scene's maps: {map, at, less}
  recovered: null  # {class_path, channels, inputs, init_args, implies}: computed by known kinematics
  outputs: []  # state channels that the model predicts but is not told, such as a reward
  angles: []  # channels that wrap
  mirror: null  # {negate, swap}: a symmetry that doubles the training data
  symmetries: []  # more of those for the fit, which combine; recovered channels need no part in them

data:
  batch_size: 48
  crop: 32  # rows in a training window; more than model.unroll
  steps_per_epoch: 100
  openings: null  # for short episodes that begin in motion: the share of crops from their start
  extra: []  # further episode stores or runs, whose training and validation episodes join these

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
  linear_rate: null  # the linear path's share of the learning rate; by default 1
  cold_starts: null  # the share of training with less history than `lags`; by default as it falls
  jitter: null  # noise on the transformer's inputs alone, in units of their typical step
  dropout: null  # in the transformer
  gates: null  # units of a gated path, for contacts and other sudden changes
  hidden: null  # states that no channel records, which that path keeps
  linear_actions: null  # true keeps the actions from its gates, as suits a force or a flow
  prior: null  # {urdf, positions, velocities, torques}: rigid bodies as a path; needs the pin extra
  init_from: null  # a run or a shipped study, whose model the fit starts from

trainer:  # any argument of Lightning's Trainer
  max_epochs: 10
  gradient_clip_val: 1.0
optimizer: null  # as in LightningCLI; by default SOAP with a cosine schedule
lr_scheduler: null

rollout:
  horizons_s: [1.0, 5.0, 10.0]  # reported; the last one selects the checkpoint
  validation_rollouts: 256  # per condition
  monitor: null  # what selects the checkpoint; by default validation/rollout_error; or `last`
  free_run: null  # also score whole test episodes, from so many first rows
  tolerances: {}  # per channel, the RMSE up to which the model counts as trustworthy
  rigid_body: null  # {urdf, positions, velocities, torques}: a further baseline; needs the pin extra

uncertainty:  # a step's novelty is its distance from the training data, which ends at 1
  enabled: true  # report error bands, and the controllers' time outside the data
  penalty: null  # for learners and MPPI: the reward that a step loses, from none at 1 to all at 2
  cut_off: null  # for learners and MPPI: the novelty at which a rollout in the model fails

task:
  class_path: null  # one under nrd.rl.tasks, or your own nrd.rl.Task; null to stop after the fit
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
  clip: 0.2
  entropy: 0.0
  initial_std: 0.3
  least_std: null  # that its actions keep, so that it never stops exploring
  disturbance: null  # noise on the state at each step, in units of the model's own RMSE
  optimiser: null  # adam by default; soap learns more from each batch, and costs more
  validate_every: 20  # iterations between validations and checkpoints
  validation_cases: 64  # with 0, the last weights are kept
  init_from: null  # a run or a shipped study, whose policy the training starts from

gradient:
  iterations: 400
  num_envs: 256
  steps: 24  # of each environment per iteration, through which the reward is back-propagated
  hidden: [64, 64]  # of the actor and of the critic
  learning_rate: 0.01  # falls linearly
  gamma: 0.98
  td_lambda: 0.95
  caution: 0.0  # the cost of an action's squared change, where the model misjudges sudden commands
  value_weight: 0.0  # of a learned value at a rollout's end; 1 for a task that needs foresight
  validate_every: 50  # iterations between validations and checkpoints
  validation_cases: 64  # with 0, the last weights are kept
  init_from: null  # a run or a shipped study, whose policy the training starts from

classical:
  class_path: null  # a subclass of nrd.rl.Classical
  init_args: {}
  rounds: 10  # of tuning its gains on validation cases
  candidates: 30  # in each round
  cases: 16

mppi:
  samples: 64  # plans tried at each step
  steps: 16  # of each plan
  knots: 4  # between which a plan's variation is linear
  std: 0.5  # of the largest variations, as a share of an action's half range
  temperature: 0.1  # lower follows the best plans more closely

controllers: {}  # your own, each a {class_path, init_args} of nrd.rl.Controller or nrd.rl.Learner

transfer:  # on `nrd transfer`, these hold for that call alone
  episodes: 20
  seed: 0  # of the references or goals
  split: test  # or validation
  references: []  # CSV files of your own paths, in place of recorded references
  controllers: [ppo, classical]  # or gradient, mppi, or your own; the verdict is about the first
  conditions: [default]
  tasks: [default]
  at_most: {}  # fewer episodes for a controller, condition, task or plant, or for a/b together
  pass_score: null  # the worst median score that the report calls good

compare:  # for `nrd compare`
  variants: {}  # named sets of settings; the first is what the others are measured against
  seeds: [0]

abstract:  # for `nrd abstract`
  need: []  # the channels to predict well (--need); by default those that the task cannot do without
  groups: {}  # named lists of channels that go together; names like load_fl and load_fr do anyway
  exclude: []  # channels that are no candidates
  windows: [1, 4, 8]
  seeds: 3  # fits of each candidate
  steps: 500  # of each fit
  minutes: 40.0  # raising it goes on with a search that ran out of time

refine:  # for `nrd refine`
  always: false  # whether `nrd run` goes by rounds too
  rounds: 4  # at most, after the first check; null for no limit
  steps: null  # the most simulator steps in all, the first dataset and the checks included
  simulator_seconds: null  # the same in seconds
  patience: 2  # checks without a smaller gap between the model and the simulator, before it stops
  episodes: 16  # replays that a round adds to the training data
  growth: null  # in their place, a round adds this share of the steps so far: for many small rounds
  noise: null  # on the actions of those replays, as a share of their half range
  checks: 8  # replays that judge a round, on the same cases in each
  effort: 0.5  # of a round's fine-tuning, as a share of the study's epochs, iterations and rates
  source: policy  # or manoeuvres: add as much random data instead, to compare

adapt:  # for `nrd adapt`
  base: null  # the run that this one is adapted from; the command sets it
  checksum: null  # of that run's model and policy at the time
  steps: 800  # of the model's fit
  noise: 2.0  # on the policy's readings in training, in units of what the model cannot predict
  effort: 0.8  # of the policy's training, as a share of the study's iterations and rate

wandb:
  mode: null  # offline, online or disabled; by default WANDB_MODE, or else offline
  project: nrd
  entity: null
  group: null  # by default the study's name
  artifacts: false  # also log the dataset, the model and the policy
