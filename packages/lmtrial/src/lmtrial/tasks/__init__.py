"""From a trial's file and its benchmarks to questions and prompts. No model is needed here."""
