"""Simulators in worker processes: installing Chrono, recording episodes, replaying controllers."""
