# Servo targets over the arm's whole range, from its home pose.
collect:
  manoeuvres:
    rate_limits: {command0: 2.5, command1: 2.0, command2: 2.0, command3: 2.0}
    families:
      # Long moves with time to settle, as when reaching.
      reach:
        command0: {steps: {level: [-3.1, 3.1], hold: [0.8, 2.5]}}
        command1: {steps: {level: [-0.6, 1.55], hold: [0.8, 2]}}
        command2: {steps: {level: [-1.55, 1.55], hold: [0.8, 2]}}
        command3: {steps: {level: [-1.55, 1.55], hold: [0.8, 2]}}
      # The paper's goals, with a feedback controller's quick corrections.
      shell:
        command0: {steps: {level: [-1.5, 1.5], hold: [0.5, 2]}, noise: {std: 0.3, memory: 0.3}}
        command1: {steps: {level: [0, 0.8], hold: [0.5, 2]}, noise: {std: 0.05, memory: 0.2}}
        command2: {steps: {level: [-0.5, 0.5], hold: [0.5, 2]}, noise: {std: 0.05, memory: 0.2}}
        command3: {steps: {level: [-0.5, 0.5], hold: [0.5, 2]}, noise: {std: 0.05, memory: 0.2}}
      wander:
        command0: {steps: {level: [-2.5, 2.5], hold: [2, 5]}, noise: {std: [0.05, 0.4], memory: 0.3}}
        command1: {steps: {level: [-0.5, 1.5], hold: [1, 4]}, noise: {std: [0.01, 0.1], memory: 0.2}}
        command2: {steps: {level: [-1.5, 1.5], hold: [1, 4]}, noise: {std: [0.01, 0.1], memory: 0.2}}
        command3: {steps: {level: [-1.5, 1.5], hold: [1, 4]}, noise: {std: [0.01, 0.1], memory: 0.2}}
