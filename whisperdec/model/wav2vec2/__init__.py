"""The network behind the ctc aligner, which scores letters in 20 ms frames."""
