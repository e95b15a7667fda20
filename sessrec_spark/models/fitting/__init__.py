"""The computations behind the baselines, which import this package only when they run."""
