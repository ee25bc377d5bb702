"""How large a cue test may be. Past any of these, it is refused before the work that it would cost."""

MAX_ITEMS = 500_000
MAX_STRATA = 1_000
MAX_POSITIONS = 100
MAX_TEXT_CHARACTERS = 100_000
MAX_CHARACTERS = 100_000_000

MAX_PERMUTATIONS = 1_000_000
MAX_STATISTICS = 150_000_000  # cells × permutations, at 8 bytes each
