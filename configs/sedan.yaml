# Chrono's sedan, from its JSON files. All but its data is the demo's.
extends: demo
scene:
  class_path: nrd.chrono_bridge.scenes.wheeled.JsonVehicle
  init_args:
    vehicle: sedan/vehicle/Sedan_Vehicle.json
    powertrain: sedan/powertrain/Sedan_SimpleMapPowertrain.json
    tyres: sedan/tire/Sedan_TMeasyTire.json
collect:
  episodes: 91
