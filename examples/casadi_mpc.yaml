# Replays the controller of casadi_mpc.py, beside the study's own policy.
controllers:
  mpc:
    class_path: casadi_mpc.py:MPC
    init_args: {file: runs/mpc/export/model.casadi}
transfer:
  controllers: [mpc, gradient]
  episodes: 10
  at_most: {mpc/surrogate: 0}
