"""Judges speed, load, memory, counted work and accuracy, with the statistics that those need."""
