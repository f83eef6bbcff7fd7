"""Learning from verdicts, on top of the detectors. It is all a pure function of the verdicts in force."""
