# Open-loop commands for a wheeled vehicle. Every episode starts from rest.
collect:
  manoeuvres:
    rate_limits: {steering: 2.0}
    either_sign: [steering]
    # The paper's four bands: the faster the vehicle goes, the less it steers.
    bands:
      low: {throttle: [0.14, 0.30], steering: [0.20, 0.90]}
      medium: {throttle: [0.24, 0.48], steering: [0.12, 0.75]}
      fast: {throttle: [0.38, 0.70], steering: [0.05, 0.42]}
      mixed: {throttle: [0.10, 0.62], steering: [0.05, 0.82]}
    families:
      steps:
        steering: {steps: {level: [-1, 1], hold: [0.35, 3.2]}, after: [0, 1.5]}
        throttle/braking:
          steps: {level: [0.7, 1], hold: [3, 7], cycle: [{level: [-0.5, 0.3], hold: [0.3, 1.2]}]}
      turn:
        steering: {steps: {level: [0.6, 1], hold: [8, 20]}, after: [0, 3]}
        throttle: {steps: {level: [0.7, 1], hold: [2, 6]}}
      slalom:
        steering: {sine: {frequency: [0.08, 0.9]}}
        throttle: {steps: {level: [0.7, 1], hold: [2, 6]}}
      chirp:
        steering: {sine: {frequency: [0.05, 0.25], end_frequency: [0.45, 1.45]}}
        throttle: {steps: {level: [0.7, 1], hold: [2, 6]}}
      doublet:
        steering:
          steps:
            level: 0
            hold: [1, 3]
            cycle:
              - {level: 1, hold: [0.4, 1.8]}
              - {level: 0, hold: [0.1, 0.9]}
              - {level: -1, hold: [0.4, 1.8]}
        throttle/braking: {steps: {level: [0.7, 1], hold: [2, 6]}, noise: {std: 0.3, memory: 0.3}}
      stop:
        steering: {steps: {level: [-1, 1], hold: [1, 5]}}
        throttle/braking:
          steps: {level: [0.8, 1.3], hold: [4, 7], cycle: [{level: [-0.9, -0.15], hold: [1.5, 3]}]}
      # What a feedback controller does: quick corrections, over the pedals' whole travel.
      random:
        steering: {steps: {level: [-0.7, 0.7], hold: [0.5, 3]}, noise: {std: 0.5, memory: [0.1, 0.6]}}
        throttle/braking:
          scale: 1
          steps: {level: [-0.15, 0.8], hold: [0.4, 2.5]}
          noise: {std: [0.1, 0.35], memory: [0.05, 0.5]}
