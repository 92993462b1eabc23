# Every setting of `nrd reservoir`, with its default. A file for --config gives only what differs.

study: reservoir
task: [mackey-glass]  # smnist, adiac, mackey-glass, lorenz96, all, or files of your own series
size: [6]  # coordinates of all robots together: multiples of 3 up to 96, or all (6, 9, 12, 15)
method: tuning  # or matching, the paper's: it goes up to size 48, and its designs cannot be built
starts: 4  # of each variant
seed: 0  # of the drawn networks, the starts and the built bodies
device: auto  # of the tuning or the matching
compile: true  # run fused kernels, if there is a C++ compiler

data:
  folder: null  # that holds MNIST or ADIAC; by default they are downloaded to the cache
  mirror: null  # an address to download them from, in place of the public ones
  training_images: 4000
  test_images: 2000
  trajectories: 128  # of Lorenz96, to train on and to test on
  columns: []  # of your own series; by default all that hold numbers, except time
  lag: 10  # how many samples ahead it is forecast
  washout: 100  # its first samples, which are not scored

draws: 10  # of a random network; the best on validation data is a baseline, or is matched
reference:
  # dt: the seconds per input sample. Stiffness and damping are drawn evenly from their ranges.
  # As-is robots run at this dt too. A tuned design starts at a like pace, and chooses its own.
  smnist: {dt: 0.006, spectral_radius: 0.99, input_scale: 1, stiffness: [2.2, 3.2], damping: [0.26, 0.76]}
  adiac: {dt: 0.02, spectral_radius: 0.99, input_scale: 10, stiffness: [2.5, 3.5], damping: [4.75, 5.25]}
  mackey-glass: {dt: 0.1, spectral_radius: 0.9, input_scale: 10, stiffness: [1.5, 2.5], damping: [1.75, 2.25]}
  lorenz96: {dt: 0.17, spectral_radius: 0.99, input_scale: 0.1, stiffness: [9, 11], damping: [9.5, 10.5]}
  series: {dt: 0.1, spectral_radius: 0.9, input_scale: 1, stiffness: [1, 9], damping: [1, 3]}

body:
  segments: null  # of each robot; by default 2 if the size allows it, or else 1
  amplitude: 0.001  # for matching: the strain that the map first gives to the reference's range
  rest_strain: 0.3  # the largest strain, or bend in rad, about which a segment moves
  bounds:  # of each segment
    length: [0.05, 0.5]  # m
    radius: [0.005, 0.05]  # m
    density: [900, 1200]  # kg/m^3
    young_modulus: [1500, 10000]  # Pa
    shear_modulus: [700, 5000]  # Pa
    bending_damping: [5.0e-8, 5.0e-3]  # N m^3 s
    axial_damping: [5.0e-5, 0.5]  # N m s
    shear_damping: [5.0e-5, 0.5]  # N m s

build:  # what a lab can hold to; designs are tuned for it, and tried under it
  tolerances:  # the share by which each segment's value may be off, either way
    length: 0.01
    radius: 0.01
    density: 0.01
    young_modulus: 0.05
    shear_modulus: 0.05
    bending_damping: 0.05
    axial_damping: 0.05
    shear_damping: 0.05
  sensor_noise: 0.01  # a reading's standard deviation, as a share of its swing from peak to peak
  control_rate: 1000  # Hz, at most; the controllers act 1 to 10 times for each input sample

tuning:
  feedback_bound: 0.5  # on its RMS force over the body's elastic and damping forces, per coordinate
  strain: 0.03  # the largest strain, or bend in rad, by which a segment moves
  margin: 2.5  # tolerances and noise are so many times larger while tuning
  steps: 500
  learning_rate: 0.06  # it falls on a cosine
  series: 192  # in a batch, to classify
  windows: 16  # in a batch, to forecast

matching:
  samples: 100000  # 70% train, 10% validate and 20% test
  batch_size: 64
  shaping_steps: 250  # of bodies and maps alone
  shaping_rate: 0.05
  steps: 1750  # of everything together
  learning_rate: 0.01  # of the controllers; it falls on a cosine
  body_rate: 0.00002  # of bodies and maps by then
trainer: {}  # any argument of Lightning's Trainer

evaluation:
  longest_step: 0.05  # s
  halvings: 4  # of the step, at most
  tolerance: 0.01  # the change of score, as a share of it, that counts as none
  bodies: 20  # built for each cell, rounded up to as many for each full start; or null

wandb:
  mode: null  # offline, online or disabled; by default WANDB_MODE, or else offline
  project: nrd
  entity: null
  group: null  # by default the study's name
