# Open-loop commands for the M113, within the paper's cap of 0.6 on either pedal.
# Steering needs throttle, costs speed and saturates near 0.5.
collect:
  manoeuvres:
    either_sign: [steering]
    families:
      turn_and_run:
        steering:
          steps: {level: [0.4, 1], hold: [1, 8], cycle: [{level: [-0.05, 0.05], hold: 20}]}
          noise: {std: [0.02, 0.1], memory: 0.5}
        throttle: {steps: {level: [0.55, 0.6], hold: 20}}
      launch_and_stop:
        steering: {steps: {level: [-0.15, 0.15], hold: [0.5, 2]}}
        throttle/braking:
          steps: {level: [0.5, 0.6], hold: [6, 10], cycle: [{level: [-0.6, -0.15], hold: [1.5, 3]}]}
      arcs:
        steering: {steps: {level: [-0.6, 0.6], hold: [1, 4]}}
        throttle: {steps: {level: [0.35, 0.6], hold: [2, 5]}}
      run_and_swerve:
        steering: {steps: {level: [-0.8, 0.8], hold: [0.3, 1.5], cycle: [{level: 0, hold: [0.5, 2]}]}, after: [3, 8]}
        throttle: {steps: {level: [0.5, 0.6], hold: [2, 6]}}
      random:
        steering: {noise: {std: [0.1, 0.4], memory: [0.2, 1]}}
        throttle/braking:
          steps:
            level: [0.4, 0.6]
            hold: [2, 5]
            cycle: [{level: [-0.6, 0.3], hold: [0.3, 1]}, {level: [-0.3, 0.5], hold: [0.3, 1]}]
