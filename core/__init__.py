"""Run folders, study files, atomic files, user errors and W&B. Nothing here loads torch."""
