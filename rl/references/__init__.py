"""What a robot can be asked to follow or reach, with the terms that measure it."""
