# A simple simulated car, as a start for `nrd adapt` on a real one's log.
rate: 25
scene: {class_path: race_car.py:RaceCar, python: self}
collect:
  episodes: 100
  seconds: 30
  manoeuvres:
    families:
      lap:
        delta:
          scale: [0.01, 0.1]
          noise: {std: 0.6, memory: [0.5, 4]}
          sine: {frequency: [0.02, 0.3], amplitude: [0, 0.7]}
        throttle_ped_cmd/brake_ped_cmd:
          steps: {level: [0.2, 1], hold: [4, 12], cycle: [{level: [-1, 0.2], hold: [0.5, 3]}]}
          noise: {std: 0.15, memory: 1}
    bands:
      any: {throttle_ped_cmd: [20, 70], brake_ped_cmd: [500, 2000]}
abstraction:
  state: [vx, vy, omega]
  action: [delta, throttle_ped_cmd, brake_ped_cmd]
  recovered:
    class_path: nrd.models.kinematics.PlanarPose
    channels: [x, y, phi]
    inputs: [vx, vy, omega]
  angles: [phi]
  mirror: {negate: [y, phi, vy, omega, delta]}
model: {width: 32, layers: 1, heads: 2, window: 4, lags: 4}
rollout:
  horizons_s: [0.2, 1.0]
