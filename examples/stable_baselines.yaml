# Replays the policy that stable_baselines.py saved, beside the study's own.
controllers:
  sb3:
    class_path: stable_baselines.py:Trained
    init_args: {file: runs/sb3.zip}
transfer:
  controllers: [sb3, gradient]
  conditions: [vehicle]
  tasks: [default]
  episodes: 20
