"""What ``weights="learned"`` adds to the vote: a head per class, and calibration."""
