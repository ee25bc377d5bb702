"""Running a model study, written once for every protocol: load, pin, plan, freeze, run, seal, verify."""
