# One policy drives Chrono's HMMWV on rigid ground and on soil, and is also tried on bumps.
extends: hmmwv
expected_minutes: 30

conditions:
  soil: {terrain: soil}
collect:
  episodes: 140
  conditions: [flat, soil]
abstraction:
  context: [soil]
