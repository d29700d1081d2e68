"""The official SQuAD metrics, confidence intervals and calibration error."""
